# shellcheck shell=bash
# Looking at other users' processes, where sudo allows it.
# Needs: nothing.
# Gives: as_root_if_possible.

# Runs the command from $2 on, as root if sudo needs no password. $1 names the functions that it uses.
as_root_if_possible() {
  local functions=$1
  shift
  if sudo -n true; then
    {
      # shellcheck disable=SC2086
      declare -f $functions
      echo '"$@"'
    } | sudo -n bash --norc -s -- "$@"
  else
    "$@"
  fi
} 2>/dev/null
