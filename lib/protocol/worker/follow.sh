# shellcheck shell=bash disable=SC2154,SC2034
# Sending a run's logs from a byte offset, for attach, for a keeper and after a lost connection.
# Needs: record.sh, with the record open; logs.sh, stall.sh, processes.sh, stop.sh; the fields from_out, from_err,
#   tail_lines, skips_ahead (the client did not read up to those offsets), stop, with_stacks and grace_ms.
# Gives: follow, sign_as_keeper.

# Whether the end frames can still be expected in what tail -f will send.
end_frames_will_come() {
  is_held || return
  if [[ -z ${record[.end]} ]]; then
    return 0
  fi
  [[ ${record[.script]} && -z ${record[.tee:]} && -z $may_be_past_end ]]
}

# Someone's `pkill tail` may have ended a sender. One for a log that was cut ends by itself.
is_being_sent() {
  end_frames_will_come || return
  if [[ ${record[.tee:]} ]]; then
    return 0
  fi
  kill -0 "${senders[0]}" && kill -0 "${senders[1]}"
}

# Becomes tail, for file $1 from offset $2. Asked to follow from past the end, tail would start again from the top.
send_log() {
  if (($(stat -c %s "$1") >= $2)); then
    exec tail -c "+$(($2 + 1))" "${@:3}" "$1"
  fi
} 2>/dev/null

# Sets $senders. The arguments are for tail.
start_senders() {
  send_log "$dir/out" "$from_out" "$@" &
  senders=($!)
  send_log "$dir/err" "$from_err" "$@" >&2 &
  senders+=($!)
}

# The frame is last, unless something wrote on after the script. That is not worth a whole log for --tail.
lacks_end_frame() {
  if [[ $tail_lines ]] || tail -c 4096 "$1" | LC_ALL=C grep -qaF "${token}end"; then
    return 1
  fi
  LC_ALL=C grep -qaF "${token}end" "$1"
  (($? == 1))
} 2>/dev/null

# A restart can come when the status is in the journal, but the last output is not yet in the logs.
logs_were_cut() {
  if is_held || [[ -z ${record[.script]} || -z ${record[.end]} ]]; then
    return 1
  fi
  lacks_end_frame "$dir/out" || lacks_end_frame "$dir/err"
}

# Shows other computers that the run has a keeper, for as long as this session lasts.
sign_as_keeper() {
  exec 5</dev/fd/7 || return
  note keeper $$
}

stop_followed_run() {
  if ! is_live; then
    # The supervisor was killed, and the script may not have been.
    if [[ -z ${record[.end]} ]]; then
      over_processes '' sweep "$grace_ms" TERM >&7
    fi
  elif ! is_taken && take_run; then
    note end "stopped 0 0"
  else
    await is_decided
    halt_in_background "$stop" "$grace_ms" "$with_stacks"
  fi
}

follow() {
  local senders=() trimmed='' needs_all_times='' may_be_past_end=$tail_lines$skips_ahead
  load
  find_start out
  find_start err
  if [[ $trimmed ]]; then
    reply trimmed
  fi
  if is_unlogged; then
    reply unlogged
  fi
  send_times out
  send_times err >&2
  # After the times, since the client takes only output that they do not date for a sign of life.
  report_silence
  reply "begin $from_out"
  reply "begin $from_err" >&2
  if [[ $stop ]]; then
    stop_followed_run
  fi
  if end_frames_will_come; then
    start_senders -f -s 0.1
    # If the frames fail to come, the client connects again and takes the other branch.
    listen is_being_sent 2>/dev/null
    dismiss "${senders[@]}"
  else
    if logs_were_cut || [[ $trimmed ]]; then
      record[.tee:]='cut'
    fi
    start_senders
    end_with_client "${senders[@]}" $$
    wait "${senders[@]}"
    say_end
    dismiss $!
  fi
}
