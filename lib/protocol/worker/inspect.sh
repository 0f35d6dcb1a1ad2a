# shellcheck shell=bash disable=SC2154
# Looking into a run, for status. protocol/inspection.cpp reads the answer.
# Needs: record.sh, logs.sh, processes.sh, disk.sh; the fields run and rank.
# Gives: print_status.

# Prints the CPU and memory that the run's processes use together.
print_load() {
  local pid line pages=0 ticks=0 began
  local -A ticks_before
  scan || return 0
  began=${EPOCHREALTIME//[.,]/}
  # After the name in a stat file, $12 to $15 are the ticks of a process and of its children, and $22 its pages.
  for pid in "${found[@]}"; do
    line=
    read -r -d '' line <"/proc/$pid/stat"
    # shellcheck disable=SC2086
    set -- ${line##*) }
    ticks_before[$pid]=$((${12:-0} + ${13:-0} + ${14:-0} + ${15:-0}))
  done
  sleep 0.3
  for pid in "${found[@]}"; do
    line=
    read -r -d '' line <"/proc/$pid/stat"
    [[ $line ]] || continue
    # shellcheck disable=SC2086
    set -- ${line##*) }
    ticks=$((ticks + ${12} + ${13} + ${14} + ${15} - ticks_before[$pid]))
    pages=$((pages + ${22}))
  done
  # A tick is a hundredth of a second.
  echo "cpu_percent $((ticks * 1000000 / (${EPOCHREALTIME//[.,]/} - began)))"
  echo "memory_bytes $((pages * $(getconf PAGESIZE)))"
}

print_silence() {
  # shellcheck disable=SC2034
  local now last_output_at has_spoken
  find_last_output
  read_clock
  if ((last_output_at > 0)); then
    echo "silent_ms $((now > last_output_at ? now - last_output_at : 0))"
  fi
}

# Both logs of a finished run end in a frame, so there the answer is yes after a failure.
did_stderr_speak_last() {
  case ${record[.end]} in
    '') [[ ! $dir/out -nt $dir/err ]] ;;
    'exit '[1-9]* | matched*) return 0 ;;
    *) return 1 ;;
  esac
}

# Prints the last of what the script itself wrote to log $1.
print_tail() {
  if [[ ${record[.stacks]} ]]; then
    # Frames stand before the first of those lines.
    tail -c 131072 "$dir/$1" | LC_ALL=C grep -avF 'py-spy| ' | tail -c 2048
  else
    tail -c 2048 "$dir/$1"
  fi
  echo
}

print_status() {
  echo "free_bytes $(print_free_space 1)"
  find_record || return 0
  if is_live "$dir/state" && [[ ${record[.script]} ]]; then
    over_processes "${record[.script]}" print_load
    print_silence
  fi
  echo tail
  if did_stderr_speak_last; then
    print_tail out
    print_tail err
  else
    print_tail err
    print_tail out
  fi
} 2>/dev/null
