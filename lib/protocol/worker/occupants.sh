# shellcheck shell=bash disable=SC2154
# Who and what would be hurt if this machine were deleted. protocol/occupants.cpp reads the lines.
# A process is shown by its short name only, since an argv can hold a secret.
# Needs: record.sh, root.sh, chips.sh, processes.sh; the fields job and notice.
# Gives: print_occupants.

# Whether process $1 is the bash of one of our sessions, or a fork of one. See protocol/greeting.cpp.
is_session_bash() {
  local arguments
  mapfile -d '' arguments <"/proc/$1/cmdline" || return
  [[ ${arguments[0]} == bash && ${arguments[3]} == *::hi::* ]]
}

# Prints the value of variable $2 in process $1. Fails if it has none, or may not be read.
print_variable() {
  local environment entry
  mapfile -d '' environment <"/proc/$1/environ" || return
  for entry in "${environment[@]}"; do
    if [[ $entry == "$2"=* ]]; then
      echo "${entry#*=}"
      return 0
    fi
  done
  return 1
}

# Writes text $2 to the terminal with device number $1. One that is held by Ctrl-S would block us.
write_to_terminal() {
  local major=$(($1 >> 8 & 0xfff)) minor=$(($1 & 0xff | $1 >> 12 & 0xfff00))
  [[ $2 && $major == 136 && -c /dev/pts/$minor ]] || return 0
  printf '\r\n%s\r\n' "$2" | timeout 2 dd of="/dev/pts/$minor" oflag=noctty conv=nocreat
}

# Prints a line for each login, and for each run of a user other than $1. Logins are told $2.
# Both lead a session: a login under sshd, and a script under its supervisor. That much is visible without root.
print_sessions() {
  local user=$1 notice=$2 file line pid parent session terminal owner
  for file in /proc/[0-9]*/stat; do
    line=
    read -r -d '' line <"$file"
    pid=${line%% *}
    # shellcheck disable=SC2086
    set -- ${line##*) }
    parent=$2
    session=$4
    terminal=$5
    [[ $pid && $pid == "$session" && $1 != Z ]] || continue
    if is_session_bash "$pid"; then
      continue
    elif is_session_bash "$parent"; then
      owner=$(stat -c '%u %U' "/proc/$parent") || continue
      if [[ ${owner% *} != "$user" ]]; then
        echo "run ${owner#* } $(print_variable "$pid" TPU_CONFIG_RUN)"
      fi
    elif [[ $(<"/proc/$parent/comm") == sshd* ]]; then
      if ((terminal != 0)) || print_variable "$pid" TPU_CONFIG_SHELL >/dev/null; then
        echo "shell $pid"
        write_to_terminal "$terminal" "$notice"
      fi
    fi
  done
} 2>/dev/null

print_found() {
  local pid
  scan || return 0
  for pid in "${found[@]}"; do
    echo "leftover $pid $(<"/proc/$pid/comm")"
  done
}

print_leftovers() {
  local base state name run rank
  for base in "${bases[@]}"; do
    is_ours "$base" || continue
    for state in "$base"/{quick,kept}/*/state; do
      if is_live "$state" || [[ ${record[.kept_job]} != "$job" || -z ${record[.script]} ]]; then
        continue
      fi
      name=${state%/state}
      name=${name##*/}
      # shellcheck disable=SC2034
      run=${name%.*}
      # shellcheck disable=SC2034
      rank=${name##*.}
      over_processes '' print_found
    done
  done
}

print_occupants() {
  local chips holder
  find_chips
  as_root_if_possible print_holders print_holders "${chips[@]}" | while read -r holder; do
    echo "holder $holder"
  done
  as_root_if_possible 'is_session_bash print_variable write_to_terminal print_sessions' print_sessions "$UID" "$notice"
  if [[ $job ]]; then
    print_leftovers
  fi
  return 0
} 2>/dev/null
