# shellcheck shell=bash disable=SC2154
# Removing old records.

# Keeps the 20 latest runs in folder $1, and at most $2 KiB of them. Live ones stay, and so does run $3.
# Fails if that leaves too much.
prune() {
  local -Ai kib
  local limit=$2 own=${3-} name names=() doomed=() count=0 total=0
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
    if [[ $name != "$own" ]]; then
      is_supervised "$name/state" && continue
      ((count < 20 && total + kib[$name] <= limit)) || { doomed+=("$name") && continue; }
    fi
    ((count += 1, total += kib[$name]))
  done
  ((${#doomed[@]} == 0)) || rm -rf -- "${doomed[@]}"
  ((total <= limit))
} 2>/dev/null

is_short() { ! read -r -d '' -n 16384 _ <"$1"; }

# Pruning costs a sixth of a quick command, so those that add little do it five at a time.
prune_if_due() {
  local records=("${dir%/*}"/*)
  [[ $pool == quick && ! -e ${dir%/*}/.over ]] && ((${#records[@]} < 25)) &&
    is_short "$dir/out" && is_short "$dir/err" && return
  # If our own log is over the limit by itself, the next run must look again.
  if prune "${dir%/*}" $((1024 * 1024)) "${dir##*/}"; then [[ ! -e .over ]] || rm .over; else : >"${dir%/*}/.over"; fi
}
