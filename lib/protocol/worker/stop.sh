# shellcheck shell=bash disable=SC2154
# Ending a script and everything that it started.
# Given: run, rank, grace_ms.

# Sends signal $2, waits $1 milliseconds, then kills. Prints what the journal should know of it.
sweep() {
  local pid deadline _
  if scan; then
    # The script's own group gets it in one call, which also reaches a child forked since the scan.
    for pid in "${found[@]}"; do [[ ${groups[$pid]} == "$leader" ]] || kill "-$2" "$pid"; done
    [[ -z $leader ]] || kill "-$2" -- "-$leader"
    kill -CONT "${found[@]}"
    deadline=$((${EPOCHREALTIME//[.,]/} + $1 * 1000))
    # Most scripts end at once, and a scan costs more than this wait.
    sleep 0.01
    while scan && ((${EPOCHREALTIME//[.,]/} < deadline)); do sleep 0.05; done
    ((${#found[@]} == 0)) || echo "killed $1"
    for _ in {1..50}; do
      scan || break
      kill -KILL "${found[@]}"
      sleep 0.1
    done
    ((${#found[@]} == 0)) || echo "survivors ${found[*]:0:10}"
  fi
  [[ $shared ]] || return 0
  # It leaves by itself with its last session.
  for _ in {1..10}; do [[ -e /proc/$shared/exe ]] || return 0; sleep 0.05; done
  echo "spared the tmux server that it started (pid $shared), which has other sessions"
}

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
  over_processes "${record[.script]}" sweep "$2" "$signal" >&7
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

# Waits for these children. bash 5.0 can `wait` only for its latest process substitution.
outlive() {
  local pid
  wait "$@"
  for pid; do while kill -0 "$pid"; do sleep 0.02; done; done
} 2>/dev/null
