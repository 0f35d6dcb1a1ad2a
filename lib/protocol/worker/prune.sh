# shellcheck shell=bash disable=SC2154
# Removing old records, and shortening the logs of finished runs.
# Given: for prune_if_due, dir and pool.

# Keeps the last 4 MiB of log $2 of record $1, at the same offsets: what comes before is a hole.
trim_log() {
  local blocks
  blocks=$(($(stat -c %s "$1/$2") / 1048576 - 4))
  ((blocks > 0)) && dd if="$1/$2" of="$1/$2.$$" bs=1M skip="$blocks" seek="$blocks" &&
    touch -r "$1/$2" "$1/$2.$$" && touch -r "$1/state" "$1/age" &&
    echo "trimmed_$2 $((blocks * 1048576))" >>"$1/state" && mv "$1/$2.$$" "$1/$2" && touch -r "$1/age" "$1/state"
  rm -f "$1/$2.$$" "$1/age"
}

# Of the finished runs in folder $1, keeps the 20 latest jobs and the 20 latest others, and trims their
# logs beyond $2 KiB in all. Run $3 stays as it is. Fails if that leaves too much.
prune() {
  local -Ai kib counts
  local limit=$2 own=${3-} name names=() doomed=() total=0 kind
  cd "$1" || return
  # Pairs of a size and a path, newest first. Our own names have no spaces.
  # shellcheck disable=SC2046
  set -- $(exec ls -1tsk -- */{state,out,err})
  while (($# > 1)); do
    kib[${2%/*}]+=$1
    [[ $2 != */state ]] || names+=("${2%/*}")
    shift 2
  done
  for name in "${names[@]}"; do
    is_held "$name/state" && [[ $name != "$own" ]] && continue
    kind=.${record[.job]}
    if [[ $name != "$own" ]]; then
      ((counts[$kind] < 20)) || { doomed+=("$name") && continue; }
      if ((total + kib[$name] > limit && kib[$name] > 10240)); then
        trim_log "$name" out
        trim_log "$name" err
        kib[$name]=10240
      fi
    fi
    ((counts[$kind] += 1, total += kib[$name]))
  done
  ((${#doomed[@]} == 0)) || rm -rf -- "${doomed[@]}"
  ((total <= limit))
} 2>/dev/null

is_short() { ! read -r -d '' -n 16384 _ <"$1"; }

# Pruning costs a sixth of a quick command, so those that add little do it five at a time.
prune_if_due() {
  local records=("${dir%/*}"/*)
  [[ $pool == quick && ! -e ${dir%/*}/.over ]] && ((${#records[@]} < 25 || ${#records[@]} % 5)) &&
    is_short "$dir/out" && is_short "$dir/err" && return
  # If our own log is over the limit by itself, the next run must look again.
  if prune "${dir%/*}" $((1024 * 1024)) "${dir##*/}"; then [[ ! -e .over ]] || rm .over; else : >"${dir%/*}/.over"; fi
}
