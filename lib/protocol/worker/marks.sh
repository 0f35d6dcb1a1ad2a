# shellcheck shell=bash disable=SC2154
# What a keeper, or stop, has told this worker of a kept job. A mark is an empty file, marks/JOB.MARK.
# Needs: record.sh.
# Gives: has_job_mark, print_job_marks, mark_job.

# Whether job $1 has mark $2. A job that must not start again counts as stopped.
has_job_mark() {
  local base
  for base in "${bases[@]}"; do
    is_ours "$base" || continue
    if [[ -f $base/marks/$1.$2 ]]; then
      return 0
    fi
    if [[ $2 == stopped && -f $base/cancelled/$1 ]]; then
      return 0
    fi
  done
  return 1
}

# Prints "job_mark MARK" for each mark of job $1.
print_job_marks() {
  local base file
  for base in "${bases[@]}"; do
    is_ours "$base" || continue
    for file in "$base/marks/$1".*; do
      if [[ -f $file ]]; then
        echo "job_mark ${file##*.}"
      fi
    done
  done
  if has_job_mark "$1" stopped; then
    echo "job_mark stopped"
  fi
}

# When folder $1 has many marks, removes those of the jobs that have no record left.
prune_marks() {
  local marks=("$1"/*) file job recorded unused=()
  ((${#marks[@]} > 200)) || return 0
  recorded=$(grep -h '^kept_job ' {"${bases[0]}","${bases[1]}"}/{quick,kept}/*/state)
  for file in "${marks[@]}"; do
    job=${file##*/}
    if [[ $recorded != *"kept_job ${job%.*}"* ]]; then
      unused+=("$file")
    fi
  done
  rm -f -- "${unused[@]}"
}

# Gives job $1 mark $2. Fails if there is no room for it.
mark_job() {
  local base
  for base in "${bases[@]}"; do
    make_room "$base" marks || continue
    prune_marks "$base/marks"
    if : >"$base/marks/$1.$2"; then
      return 0
    fi
  done
  return 1
} 2>/dev/null
