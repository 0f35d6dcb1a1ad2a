# shellcheck shell=bash disable=SC2154
# Where a run's Python processes are, by py-spy.
# Needs: record.sh, processes.sh; the fields run and rank; for log_stacks, the loaded record and dir.
# Gives: print_stacks, for the verb stacks; log_stacks, for a run that a guard is about to end.

# Prints "process PID" and py-spy's dump for each Python, the oldest first. py-spy is looked for on the process's
# own PATH, beside its Python, and in the folders $1. One dump may take $2 seconds, and all of them $3.
dump_stacks() {
  local deadline=$((SECONDS + $3)) pid in_order=() python folders variables variable spy limit
  scan || return 0
  for pid in "${found[@]}"; do
    in_order[pid]=$pid
  done
  for pid in "${in_order[@]}"; do
    limit=$((deadline - SECONDS < $2 ? deadline - SECONDS : $2))
    ((limit > 0)) || return 0
    python=$(readlink "/proc/$pid/exe")
    [[ ${python##*/} == python* ]] || continue
    folders=${python%/*}:$1
    mapfile -d '' variables <"/proc/$pid/environ"
    for variable in "${variables[@]}"; do
      if [[ $variable == PATH=* ]]; then
        folders=${variable#*=}:$folders
      fi
    done
    if ! spy=$(PATH=$folders type -P py-spy); then
      echo "no py-spy"
      continue
    fi
    echo "process $pid"
    timeout -k 1 "$limit" "$spy" dump --pid "$pid" 2>&1 </dev/null || echo "py-spy failed"
  done
}

dump_loaded_run() {
  over_processes "${record[.script]}" dump_stacks "$HOME/.local/bin:$HOME/venv/bin:$PATH" "$@"
}

print_stacks() {
  if find_record && is_live "$dir/state"; then
    dump_loaded_run 20 3600
  fi
}

# Drops py-spy's heading from a dump. It has the command line, which may hold a secret, and may have many lines.
drop_command_lines() {
  local line is_heading=''
  while IFS= read -r line; do
    case $line in
      'Process '*) is_heading=1 ;;
      'Python v'* | 'process '[0-9]* | 'py-spy failed') is_heading= ;;
    esac
    if [[ -z $is_heading && $line && $line != 'no py-spy' ]]; then
      printf '%s\n' "$line"
    fi
  done
}

# Writes the stacks of the loaded run, which is to end for reason $1, to its stderr. It takes under ten seconds.
log_stacks() {
  local stacks line_end='' prefix='py-spy| '
  stacks=$(dump_loaded_run 4 8 | drop_command_lines)
  stacks=${stacks:0:50000}
  # A progress bar leaves its line unfinished.
  if [[ $stacks && $(tail -c 1 "$dir/err") ]]; then
    line_end=$'\n'
  fi
  {
    # This keeps the client from taking what follows for a sign of life.
    if [[ $1 == stalled ]]; then
      reply stalled
    fi
    if [[ $stacks ]]; then
      # This ends the search for --fail_on.
      reply sync
      printf '%s\n' "$line_end$prefix${stacks//$'\n'/$'\n'$prefix}"
    fi
  } >"/proc/${record[.supervisor]}/fd/4"
} 2>/dev/null
