# shellcheck shell=bash
# How much room a run has.
# Needs: nothing.
# Gives: print_free_space.

# Of the fuller of the two disks that a run needs, in units of $1 bytes.
print_free_space() {
  local free
  free=$(timeout 10 df -B "$1" --output=avail ~ /var/tmp | tail -n +2 | sort -n | head -n 1)
  echo "${free// /}"
}
