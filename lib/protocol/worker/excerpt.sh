# shellcheck shell=bash disable=SC2154
# Sending a part of a run's logs as they are now, for the verb logs.
# Given: since (Unix milliseconds), pattern, and what follow.sh is given.

# The size that log $1 had at $since.
size_at_since() {
  local size _
  read -r size _ < <(times_of "$1" | sort -m -s -n -k 2 - <(echo "- $since") | grep -B 1 -m 1 -e ^-)
  echo "${size/-/0}"
}

# The times of log $1, with sizes that count from offset $2.
times_from() {
  local size time
  (($2)) || { times_of "$1"; return; }
  times_of "$1" | times_after "$2" | while read -r size time; do echo "$((size - $2)) $time"; done
}

# Prints "OFFSET:LINE" for each match from offset $2 on, and after some the "SIZE TIME" that dates them.
print_matches() {
  # grep counts from where it began.
  { dd bs=1 skip="$2" count=0; grep -abE -f <(printf '%s\n' "$pattern"); } <"$dir/$1" |
    if [[ $tail_lines ]]; then tail -n "$((tail_lines + 1))"; else cat; fi |
    sort -m -s -n <(times_from "$@") - | grep -a -A 1 --no-group-separator '^[0-9]*:'
}

# Sends log $1, whose size was $2, on stdout.
send_excerpt() {
  local -n from=from_$1
  local start=${record[.trimmed_$1]:-0} size=
  [[ -z $since ]] || size=$(size_at_since "$1")
  ((${size:-0} <= start)) || start=$size
  if [[ $pattern ]]; then
    reply "begin $from"
    print_matches "$1" "$start" | tail -c "+$((from + 1))"
  else
    find_start "$1"
    ((from >= start)) || from=$start
    begin_log "$1"
    ((from >= $2)) || dd if="$dir/$1" bs=1M iflag=skip_bytes,count_bytes skip="$from" count="$(($2 - from))"
  fi
} 2>/dev/null

excerpt() {
  # shellcheck disable=SC2034
  local sizes trimmed='' needs_all_times=$since$pattern
  export LC_ALL=C
  open_record
  load
  mapfile -t sizes < <(stat -c %s "$dir/out" "$dir/err")
  reply_with answer "${sizes[*]}"
  [[ -z ${record[.trimmed_out]}${record[.trimmed_err]} || $tail_lines ]] || reply trimmed
  ! is_unlogged || reply unlogged
  send_excerpt err "${sizes[1]}" >&2 &
  send_excerpt out "${sizes[0]}"
  wait $!
  say "end detached 0 0 -"
}
