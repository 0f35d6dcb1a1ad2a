# shellcheck shell=bash disable=SC2154
# What stop and --replace do to a run, in whatever state it is on this worker.
# Given: rank, grace_ms (for a record that names none).

# For a launch that has yet to make its record. It looks here after it has, and we look for the record
# after this, so one of us sees the other.
forbid_start() {
  local base old
  for base in "${bases[@]}"; do
    { make_room "$base" cancelled && : >"$base/cancelled/$run"; } || continue
    # Ids sort by age.
    old=("$base"/cancelled/*)
    ((${#old[@]} <= 200)) || rm -f -- "${old[@]:0:100}"
    return 0
  done
  return 1
} 2>/dev/null

has_ended() { ! is_live; }

# Ends run $1, with the grace $2 or else its own. Prints "killed", "survivors" and "spared" lines.
end_run() (
  local run=$1 grace=$2 key
  record=()
  if ! { find_record && load "$dir/state" && [[ ${record[.supervisor]} ]]; }; then
    forbid_start || find_record || { echo "survivors (it has no room to note that the run must not start)"; exit; }
  fi
  if find_record; then
    exec 7>>"$dir/state"
    load
    if [[ -z ${record[.taker]}${record[.supervisor]} ]] && take_run; then
      note end "stopped 0 0"
      exit
    fi
    await is_decided
    : "${grace:=${record[.grace]:-$grace_ms}}"
    if halt stopped "$grace"; then
      await has_ended
      for key in killed survivors spared; do [[ -z ${record[.$key]} ]] || echo "$key ${record[.$key]}"; done
      exit
    fi
  fi
  over_processes '' sweep "${grace:-$grace_ms}" TERM
)
