# shellcheck shell=bash disable=SC2154
# Sending a run's logs from a byte offset, for attach and after a lost connection.
# Given: from_out, from_err, tail_lines, skips_ahead (the client did not read up to those offsets), stop, grace_ms.

# The offset of a log's last $tail_lines lines. It looks back only so far, as a progress bar never ends its line.
tail_offset() {
  local lines=$tail_lines size start length end _
  size=$(stat -c %s "$1")
  ((lines > 0)) || { echo "$size"; return; }
  start=$((size - 1048576 - lines * 16384))
  # A frame after the last newline is not a line.
  [[ $(tail -c 4096 "$1" | tail -n 1 | head -c 1) != $'\036' ]] || lines=$((lines + 1))
  {
    ((start <= 0)) || dd bs=1 skip="$start" count=0
    length=$(tail -n "$lines" | wc -c)
    # Where tail stopped reading, since the log may be growing.
    read -r _ end </proc/self/fdinfo/9
  } 9<"$1" <&9
  echo $((end - length))
} 2>/dev/null

# Whether the end frames can still be expected in what tail -f will send.
end_frames_will_come() {
  is_held && [[ -z ${record[.end]} || (${record[.script]} && -z ${record[.tee:]}$may_be_past_end) ]]
}

# Someone's `pkill tail` may have ended a sender. One for a log that was cut ends by itself.
is_being_sent() {
  end_frames_will_come && { [[ ${record[.tee:]} ]] || { kill -0 "${senders[0]}" && kill -0 "${senders[1]}"; }; }
}

# Becomes tail. Asked to follow from past the end of a log, it would start again from the top.
send_log() {
  (($(stat -c %s "$1") >= $2)) && exec tail -c "+$(($2 + 1))" "${@:3}" "$1"
} 2>/dev/null

# The frame is last, unless something wrote on after the script. That is not worth a whole log for --tail.
lacks_end_frame() {
  tail -c 4096 "$1" | LC_ALL=C grep -qaF "${token}end" || [[ $tail_lines ]] || LC_ALL=C grep -qaF "${token}end" "$1"
  (($? == 1))
} 2>/dev/null

# A restart can come when the status is in the journal, but the last output is not yet in the logs.
logs_were_cut() {
  ! is_held && [[ ${record[.script]} && ${record[.end]} ]] && { lacks_end_frame "$dir/out" || lacks_end_frame "$dir/err"; }
}

# Settles where to start in log $1, by setting from_$1.
find_start() {
  local -n from=from_$1
  local size kept=${record[.trimmed_$1]:-0}
  [[ -z $tail_lines ]] || from=$(tail_offset "$dir/$1")
  if ((from < kept)); then
    from=$kept trimmed=1
  elif [[ ${record[.tee:]} ]]; then
    # The client has seen bytes that the log lacks.
    size=$(stat -c %s "$dir/$1" 2>/dev/null)
    ((from <= size)) || from=$size
  fi
}

is_unlogged() { [[ ${record[.tee:]} && ${record[.tee:]} != resumed && -z ${record[.end]} ]]; }

# Prints "SIZE TIME" for each moment at which log $1 had grown. The last is from the file itself.
times_of() {
  # Ten a second, so a long run has many, of which --tail needs few.
  if [[ $tail_lines && -z $needs_all_times ]]; then tail -n "$((tail_lines * 10 + 1000))" "$dir/$1.times"; else cat "$dir/$1.times"; fi
  stat -c '%s %.3Y' "$dir/$1" | tr -d .,
} 2>/dev/null

# Keeps those that date a byte from offset $1 on.
times_after() { sort -m -s -n - <(echo "$1:") | grep -A 999999999 : | tail -n +2; }

begin_log() {
  local -n offset=from_$1
  reply data
  times_of "$1" | times_after "$offset"
  reply times
  reply "begin $offset"
} 2>/dev/null

# Shows other computers that the run has a keeper, for as long as this session lasts.
sign_as_keeper() { exec 5</dev/fd/7 && note keeper $$; }

follow() {
  local senders=() trimmed='' needs_all_times='' may_be_past_end=$tail_lines$skips_ahead
  load
  find_start out
  find_start err
  [[ -z $trimmed ]] || reply trimmed
  ! is_unlogged || reply unlogged
  begin_log out
  begin_log err >&2
  if [[ $stop ]] && is_live; then
    if [[ -z ${record[.taker]}${record[.supervisor]} ]] && take_run; then
      note end "stopped 0 0"
    else
      await is_decided
      halt_in_background "$stop" "$grace_ms"
    fi
  elif [[ $stop && -z ${record[.end]} ]]; then
    over_processes '' sweep "$grace_ms" TERM >&7
  fi

  if end_frames_will_come; then
    send_log "$dir/out" "$from_out" -f -s 0.1 & senders+=($!)
    { send_log "$dir/err" "$from_err" -f -s 0.1; } >&2 & senders+=($!)
    # If the frames fail to come, the client connects again and takes the other branch.
    listen is_being_sent 2>/dev/null
    kill "${senders[@]}" 2>/dev/null
  else
    if logs_were_cut || [[ $trimmed ]]; then record[.tee:]='cut'; fi
    send_log "$dir/out" "$from_out" & senders+=($!)
    { send_log "$dir/err" "$from_err"; } >&2 & senders+=($!)
    wait "${senders[@]}"
    say_end
  fi
  # bash would tell the client's stderr of the senders that it killed.
  exec 2>/dev/null
}
