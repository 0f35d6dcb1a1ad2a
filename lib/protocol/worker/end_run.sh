# shellcheck shell=bash disable=SC2154
# What stop and --replace do to a run, in whatever state it is on this worker.
# Needs: record.sh; the field rank. For end_run also processes.sh, stop.sh and grace_ms (for a record that names none).
# Gives: forbid_start, end_run.

# For run or job $1, whose launch has yet to make its record. It looks here after it has, and we look for the record
# after this, so one of us sees the other.
forbid_start() {
  local base notes
  for base in "${bases[@]}"; do
    make_room "$base" cancelled || continue
    : >"$base/cancelled/$1" || continue
    # Ids sort by age.
    notes=("$base"/cancelled/*)
    if ((${#notes[@]} > 200)); then
      rm -f -- "${notes[@]:0:100}"
    fi
    return 0
  done
  return 1
} 2>/dev/null

has_ended() {
  ! is_live
}

has_supervisor() {
  find_record || return
  load "$dir/state"
  [[ ${record[.supervisor]} ]]
}

print_stop_report() {
  local key
  for key in killed survivors spared; do
    if [[ ${record[.$key]} ]]; then
      echo "$key ${record[.$key]}"
    fi
  done
}

# Ends run $1, with the grace $2 or else its own. Prints "killed", "survivors" and "spared" lines.
# It opens that run's record in the place of any other.
end_run() {
  local run=$1 grace=$2
  record=()
  if ! has_supervisor && ! forbid_start "$run" && ! find_record; then
    echo "survivors (it has no room to note that the run must not start)"
    return
  fi
  if find_record; then
    exec 7>>"$dir/state"
    load
    if ! is_taken && take_run; then
      note end "stopped 0 0"
      return
    fi
    await is_decided
    grace=${grace:-${record[.grace]:-$grace_ms}}
    if halt stopped "$grace"; then
      await has_ended
      print_stop_report
      return
    fi
  fi
  # It has ended, and may have left processes behind.
  over_processes '' sweep "${grace:-$grace_ms}" TERM
}
