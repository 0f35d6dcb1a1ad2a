# shellcheck shell=bash disable=SC2154
# Starting a script at most once. The record is made first, and the script starts only on the client's
# "go". After that the client never lets a record be made again, so one that has since been deleted
# cannot pass for a run that never arrived. Of the sessions that find the record, one takes it.

find_claims() {
  local base
  claims=()
  for base in "${bases[@]}"; do
    is_ours "$base" && [[ -d $base/$pool/$run.$rank ]] && claims+=("$base/$pool/$run.$rank")
  done
  ((${#claims[@]}))
}

# Fails unless everything reached the disk: a script that is cut short could still exit 0.
# Every session puts the same bytes in the same places and truncates nothing, so a late one does no harm.
write_record() {
  : >>"$dir/state" && : >>"$dir/out" && : >>"$dir/err" && printf %s "$script" 1<>"$dir/script" &&
    printf %s "$header" 1<>"$dir/state"
} 2>/dev/null

refuse_for_room() {
  decline refused "it has no room for the run's record in ${bases[0]} or ${bases[1]}; free some, or check their owner"
}

# Fails if another session has the claim.
claim() {
  local base made=0
  for base in "${bases[@]}"; do
    dir=$base/$pool/$run.$rank
    make_room "$base" "$pool" || continue
    if mkdir "$dir" 2>/dev/null; then made=$((made + 1)); elif [[ -d $dir ]]; then return 1; else continue; fi
    # A rival may have claimed in the other base, if the disk filled or emptied between us.
    find_claims
    ((${#claims[@]} == made)) || return
    write_record && return
    { : >"$dir/state"; } 2>/dev/null
  done
  refuse_for_room
}

# Waits for what another session is about to write.
await() {
  local _
  for _ in {1..200}; do "$@" && return; sleep 0.05; done
  return 1
}

# An earlier session's claim. A restart may have ended that session, or cost its files their bytes.
adopt_claim() {
  if ! await find_record; then
    find_claims || decline refused "the run's record was removed while it was being made"
    dir=${claims[-1]}
  fi
  write_record || refuse_for_room
}

prepare_record() {
  local order
  if find_claims || ! claim; then adopt_claim; fi
  say ready
  while read -r -t 30 order; do [[ $order != go ]] || return 0; done
  exit
}

# The first "taker" in the journal wins. Appending is atomic, and needs no room on the disk.
take_run() {
  local key value me=$$.$EPOCHREALTIME
  note taker "$me"
  while read -r key value; do [[ $key != taker ]] || break; done </dev/fd/7
  [[ $value == "$me" ]] && exec 6>>"$dir/state" && note supervisor $$
}

has_supervisor() { load && [[ ${record[.supervisor]} ]]; }

# Records that the script will not run: how it ended, and why.
conclude() {
  note at "$2"
  note end "$1 0 0"
  prune_if_due </dev/null >/dev/null 2>&1 &
  decline "$@"
}

# The client has looked too, but two launches may race.
refuse_live_namesake() {
  local base state
  for base in "${bases[@]}"; do
    for state in "$base"/kept/*."$rank"/state; do
      [[ $state != "$dir/state" ]] && is_ours "$base" && is_live "$state" && [[ ${record[.name]} == "$name" ]] &&
        conclude taken "a run named $name is live; stop it, or add --replace"
    done
  done
}

# The hash covers the environment's values, so it is salted and they reach sha256sum through a pipe.
find_once_stamp() {
  local folder=${bases[0]}/once salt hash
  make_room "${bases[0]}" once || return
  # A power cut can leave it empty, and then no stamp would ever be made.
  [[ ! -e $folder/salt || -s $folder/salt ]] || rm -f "$folder/salt"
  [[ -e $folder/salt ]] || {
    od -An -N16 -tx1 /dev/urandom >"$folder/salt.$$" && ln "$folder/salt.$$" "$folder/salt"
    rm -f "$folder/salt.$$"
  }
  read -r salt <"$folder/salt" && hash=$(printf '%s\0' "$salt" "$script" "$once" | sha256sum) || return
  once_stamp=$folder/${hash%% *}
} 2>/dev/null

confirm_uploads() {
  local manifest
  for manifest in ${uploaded-}; do mv "${bases[0]}/uploads/$manifest"{.next,}; done
} 2>/dev/null

spawn_supervisor() {
  supervise </dev/null >/dev/null 2>&1 &
  note supervisor $!
  exec 3>&- 4>&- 6>&-
}

is_accounted_for() { is_supervised || [[ ${record[.end]} ]]; }

# The relays are all that a stalled client can block, and they are killed when its heartbeats stop.
stream() {
  local relays=()
  say "begin 0"
  exec 3> >(exec cat 2>/dev/null) && relays+=($!)
  exec 4> >(exec cat >&2 2>/dev/null 3>&-) && relays+=($!)
  spawn_supervisor
  exec >/dev/null 2>&1
  { listen is_accounted_for; kill "${relays[@]}"; } <&0 &
  wait "${relays[@]}"
  kill $!
}

start() {
  local once_stamp=
  [[ -z $is_new ]] || prepare_record
  open_record
  load
  if [[ ${record[.taker]} || -z $may_start ]] || ! take_run; then
    load
    [[ -z ${record[.taker]} ]] || await has_supervisor
    [[ $detach && -z $stop ]] && is_live && decline detached
    follow
    exit
  fi
  confirm_uploads
  # It is taken all the same, so that the first "go" cannot start the script if it still arrives.
  [[ -z $stop ]] || conclude "$stop"
  [[ -z $name ]] || refuse_live_namesake
  [[ $once ]] && find_once_stamp && [[ -e $once_stamp ]] && conclude skipped
  [[ -z $sudo ]] || sudo -n true 2>/dev/null || conclude refused "--sudo needs sudo without a password"
  if [[ $detach ]]; then
    exec 3>/dev/null 4>/dev/null
    spawn_supervisor
    decline detached
  fi
  stream
}
