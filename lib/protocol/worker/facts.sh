# shellcheck shell=bash
# Prints the "key value" facts that doctor compares across workers.
# Given: nothing.

device_holders() {
  local fd device pid
  for fd in /proc/[0-9]*/fd/*; do
    for device; do
      [[ $fd -ef $device ]] || continue
      pid=${fd#/proc/} pid=${pid%%/*}
      echo "$(<"/proc/$pid/comm")($pid)"
    done
  done | sort -u
}

print_facts() {
  local devices=() device holders free
  for device in /dev/accel[0-9]* /dev/accel/* /dev/vfio/[0-9]*; do
    [[ -e $device && ! -d $device ]] && devices+=("$device")
  done
  if sudo -n true; then
    holders=$({ declare -f device_holders; echo 'device_holders "$@"'; } | sudo -n bash --norc -s -- "${devices[@]}")
  else
    holders=$(device_holders "${devices[@]}")
  fi
  # The fuller of the two disks that a run needs.
  free=$(timeout 10 df -k --output=avail ~ /var/tmp | tail -n +2 | sort -n | head -n 1)
  # shellcheck disable=SC1091
  echo "os $(. /etc/os-release && echo "$PRETTY_NAME")"
  echo "python $(timeout 10 python3 -c 'import platform; print(platform.python_version())')"
  echo "free_kib ${free// /}"
  echo "devices ${#devices[@]}"
  echo "holders ${holders//$'\n'/ }"
  # libtpu takes over a lock file that nobody holds, if it can open it.
  [[ ! -e /tmp/libtpu_lockfile || -w /tmp/libtpu_lockfile ]] || echo "lockfile 1"
  [[ ! -e /tmp/tpu_logs || -w /tmp/tpu_logs ]] || echo "foreign_logs 1"
  # From v5e on, the devices are under /dev/vfio.
  if [[ ${devices[*]} == */vfio/* && $(</sys/kernel/mm/transparent_hugepage/enabled) != *'[always]'* ]]; then
    echo "no_hugepages 1"
  fi
  command -v rsync >/dev/null && echo "rsync 1"
  return 0
} 2>/dev/null
