# shellcheck shell=bash disable=SC2154
# Starting a script at most once: whoever makes the run's folder starts it, and anyone else follows.

count_claims() {
  local base
  claims=0
  for base in "${bases[@]}"; do is_ours "$base" && [[ -d $base/$pool/$run.$rank ]] && claims=$((claims + 1)); done
  ((claims))
}

# Fails unless everything reached the disk: a script that is cut short could still exit 0.
write_record() {
  : >"$dir/state" && : >"$dir/out" && : >"$dir/err" && printf %s "$script" >"$dir/script" &&
    exec 6>>"$dir/state" 7>>"$dir/state" && note "${header}supervisor $$" && return
  : >"$dir/state"
  return 1
} 2>/dev/null

# Fails if another session has the claim.
claim() {
  local base made=0
  for base in "${bases[@]}"; do
    dir=$base/$pool/$run.$rank
    make_room "$base" "$pool" || continue
    if mkdir "$dir" 2>/dev/null; then made=$((made + 1)); elif [[ -d $dir ]]; then return 1; else continue; fi
    # A rival may have claimed in the other base, if the disk filled or emptied between us.
    count_claims
    ((claims == made)) || return
    write_record && return
  done
  decline refused "it has no room for the run's record in ${bases[0]} or ${bases[1]}; free some, or check their owner"
}

# The claim comes a moment before the record.
follow_claim() {
  local _
  for _ in {1..200}; do find_record && break; sleep 0.05; done
  follow_existing
  exit
}

# Records that the script will not run: how it ended, and why.
conclude() {
  note at "$2"
  note end "$1 0 0"
  prune </dev/null >/dev/null 2>&1 &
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
find_once_mark() {
  local folder=${bases[0]}/once salt hash
  make_room "${bases[0]}" once || return
  [[ -e $folder/salt ]] || {
    od -An -N16 -tx1 /dev/urandom >"$folder/salt.$$" && ln "$folder/salt.$$" "$folder/salt"
    rm -f "$folder/salt.$$"
  }
  read -r salt <"$folder/salt" && hash=$(printf '%s\0' "$salt" "$script" "$once" | sha256sum) || return
  once_mark=$folder/${hash%% *}
} 2>/dev/null

confirm_uploads() {
  local manifest
  for manifest in ${uploaded-}; do mv "${bases[0]}/uploads/$manifest"{.next,}; done
} 2>/dev/null

hand_over() {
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
  hand_over
  exec >/dev/null 2>&1
  { listen is_accounted_for; kill "${relays[@]}"; } <&0 &
  wait "${relays[@]}"
  kill $!
}

start() {
  local once_mark=
  count_claims && follow_claim
  [[ $may_start ]] || decline vanished "it has restarted, or the run's record is gone"
  claim || follow_claim
  confirm_uploads
  # The claim stays, so that the first request cannot start the script if it still arrives.
  [[ -z $stop ]] || conclude "$stop"
  [[ -z $name ]] || refuse_live_namesake
  [[ $once ]] && find_once_mark && [[ -e $once_mark ]] && conclude skipped
  [[ -z $sudo ]] || sudo -n true 2>/dev/null || conclude refused "--sudo needs sudo without a password"
  if [[ $detach ]]; then
    exec 3>/dev/null 4>/dev/null
    hand_over
    decline detached
  fi
  stream
}
