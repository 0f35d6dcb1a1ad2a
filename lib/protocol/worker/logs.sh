# shellcheck shell=bash disable=SC2154,SC2034
# Finding places and times in a run's logs.
# Needs: record.sh, with the run loaded; the global dir. For find_start and send_times, the fields from_out, from_err and
#   tail_lines, and the globals trimmed and needs_all_times.
# Gives: is_log_broken, is_unlogged, find_last_output, find_start, times_of, times_after, send_times, end_with_client,
#   dismiss.

is_log_broken() {
  [[ ${record[.tee:]} && ${record[.tee:]} != resumed ]]
}

is_unlogged() {
  is_log_broken && [[ -z ${record[.end]} ]]
}

# Sets $has_spoken to 0 or 1, and $last_output_at to when a log last grew, or else the script began, or else 0.
find_last_output() {
  local log written
  has_spoken=0
  last_output_at=${record[.began]:-0}
  for log in out err; do
    [[ -s $dir/$log ]] || continue
    written=$(stat -c %.3Y "$dir/$log") || continue
    written=${written//[.,]/}
    has_spoken=1
    if ((written > last_output_at)); then
      last_output_at=$written
    fi
  done
} 2>/dev/null

# The offset of a log's last $tail_lines lines. It looks back only so far, as a progress bar never ends its line.
tail_offset() {
  local lines=$tail_lines size start length end _
  size=$(stat -c %s "$1")
  if ((lines == 0)); then
    echo "$size"
    return
  fi
  start=$((size - 1048576 - lines * 16384))
  # A frame after the last newline is not a line.
  if [[ $(tail -c 4096 "$1" | tail -n 1 | head -c 1) == $'\036' ]]; then
    lines=$((lines + 1))
  fi
  {
    if ((start > 0)); then
      dd bs=1 skip="$start" count=0
    fi
    length=$(tail -n "$lines" | wc -c)
    # Where tail stopped reading, since the log may be growing.
    read -r _ end </proc/self/fdinfo/9
  } 9<"$1" <&9
  echo $((end - length))
} 2>/dev/null

# Settles where to start in log $1, by setting from_$1.
find_start() {
  local -n from=from_$1
  local size first_kept=${record[.trimmed_$1]:-0}
  if [[ $tail_lines ]]; then
    from=$(tail_offset "$dir/$1")
  fi
  if ((from < first_kept)); then
    from=$first_kept
    trimmed=1
  elif [[ ${record[.tee:]} ]]; then
    # The client may have seen bytes that the log lacks.
    size=$(stat -c %s "$dir/$1" 2>/dev/null)
    from=$((from < size ? from : size))
  fi
}

# Prints "SIZE TIME" for each moment at which log $1 had grown. The last is from the file itself.
times_of() {
  # Ten a second, so a long run has many, of which --tail needs few.
  if [[ $tail_lines && -z $needs_all_times ]]; then
    tail -n "$((tail_lines * 10 + 1000))" "$dir/$1.times"
  else
    cat "$dir/$1.times"
  fi
  stat -c '%s %.3Y' "$dir/$1" | tr -d .,
} 2>/dev/null

# Keeps those that date a byte from offset $1 on.
times_after() {
  sort -m -s -n - <(echo "$1:") | grep -A 999999999 : | tail -n +2
}

# Sends the times of log $1, which go before its "begin".
send_times() {
  local -n offset=from_$1
  reply data
  times_of "$1" | times_after "$offset"
  reply times
} 2>/dev/null

# Kills these processes when the client has gone, unless $! is killed first. If the connection stays for the next
# run, sshd neither reads the session's stderr nor closes it, and a writer would wait there for as long as that lasts.
end_with_client() {
  {
    while read -r _; do :; done
    kill -- "$@"
  } <&0 &>/dev/null &
}

# Kills these helpers at the session's end. bash would tell the client's stderr of each.
dismiss() {
  exec 2>/dev/null
  kill "$@"
}
