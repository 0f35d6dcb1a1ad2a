# shellcheck shell=bash disable=SC2154
# Sending a run's logs from a byte offset: reconnecting, attach and stop.

find_record() {
  local base
  for base in "${bases[@]}"; do
    is_ours "$base" || continue
    for dir in "$base"/{quick,kept}/"$run.$rank"; do [[ -s $dir/state ]] && return; done
  done
  return 1
}

open_record() {
  find_record || decline vanished "it has no record of the run"
  exec 7>>"$dir/state"
}

# The offset of a log's last $tail_lines lines. An end frame after the last newline is not a line.
tail_offset() {
  local lines=$tail_lines size
  size=$(stat -c %s "$1")
  [[ $(head -c "$size" "$1" | tail -n 1 | head -c 1) != $'\036' ]] || lines=$((lines + 1))
  if ((tail_lines == 0)); then echo "$size"; else echo $((size - $(head -c "$size" "$1" | tail -n "$lines" | wc -c))); fi
} 2>/dev/null

# Whether the end frames can still be expected in what tail -f will send.
end_frames_will_come() { is_supervised && [[ -z ${record[.end]} || -z ${record[.tee:]}$tail_lines ]]; }

# Someone's `pkill tail` may have ended a sender. One for a log that was cut ends by itself.
is_being_sent() {
  end_frames_will_come && { [[ ${record[.tee:]} ]] || { kill -0 "${senders[0]}" && kill -0 "${senders[1]}"; }; }
}

# Becomes tail. Asked to follow from past the end of a log, it would start again from the top.
send_log() {
  (($(stat -c %s "$1") >= $2)) && exec tail -c "+$(($2 + 1))" "${@:3}" "$1"
} 2>/dev/null

# The frame is last, unless something wrote on after the script.
lacks_end_frame() {
  tail -c 4096 "$1" | LC_ALL=C grep -qaF "${token}end" || LC_ALL=C grep -qaF "${token}end" "$1"
  (($? == 1))
} 2>/dev/null

# A restart can come when the status is in the journal, but the last output is not yet in the logs.
logs_were_cut() {
  ! is_supervised && [[ ${record[.script]} && ${record[.end]} ]] &&
    { lacks_end_frame "$dir/out" || lacks_end_frame "$dir/err"; }
}

follow() {
  local senders=()
  if [[ $tail_lines ]]; then from_out=$(tail_offset "$dir/out") from_err=$(tail_offset "$dir/err"); fi
  say "begin $from_out" "begin $from_err"
  if [[ $stop ]] && is_live; then
    halt_in_background "$stop" "$grace_ms"
  elif [[ $stop && ($leftovers || -z ${record[.end]}) ]]; then
    sweep_as_root_if_possible "" "${record[.supervisor]}" "$run" "$rank" "$grace_ms" TERM || note survivors 1
  fi

  if end_frames_will_come; then
    send_log "$dir/out" "$from_out" -f -s 0.1 & senders+=($!)
    { send_log "$dir/err" "$from_err" -f -s 0.1; } >&2 & senders+=($!)
    # If the frames fail to come, the client connects again and takes the other branch.
    listen is_being_sent 2>/dev/null
    kill "${senders[@]}" 2>/dev/null
  else
    logs_were_cut && record[.tee:]='cut'
    send_log "$dir/out" "$from_out" & senders+=($!)
    { send_log "$dir/err" "$from_err"; } >&2 & senders+=($!)
    wait "${senders[@]}"
    say_end
  fi
  # bash would tell the client's stderr of the senders that it killed.
  exec 2>/dev/null
}

# For attach and stop, whose client may number the machines otherwise than the launching one did.
follow_any_rank() {
  local base state
  find_record || for base in "${bases[@]}"; do
    for state in "$base"/{quick,kept}/"$run".*/state; do
      [[ -s $state ]] && state=${state%/state} && rank=${state##*.}
    done
  done
  open_record
  follow
}
