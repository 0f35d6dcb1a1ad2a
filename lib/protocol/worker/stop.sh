# shellcheck shell=bash disable=SC2154
# Ending a script and everything that it started.

# Sends the first signal, waits out the grace, then kills. Fails if anything survives.
# It stands alone, as it is captured to sudo.
sweep() {
  local leader=$1 supervisor=$2 run=$3 rank=$4 grace_ms=$5 signal=$6
  local -A members strangers parents starts groups
  local found=() pid deadline _

  # A process group misses the children of timeout, set -m and setsid, and sudo clears the
  # environment, so a process counts if any of these links it to the run.
  belongs() {
    local environment IFS=$'\n'
    [[ $1 == "$leader" || $2 == "$leader" || /proc/$1/fd/1 -ef /proc/$supervisor/fd/3 ]] && return
    mapfile -d '' environment <"/proc/$1/environ" || return
    [[ $IFS${environment[*]}$IFS == *${IFS}TPU_CONFIG_RUN="$run"$IFS* &&
      $IFS${environment[*]}$IFS == *${IFS}TPU_CONFIG_RANK="$rank"$IFS* ]]
  }

  scan() {
    local file line grew=1
    parents=() starts=() found=()
    for file in /proc/[0-9]*/stat; do
      read -r -d '' line <"$file"
      pid=${line%% *}
      # shellcheck disable=SC2086
      set -- ${line##*) }
      # Skips kernel threads, and zombies unless their other threads are still exiting.
      [[ $pid && ${4:-0} != 0 && ($1 != Z || ${18} != 1) ]] || continue
      parents[$pid]=$2 groups[$pid]=$3 starts[$pid]=$pid.${20}
      [[ ${members[$pid.${20}]}${strangers[$pid.${20}]} ]] && continue
      if belongs "$pid" "$4"; then members[$pid.${20}]=1; else strangers[$pid.${20}]=1; fi
    done
    while ((grew)); do
      grew=0
      for pid in "${!parents[@]}"; do
        [[ -z ${members[${starts[$pid]}]} && ${members[${starts[${parents[$pid]}]:-none}]} ]] || continue
        members[${starts[$pid]}]=1 grew=1
      done
    done
    for pid in "${!starts[@]}"; do [[ ${members[${starts[$pid]}]} ]] && found+=("$pid"); done
    ((${#found[@]}))
  }

  scan || return 0
  # The script's own group gets it in one call, which also reaches a child forked since the scan.
  for pid in "${found[@]}"; do [[ ${groups[$pid]} == "$leader" ]] || kill "-$signal" "$pid"; done
  [[ -z $leader ]] || kill "-$signal" -- "-$leader"
  kill -CONT "${found[@]}"
  deadline=$((${EPOCHREALTIME//[.,]/} + grace_ms * 1000))
  while scan && ((${EPOCHREALTIME//[.,]/} < deadline)); do sleep 0.05; done
  for _ in {1..50}; do
    scan || return 0
    kill -KILL "${found[@]}"
    sleep 0.1
  done
  return 1
} 2>/dev/null

sweep_as_root_if_possible() {
  if sudo -n true; then
    { declare -f sweep; echo 'sweep "$@"'; } | sudo -n bash --norc -s -- "$@"
  else
    sweep "$@"
  fi
} >/dev/null 2>&1

# Stops a live run: why, and the grace. The supervisor waits for "swept" before it reports the end.
halt() {
  local signal=0
  is_live || return
  # A second TERM could interrupt the handler of the first.
  if [[ -z ${record[.stop]} ]]; then
    note stop "$1 $2"
    signal=TERM
    load
  fi
  sweep_as_root_if_possible "${record[.script]}" "${record[.supervisor]}" "$run" "$rank" "$2" "$signal" ||
    note survivors 1
  note swept 1
}

# It carries on when the client leaves.
halt_in_background() { halt "$@" </dev/null >/dev/null 2>&1 3>&- 4>&- & }

# Reads the client's heartbeats and orders, until they stop or the given test fails.
listen() {
  local order reason
  while read -r -t 5 order reason; do
    [[ $order != stop ]] || halt_in_background "$reason" "$grace_ms"
    "$@" || break
  done
}
