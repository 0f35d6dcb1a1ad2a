# shellcheck shell=bash disable=SC2154,SC2034
# Sending a part of a run's logs as they are now, for the verb logs.
# Needs: record.sh, logs.sh; the fields run, since (Unix milliseconds), pattern, tail_lines, from_out and from_err.
# Gives: excerpt.

# The size that log $1 had at $since.
size_at_since() {
  local size _
  read -r size _ < <(times_of "$1" | sort -m -s -n -k 2 - <(echo "- $since") | grep -B 1 -m 1 -e ^-)
  echo "${size/-/0}"
}

# The times of log $1, with sizes that count from offset $2.
times_from() {
  local size time
  if (($2 == 0)); then
    times_of "$1"
    return
  fi
  times_of "$1" | times_after "$2" | while read -r size time; do
    echo "$((size - $2)) $time"
  done
}

# Prints "OFFSET:LINE" for the matches in log $1. Both the search and its offsets begin at byte $2.
search_log() {
  {
    dd bs=1 skip="$2" count=0
    # Each state of a progress bar counts as a line.
    tr '\r' '\n' | grep -abE -f <(printf '%s\n' "$pattern")
  } <"$dir/$1"
}

keep_tail() {
  if [[ $tail_lines ]]; then
    tail -n "$((tail_lines + 1))"
  else
    cat
  fi
}

# As search_log, and after some matches the "SIZE TIME" that dates them.
print_matches() {
  search_log "$@" | keep_tail | sort -m -s -n <(times_from "$@") - | grep -a -A 1 --no-group-separator '^[0-9]*:'
}

# Sends log $1, whose size was $2, on stdout.
send_excerpt() {
  local -n from=from_$1
  local start=${record[.trimmed_$1]:-0} size
  if [[ $since ]]; then
    size=$(size_at_since "$1")
    start=$((size > start ? size : start))
  fi
  if [[ $pattern ]]; then
    reply "begin $from"
    print_matches "$1" "$start" | tail -c "+$((from + 1))"
    return
  fi
  find_start "$1"
  from=$((from > start ? from : start))
  send_times "$1"
  reply "begin $from"
  if ((from < $2)); then
    dd if="$dir/$1" bs=1M iflag=skip_bytes,count_bytes skip="$from" count="$(($2 - from))"
  fi
} 2>/dev/null

excerpt() {
  local sizes watcher trimmed='' needs_all_times=$since$pattern
  export LC_ALL=C
  open_record
  load
  mapfile -t sizes < <(stat -c %s "$dir/out" "$dir/err")
  reply_with answer "${sizes[*]}"
  if [[ (${record[.trimmed_out]} || ${record[.trimmed_err]}) && -z $tail_lines ]]; then
    reply trimmed
  fi
  if is_unlogged; then
    reply unlogged
  fi
  end_with_client -$$
  watcher=$!
  send_excerpt err "${sizes[1]}" >&2 &
  send_excerpt out "${sizes[0]}"
  wait $!
  say "end detached 0 0 -"
  dismiss "$watcher"
}
