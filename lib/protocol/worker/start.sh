# shellcheck shell=bash disable=SC2154,SC2034
# Starting a script at most once. The record is made first, and the script starts only on the client's
# "go". After that the client never lets a record be made again, so one that has since been deleted
# cannot pass for a run that never arrived. Of the sessions that find the record, one takes it.
# Given: is_new, early_go, book, may_start, stop, kept_job, all_or_none, detach, sudo, uploaded, and what the other files name.

# Ends a reservation and leaves nothing of it: how, and why.
withdraw() {
  load
  [[ ${record[.taker]} ]] || rm -rf -- "$dir"
  decline "$@"
}

# Records that the script will not run: how, and why.
conclude() {
  note at "$2"
  note end "$1 0 0"
  prune_if_due </dev/null >/dev/null 2>&1 &
  decline "$@"
}

lacks_sudo() { [[ $sudo ]] && ! sudo -n true 2>/dev/null; }
sudo_refusal='--sudo needs sudo without a password'

# Sets variable $1 to the next $2 bytes.
receive() { LC_ALL=C read -r -t 60 -N "$2" "$1" || exit; }

run_upload_step() {
  local code findings
  receive code "$1"
  findings=$(cd && eval "$prelude$code" </dev/null 2>&1 6>&-)
  reply_with "prepared $?" "$findings"
}

# Carries out one order or heartbeat. Fails when the wait is over. The reservation ends with its client.
take_order() {
  local order words
  read -r -t 30 order words || exit
  # shellcheck disable=SC2086
  case $order in
    go) return 1 ;;
    claim) note claimed "- $words" ;;
    learn) receive prelude "$words" ;;
    prepare) run_upload_step "$words" ;;
    replace) replace_runs $words ;;
    withdraw) withdraw stopped ;;
    leave) take_run || return; conclude "${words%% *}" "${words#* }" ;;
  esac
  # stop may have taken the run, so that it never starts.
  load
  [[ -z ${record[.taker]} ]]
}

reserve() {
  local base findings namesakes=()
  load
  [[ -z ${record[.taker]} ]] || return
  for base in "${bases[@]}"; do
    # stop was here before us.
    is_ours "$base" && [[ -e $base/cancelled/$run || -f $base/cancelled/$kept_job ]] && stop=stopped && return
  done
  [[ $all_or_none ]] && lacks_sudo && withdraw refused "$sudo_refusal"
  [[ -z $name ]] || reserve_name || return
  [[ $early_go ]] && sign_early_go && return
  findings=${namesakes[*]}
  [[ $replace && $once ]] && is_done_already && findings+=' skips'
  reply_with ready "$findings"
  while take_order; do :; done
}

confirm_uploads() {
  local manifest
  for manifest in $uploaded; do mv "${bases[0]}/uploads/$manifest"{.next,}; done
} 2>/dev/null

spawn_supervisor() {
  supervise </dev/null >/dev/null 2>&1 &
  note supervisor $!
  exec 3>&- 4>&- 6>&-
}

is_accounted_for() { is_held || [[ ${record[.end]} ]]; }

# The relays are all that a stalled client can block, and they are killed when its heartbeats stop.
stream() {
  say "begin 0"
  exec 3> >(exec cat 2>/dev/null 6>&-) && relays+=($!)
  exec 4> >(exec cat >&2 2>/dev/null 3>&- 6>&-) && relays+=($!)
  spawn_supervisor
  exec >/dev/null 2>&1
  { listen is_accounted_for; kill "${relays[@]}"; } <&0 &
  local listener=$!
  outlive "${relays[@]}"
  kill "$listener"
}

start() {
  local once_stamp='' generation='' relays=() prelude=''
  if [[ -z $is_new && $book ]] && void_early_go; then
    [[ -z $stop ]] || decline "$stop"
    is_new=1
  fi
  [[ -z $is_new ]] || { refuse_stale_login; make_record; }
  open_record
  exec 6>>"$dir/state"
  note waiter $$
  [[ -z $is_new ]] || reserve
  exec 9<&-
  load
  if [[ ${record[.taker]} || -z $may_start ]] || ! take_run; then
    exec 6>&-
    load
    [[ -z ${record[.taker]} ]] || await is_decided
    [[ $detach && -z $stop ]] && is_live && decline detached
    follow
    exit
  fi
  note supervisor $$
  # It is taken all the same, so that the first "go" cannot start the script if it still arrives.
  [[ -z $stop ]] || conclude "$stop"
  confirm_uploads
  [[ $once ]] && is_done_already && conclude skipped
  [[ -z $name ]] || refuse_running_namesake
  lacks_sudo && conclude refused "$sudo_refusal"
  [[ -z $family ]] || join_family
  if [[ $detach ]]; then
    exec 3>/dev/null 4>/dev/null
    spawn_supervisor
    decline detached
  fi
  stream
}
