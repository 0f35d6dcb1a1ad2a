# shellcheck shell=bash disable=SC2154
# The "key value" facts that doctor compares across workers.
# Needs: root.sh, chips.sh, disk.sh.
# Gives: print_facts.

print_facts() {
  local chips pid program holders=()
  find_chips
  while read -r pid program; do
    holders+=("$program($pid)")
  done < <(as_root_if_possible print_holders print_holders "${chips[@]}")
  # shellcheck disable=SC1091
  echo "os $(. /etc/os-release && echo "$PRETTY_NAME")"
  echo "python $(timeout 10 python3 -c 'import platform; print(platform.python_version())')"
  echo "free_kib $(print_free_space 1024)"
  echo "devices ${#chips[@]}"
  echo "holders ${holders[*]}"
  # libtpu takes over a lock file that nobody holds, if it can open it.
  if [[ -e /tmp/libtpu_lockfile && ! -w /tmp/libtpu_lockfile ]]; then
    echo "lockfile 1"
  fi
  if [[ -e /tmp/tpu_logs && ! -w /tmp/tpu_logs ]]; then
    echo "foreign_logs 1"
  fi
  if [[ ${chips[*]} == */vfio/* && $(</sys/kernel/mm/transparent_hugepage/enabled) != *'[always]'* ]]; then
    echo "no_hugepages 1"
  fi
  if command -v rsync >/dev/null; then
    echo "rsync 1"
  fi
} 2>/dev/null
