# shellcheck shell=bash disable=SC2154
# --stall_timeout means that the whole pod was silent, which no worker can see. A client that follows the run judges
# that (run/stall_watch.h), and gives the timer to the worker that spoke last, for when the client has gone.
# Needs: record.sh, logs.sh; the global dir.
# Gives: report_silence, take_timer_order, make_timer_file, has_peers.

has_peers() {
  [[ ${record[.ranks]} == *[-,]* ]]
}

# Tells a client for how long the loaded run has been silent here, and what it needs to judge the pod.
report_silence() {
  local now last_output_at has_spoken
  if [[ -z ${record[.stall]} ]] || ! has_peers; then
    return
  fi
  find_last_output
  read_clock
  if ((last_output_at == 0 || last_output_at > now)) || is_unlogged; then
    last_output_at=$now
  fi
  reply "silence $((now - last_output_at)) $has_spoken ${record[.stall]} ${record[.grace]} ${record[.ranks]}"
  if [[ ${record[.stop]} == stalled* ]]; then
    reply stalled
  fi
}

# The file has "-" if another worker has the timer, and else the time of the pod's last output. It is no part of the
# journal, because it can change all day. It is made early and written in place, so that a full disk does no harm.
make_timer_file() {
  printf '%21s' '' >>"$dir/timer"
}

# $1 is "-", or for how many milliseconds the pod has been silent.
take_timer_order() {
  local now value=$1
  if [[ $value != - ]]; then
    read_clock
    value=$((now - value))
  fi
  printf '%-20s\n' "$value" 1<>"$dir/timer"
} 2>/dev/null
