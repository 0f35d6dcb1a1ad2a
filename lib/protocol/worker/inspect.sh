# shellcheck shell=bash disable=SC2154
# Looking into a run, for status and stacks.
# Given: run, rank.

# Prints the CPU and memory that the run's processes use together.
print_load() {
  local pid line pages=0 ticks=0 began
  local -A before
  scan || return 0
  began=${EPOCHREALTIME//[.,]/}
  for pid in "${found[@]}"; do
    read -r -d '' line <"/proc/$pid/stat"
    # shellcheck disable=SC2086
    set -- ${line##*) }
    before[$pid]=$((${12:-0} + ${13:-0} + ${14:-0} + ${15:-0}))
  done
  sleep 0.3
  for pid in "${found[@]}"; do
    line=
    read -r -d '' line <"/proc/$pid/stat"
    # shellcheck disable=SC2086
    set -- ${line##*) }
    (($#)) && ticks=$((ticks + ${12} + ${13} + ${14} + ${15} - before[$pid])) pages=$((pages + ${22}))
  done
  # A tick is a hundredth of a second.
  echo "cpu_percent $((ticks * 1000000 / (${EPOCHREALTIME//[.,]/} - began)))"
  echo "memory_bytes $((pages * $(getconf PAGESIZE)))"
}

print_status() {
  local log=out now free spoke
  free=$(timeout 10 df -B 1 --output=avail ~ /var/tmp | tail -n +2 | sort -n | head -n 1)
  echo "free_bytes ${free// /}"
  find_record || return 0
  if is_live "$dir/state" && [[ ${record[.script]} ]]; then
    over_processes "${record[.script]}" print_load
    spoke=${record[.began]:-0}
    for log in out err; do
      [[ -s $dir/$log ]] && now=$(stat -c %.3Y "$dir/$log") && ((${now//[.,]/} > spoke)) && spoke=${now//[.,]/}
    done
    read_clock
    ((spoke == 0)) || echo "silent_ms $((now > spoke ? now - spoke : 0))"
  fi
  # The log that spoke last goes last. Both logs of a finished run end in a frame, so there it is stderr after a failure.
  case ${record[.end]} in
    '') if [[ $dir/out -nt $dir/err ]]; then set -- err out; else set -- out err; fi ;;
    'exit '[1-9]* | matched*) set -- out err ;;
    *) set -- err out ;;
  esac
  echo tail
  for log; do tail -c 2048 "$dir/$log"; echo; done
} 2>/dev/null

# Prints "process PID" and py-spy's dump for each Python. Its arguments are folders that py-spy may be in.
dump_stacks() {
  local pid spy environment entry path
  scan || return 0
  for pid in "${found[@]}"; do
    path=$(readlink "/proc/$pid/exe")
    [[ ${path##*/} == python* ]] || continue
    mapfile -d '' environment <"/proc/$pid/environ"
    path=${path%/*}:$1
    for entry in "${environment[@]}"; do [[ $entry != PATH=* ]] || path=${entry#*=}:$path; done
    spy=$(PATH=$path type -P py-spy) || { echo "no py-spy"; return; }
    echo "process $pid"
    timeout 20 "$spy" dump --pid "$pid" 2>&1 </dev/null || echo "py-spy failed"
  done
}

print_stacks() {
  find_record && is_live "$dir/state" || return 0
  over_processes "${record[.script]}" dump_stacks "$HOME/.local/bin:$HOME/venv/bin:$PATH"
}
