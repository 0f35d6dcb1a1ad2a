# shellcheck shell=bash
# The TPU's device files, and who has them open. These functions are passed to sudo.
# Needs: nothing.
# Gives: find_chips, print_holders.

# Sets $chips. From v5e on, they are under /dev/vfio.
find_chips() {
  local device
  chips=()
  for device in /dev/accel[0-9]* /dev/accel/* /dev/vfio/[0-9]*; do
    if [[ -e $device && ! -d $device ]]; then
      chips+=("$device")
    fi
  done
}

# Prints "PID NAME" for each process that has one of the given files open.
print_holders() {
  local process descriptor device
  (($#)) || return 0
  for process in /proc/[0-9]*; do
    for descriptor in "$process"/fd/*; do
      for device in "$@"; do
        if [[ $descriptor -ef $device ]]; then
          echo "${process#/proc/} $(<"$process/comm")"
          continue 3
        fi
      done
    done
  done
} 2>/dev/null
