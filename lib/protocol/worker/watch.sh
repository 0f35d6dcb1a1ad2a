# shellcheck shell=bash disable=SC2154
# Keeping the logs, and guarding a run with no client. The watcher wakes ten times a second until its stdin
# closes: it notes when each log grew, ends a run that is out of time, silent or has printed a fatal line,
# and takes up the logs again when a full disk has room.
# Given: timeout_ms, stall_ms, fail_on, input, grace_ms; from the supervisor, began, loggers and relays.

# Reads a copy of log $1 up to the first line that matches, or to the supervisor's "sync".
match_lines() {
  local line now
  exec 3>&- 4>&-
  # Each state of a progress bar counts as a line, and so does each frame.
  line=$(LC_ALL=C grep -aE -m 1 -f <(printf '%s\n' "$fail_on" "^${token}sync") < <(exec stdbuf -o0 tr '\r\036\037' '\n')) || return
  read_clock
  load
  [[ $line == "$token"* || ${record[.matched]} ]] || note matched "$now ${line:0:200}"
  note "scanned_$1" 1
}

# Becomes the tee of log $1, with the other arguments as more outputs. It writes the log first, so a client
# is never ahead of it, and with /dev/null as an output it reads on when all others have failed.
become_logger() {
  trap '' TERM
  [[ -z $fail_on ]] || exec 9> >(match_lines "$1")
  exec tee -p "${@:2}" /dev/null ${fail_on:+/dev/fd/9} >>"$dir/$1" 2>&7
}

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
      become_logger "$log" <&0 &
      # shellcheck disable=SC2004  # Its keys are words.
      loggers[$log]=$!
    } <"/proc/${loggers[$log]}/fd/0"
  done
  note tee: resumed
}

is_log_broken() { [[ ${news[.tee:]} && ${news[.tee:]} != resumed ]]; }

# tee's position in its log is the log's size, and takes no process to read.
note_growth() {
  local log size _
  for log in out err; do
    if read -r _ size <"/proc/${loggers[$log]}/fdinfo/1" && ((size > ${sizes[.$log]:-0})); then
      sizes[.$log]=$size spoke=$now
      echo "$size $now" >>"$dir/$log.times"
    fi
  done
  ! is_log_broken || spoke=$now
}

# Sets $verdict if the run must end.
judge_run() {
  if [[ ${news[.matched]} ]]; then
    # The other workers can be stopped while the rest of a traceback comes.
    [[ $warned ]] || reply failing >"/proc/$supervisor_pid/fd/3"
    warned=1
    ((now - ${news[.matched]%% *} < 1500)) || verdict=matched
  elif [[ $timeout_ms ]] && ((now - began >= timeout_ms)); then
    verdict=timed_out
  elif [[ $stall_ms ]] && ((now - spoke >= stall_ms)); then
    verdict=stalled
  elif [[ $input && -z ${news[.listening]} ]] && ((now - began >= 60000)); then
    verdict=input_cut
  fi
}

watch_run() {
  local ticks=0 spoke=$began verdict='' warned='' now key value
  local -A news sizes
  trap '' TERM
  exec 3>&- 4>&- 8</dev/fd/7
  while read -r -t 0.1; (($? > 128)); do
    read_clock
    while read -r -u 8 key value; do news[.$key]=$value; done
    note_growth
    if [[ -z $verdict ]]; then
      judge_run
      [[ -z $verdict ]] || halt_in_background "$verdict" "$grace_ms"
    fi
    ((++ticks % 10)) || { is_log_broken && can_resume_logs && resume_logs; }
  done
  wait
}
