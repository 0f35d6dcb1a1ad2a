# shellcheck shell=bash disable=SC2154,SC2034
# Finding the processes of a run. These functions are passed to sudo, so they use nothing from other files.
# Given: run and rank, and the loaded record.

# A process group misses the children of timeout, set -m and setsid, and sudo clears the environment,
# so a process counts if anything links it to the run. Its arguments: a pid, its session and its name.
belongs() {
  local environment text IFS=$'\n'
  [[ $1 == "$leader" || $2 == "$leader" || /proc/$1/fd/1 -ef /proc/$supervisor/fd/3 ]] && return
  mapfile -d '' environment <"/proc/$1/environ" || return
  text=$IFS${environment[*]}$IFS
  # One tmux server has everybody's sessions, and gives each the environment of whoever started the
  # server. Only a few variables, such as WINDOWID, come from whoever made the session.
  if [[ $window && $3 != 'tmux: server' && $text == *${IFS}TMUX=/* ]]; then
    [[ $text == *${IFS}WINDOWID="$window"$IFS* ]]
    return
  fi
  [[ $text == *${IFS}TPU_CONFIG_RUN="$run"$IFS* && $text == *${IFS}TPU_CONFIG_RANK="$rank"$IFS* ]] || return
  [[ $window && $3 == 'tmux: server' ]] || return 0
  shared=$1
  return 1
}

# Sets $found to the run's pids, and fails if there are none. It remembers, so that an orphan still counts.
scan() {
  local file line pid program grew=1
  local -A parents starts
  found=()
  for file in /proc/[0-9]*/stat; do
    read -r -d '' line <"$file"
    pid=${line%% *} program=${line#*(}
    # shellcheck disable=SC2086
    set -- ${line##*) }
    # Skips kernel threads, and zombies unless their other threads are still exiting.
    [[ $pid && ${4:-0} != 0 && ($1 != Z || ${18} != 1) ]] || continue
    parents[$pid]=$2 groups[$pid]=$3 starts[$pid]=$pid.${20}
    [[ ${members[$pid.${20}]}${strangers[$pid.${20}]} ]] && continue
    if belongs "$pid" "$4" "${program%)*}"; then members[$pid.${20}]=1; else strangers[$pid.${20}]=1; fi
  done
  while ((grew)); do
    grew=0
    for pid in "${!parents[@]}"; do
      [[ -z ${members[${starts[$pid]}]} && ${members[${starts[${parents[$pid]}]:-none}]} && $pid != "$shared" ]] || continue
      members[${starts[$pid]}]=1 grew=1
    done
  done
  for pid in "${!starts[@]}"; do [[ ${members[${starts[$pid]}]} ]] && found+=("$pid"); done
  ((${#found[@]}))
} 2>/dev/null

with_scan() {
  local leader=$1 supervisor=$2 window=$3 run=$4 rank=$5 shared='' found=()
  local -A members strangers groups
  "${@:6}"
}

# Calls function $2, which may use scan, with the rest: as root if sudo needs no password.
# $1 is the script's pid, if that cannot have been reused.
over_processes() {
  set -- "$1" "${record[.supervisor]}" "${record[.window]}" "$run" "$rank" "${@:2}"
  if sudo -n true; then
    { declare -f belongs scan with_scan "$6"; echo 'with_scan "$@"'; } | sudo -n bash --norc -s -- "$@"
  else
    with_scan "$@"
  fi
} 2>/dev/null
