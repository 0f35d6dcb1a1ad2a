# shellcheck shell=bash disable=SC2154
# Prints this machine's records, for every verb that picks a run. protocol/records.cpp reads them.
# Needs: record.sh, marks.sh, prune.sh.
# Gives: list_runs.

print_record() {
  local folder=$1 state=$1/state now
  read_clock
  echo "record ${folder##*/}"
  echo "now $now"
  # Asked before the journal is printed, so that a run that ends in between does not look lost.
  if is_held "$state"; then
    echo "held 1"
  fi
  if [[ /proc/${record[.keeper]}/fd/5 -ef $state ]]; then
    echo "followed 1"
  fi
  if [[ ${record[.kept_job]} ]]; then
    print_job_marks "${record[.kept_job]}"
  fi
  printf '%s\n' "$(<"$state")"
}

list_runs() {
  local base state folder
  for base in "${bases[@]}"; do
    is_ours "$base" || continue
    # By count alone: the log that is over the size may be the one that attach has come for.
    for folder in "$base"/{quick,kept}; do
      prune "$folder" $((1 << 50))
    done
    for state in "$base"/{quick,kept}/*/state; do
      if [[ -s $state ]]; then
        print_record "${state%/state}"
      fi
    done
  done
  return 0
} 2>/dev/null
