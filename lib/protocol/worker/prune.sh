# shellcheck shell=bash disable=SC2154
# Removing old records, and shortening the logs of finished runs.
# Needs: record.sh, marks.sh. For prune_if_due, the field pool and the global dir.
# Gives: prune, prune_if_due.

# Keeps the last 4 MiB of log $2 of record $1, at the same offsets: what comes before is a hole.
# The files keep their times, by which records are sorted.
trim_log() {
  local log=$1/$2 draft=$1/$2.$$ size blocks
  size=$(stat -c %s "$log")
  blocks=$((size / 1048576 - 4))
  ((blocks > 0)) || return 0
  if dd if="$log" of="$draft" bs=1M skip="$blocks" seek="$blocks" &&
    touch -r "$log" "$draft" &&
    touch -r "$1/state" "$1/age" &&
    echo "trimmed_$2 $((blocks * 1048576))" >>"$1/state"; then
    mv "$draft" "$log"
    touch -r "$1/age" "$1/state"
  fi
  rm -f "$draft" "$1/age"
}

# Of the records in the current folder, sets $names, newest first, and their sizes in $kib.
measure_records() {
  local name
  # Pairs of a size and a path. Our own names have no spaces.
  # shellcheck disable=SC2046
  set -- $(exec ls -1tsk -- */{state,out,err})
  while (($# > 1)); do
    name=${2%/*}
    kib[$name]+=$1
    if [[ $2 == */state ]]; then
      names+=("$name")
    fi
    shift 2
  done
}

# Whether a keeper may still come for the loaded record: to learn how its job ended, or that it left results.
is_awaited() {
  local job=${record[.kept_job]}
  [[ $job ]] || return 1
  if [[ ${record[.has_results]} ]] && ! has_job_mark "$job" saved; then
    return 0
  fi
  ! has_job_mark "$job" ended && ! has_job_mark "$job" stopped
}

# Sorts the records $names by what may be done to them, in $kinds: live, awaited, job or other.
# Of a kept job the latest is awaited. Neither its setup nor a launch that never started takes that place.
classify_records() {
  local name place
  local -A latest latest_started
  for name in "${names[@]}"; do
    if is_held "$name/state"; then
      kinds[$name]=live
    elif [[ ${record[.job]} ]]; then
      kinds[$name]=job
    else
      kinds[$name]=other
    fi
    is_awaited || continue
    place="${record[.kept_job]} ${record[.name]} ${record[.script]:+started}"
    if [[ -z ${latest[$place]} ]] || ((${record[.started]:-0} > ${latest_started[$place]})); then
      latest[$place]=$name
      latest_started[$place]=${record[.started]:-0}
    fi
  done
  for name in "${latest[@]}"; do
    if [[ ${kinds[$name]} != live ]]; then
      kinds[$name]=awaited
    fi
  done
}

trim_record() {
  ((kib[$1] > 10240)) || return 0
  trim_log "$1" out
  trim_log "$1" err
  kib[$1]=10240
}

# Of the finished runs in folder $1, keeps the 20 latest jobs and the 20 latest others, and trims their
# logs beyond $2 KiB in all. Run $3 stays as it is. Fails if that leaves too much.
# The 200 latest awaited records stay besides, and whole until later ones have ten times that size.
prune() {
  local limit=$2 own=${3-} name names=() doomed=() kind total=0 awaited_total=0
  local -Ai kib counts
  local -A kinds
  cd "$1" || return
  measure_records
  classify_records
  for name in "${names[@]}"; do
    kind=${kinds[$name]}
    if [[ $name == "$own" && $kind == live ]]; then
      load "$name/state"
      kind=other
      if [[ ${record[.job]} ]]; then
        kind=job
      fi
    fi
    if [[ $kind == awaited ]] && ((counts[awaited] >= 200)); then
      kind=job
    fi
    if [[ $kind == live ]]; then
      continue
    elif [[ $kind == awaited ]]; then
      if ((awaited_total > limit * 10)); then
        trim_record "$name"
      fi
      counts[awaited]+=1
      awaited_total=$((awaited_total + kib[$name]))
    elif [[ $name != "$own" ]] && ((counts[$kind] >= 20)); then
      doomed+=("$name")
    else
      if [[ $name != "$own" ]] && ((total + kib[$name] > limit)); then
        trim_record "$name"
      fi
      counts[$kind]+=1
      total=$((total + kib[$name]))
    fi
  done
  if ((${#doomed[@]})); then
    rm -rf -- "${doomed[@]}"
  fi
  ((total <= limit))
} 2>/dev/null

# Pruning costs a sixth of a quick command, so those that add little do it five at a time.
is_pruning_due() {
  local records=("${dir%/*}"/*)
  if [[ ${pool?} != quick || -e ${dir%/*}/.over ]]; then
    return 0
  fi
  if ((${#records[@]} >= 25 && ${#records[@]} % 5 == 0)); then
    return 0
  fi
  ! is_short "$dir/out" || ! is_short "$dir/err"
}

prune_if_due() {
  local folder=${dir%/*}
  is_pruning_due || return 0
  if ! prune "$folder" $((1024 * 1024)) "${dir##*/}"; then
    # Our own log is over the limit by itself, so the next run must look again.
    : >"$folder/.over"
  elif [[ -e $folder/.over ]]; then
    rm "$folder/.over"
  fi
}
