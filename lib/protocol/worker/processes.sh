# shellcheck shell=bash disable=SC2154,SC2034,SC2004
# Finding the processes of a run. All but over_processes are passed to sudo, so they use nothing from other files.
# Needs: root.sh; the fields run and rank; the loaded record.
# Gives: over_processes; to the function that it calls, scan and the globals found, groups, leader and shared_tmux.

# A process group misses the children of timeout, set -m and setsid, and sudo clears the environment,
# so a process counts if anything links it to the run.
belongs() {
  local pid=$1 session=$2 program=$3 variables text IFS=$'\n'
  if [[ $pid == "$leader" || $session == "$leader" || /proc/$pid/fd/1 -ef /proc/$supervisor/fd/3 ]]; then
    return 0
  fi
  mapfile -d '' variables <"/proc/$pid/environ" || return
  text=$IFS${variables[*]}$IFS
  # One tmux server has everybody's sessions, and gives each the environment of whoever started the
  # server. Only a few variables, such as WINDOWID, come from whoever made the session.
  if [[ $window && $program != 'tmux: server' && $text == *${IFS}TMUX=/* ]]; then
    [[ $text == *${IFS}WINDOWID="$window"$IFS* ]]
    return
  fi
  [[ $text == *${IFS}TPU_CONFIG_RUN="$run"$IFS* && $text == *${IFS}TPU_CONFIG_RANK="$rank"$IFS* ]] || return
  if [[ $window && $program == 'tmux: server' ]]; then
    shared_tmux=$pid
    return 1
  fi
}

# Fills $parents, $groups and $identities by pid, and sorts new processes into $members and $strangers.
# An identity is a pid with its start time, since a pid may be used again.
read_processes() {
  local file line pid program identity
  for file in /proc/[0-9]*/stat; do
    read -r -d '' line <"$file"
    pid=${line%% *}
    program=${line#*(}
    # From here on, $1 is the state, $2 the parent, $3 the group, $4 the session, $18 the threads and $20 the start.
    # shellcheck disable=SC2086
    set -- ${line##*) }
    # Skips kernel threads, and zombies unless their other threads are still exiting.
    [[ $pid && ${4:-0} != 0 && ($1 != Z || ${18} != 1) ]] || continue
    identity=$pid.${20}
    parents[$pid]=$2
    groups[$pid]=$3
    identities[$pid]=$identity
    if [[ ${members[$identity]} || ${strangers[$identity]} ]]; then
      continue
    elif belongs "$pid" "$4" "${program%)*}"; then
      members[$identity]=1
    else
      strangers[$identity]=1
    fi
  done
}

# Adds the children of members to $members. Fails if there were none to add.
add_children() {
  local pid identity parent status=1
  for pid in "${!parents[@]}"; do
    identity=${identities[$pid]}
    parent=${identities[${parents[$pid]}]:-none}
    if [[ -z ${members[$identity]} && ${members[$parent]} && $pid != "$shared_tmux" ]]; then
      members[$identity]=1
      status=0
    fi
  done
  return "$status"
}

# Sets $found to the run's pids, and fails if there are none. It remembers, so that an orphan still counts.
scan() {
  local pid
  local -A parents identities
  read_processes
  while add_children; do
    :
  done
  found=()
  for pid in "${!identities[@]}"; do
    if [[ ${members[${identities[$pid]}]} ]]; then
      found+=("$pid")
    fi
  done
  ((${#found[@]} > 0))
} 2>/dev/null

with_scan() {
  local leader=$1 supervisor=$2 window=$3 run=$4 rank=$5 shared_tmux='' found=()
  local -A members strangers groups
  "${@:6}"
}

# Calls function $2, which may use scan and no other, with the rest: as root if sudo needs no password.
# $1 is the script's pid, if that cannot have been reused.
over_processes() {
  as_root_if_possible "belongs read_processes add_children scan with_scan $2" \
    with_scan "$1" "${record[.supervisor]}" "${record[.window]}" "$run" "$rank" "${@:2}"
}
