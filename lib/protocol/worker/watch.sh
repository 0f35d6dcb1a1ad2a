# shellcheck shell=bash disable=SC2154
# The supervisor's helper, which wakes ten times a second until its stdin closes. It ends a run that is
# out of time, and takes up the logs again when a full disk has room.
# Given: timeout_ms, grace_ms; from the supervisor, began, loggers and relays.

# A client that still gets the output straight from tee would lose what the old tee has in hand.
can_resume_logs() {
  ! kill -0 "${relays[@]}" && printf '%65536s' '' >"$dir/room"
  local status=$?
  [[ ! -e $dir/room ]] || rm -f "$dir/room"
  return "$status"
}

# tee never goes back to a file that it could not write, so a new one takes its pipe.
resume_logs() {
  local log
  for log in out err; do
    {
      kill -KILL "${loggers[$log]}"
      reply gap >>"$dir/$log"
      tee -p /dev/null <&0 >>"$dir/$log" 2>&7 &
      # shellcheck disable=SC2004  # Its keys are words.
      loggers[$log]=$!
    } <"/proc/${loggers[$log]}/fd/0"
  done
  note tee: resumed
}

is_log_broken() {
  local key value
  while read -r -u 8 key value; do [[ $key != tee: ]] || log_state=$value; done
  [[ $log_state && $log_state != resumed ]]
}

watch_run() {
  local ticks=0 log_state='' halting='' now
  trap '' TERM
  exec 3>&- 4>&- 8</dev/fd/7
  while read -r -t 0.1; (($? > 128)); do
    read_clock
    if [[ -z $halting && $timeout_ms ]] && ((now - began >= timeout_ms)); then
      halting=1
      halt_in_background timed_out "$grace_ms"
    fi
    ((++ticks % 10)) || { is_log_broken && can_resume_logs && resume_logs; }
  done
  wait
}
