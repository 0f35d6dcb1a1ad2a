# shellcheck shell=bash disable=SC2154,SC2034
# One name, one run. A launch writes its record and then looks for others, so of two rivals at least one
# sees the other. The later gives way; the earlier waits until the later has left or has claimed the whole pod.
# Given: name, run, replace; claimed and replaces, once the client has reserved every worker.

# Sets $namesakes to the live runs that have the name, and $rivals to the launches that still want it.
find_namesakes() {
  local base state id
  namesakes=() rivals=()
  for base in "${bases[@]}"; do
    is_ours "$base" || continue
    for state in "$base"/kept/*/state; do
      id=${state%.*/state} id=${id##*/}
      { [[ $id != "$run" ]] && is_live "$state" && [[ ${record[.name]} == "$name" ]]; } || continue
      if [[ ${record[.supervisor]} ]]; then
        namesakes+=("$id")
      elif [[ -z ${record[.claimed]} ]]; then
        rivals+=("$id")
      elif [[ ${record[.claimed]} != *"$run"* ]]; then # Else it knows of us, and will stop us in its time.
        namesakes+=("$id")
      fi
    done
  done
}

refuse_name() {
  "$1" taken "a run named $name is live ($2); use tpu-config attach $name, tpu-config stop $name, or add --replace"
}

reserve_name() {
  local id
  [[ -z $claimed ]] || note claimed "- $replaces"
  while find_namesakes; do
    for id in "${namesakes[@]}"; do
      [[ $replace && (-z $claimed || $replaces == *"$id"*) ]] || refuse_name withdraw "$id"
    done
    ((${#rivals[@]})) || return 0
    for id in "${rivals[@]}"; do [[ $claimed || $id > $run ]] || refuse_name withdraw "$id"; done
    reply contested
    sleep 0.1
    while read -r -t 0; do take_order || return; done
  done
}

# A release that knows nothing of reservations may have come in between.
refuse_running_namesake() {
  find_namesakes
  local id
  for id in "${namesakes[@]}"; do
    (run=$id && find_record && load "$dir/state" && [[ ${record[.supervisor]} ]]) && refuse_name conclude "$id"
  done
}

# Stops the given runs, each with the grace that it was launched with.
replace_runs() {
  local id
  reply_with replaced "$(for id; do end_run "$id" '' </dev/null 2>&1 6>&- & done; wait)"
}
