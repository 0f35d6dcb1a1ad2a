# shellcheck shell=bash disable=SC2154
# Prints this machine's records, for every verb that picks a run.
# Given: nothing.

list_runs() {
  local base state folder now
  for base in "${bases[@]}"; do
    is_ours "$base" || continue
    # By count alone: the log that is over the size may be the one that attach has come for.
    for folder in "$base"/{quick,kept}; do prune "$folder" $((1 << 50)); done
    for state in "$base"/{quick,kept}/*/state; do
      [[ -s $state ]] || continue
      folder=${state%/state}
      read_clock
      echo "record ${folder##*/}"$'\n'"now $now"
      # Asked before the journal is read, so that a run that ends in between does not look lost.
      is_held "$state" && echo "held 1"
      [[ ! /proc/${record[.keeper]}/fd/5 -ef $state ]] || echo "followed 1"
      printf '%s\n' "$(<"$state")"
    done
  done 2>/dev/null
}
