# shellcheck shell=bash
# What a worker has of a path that is to be fetched. rsync does the copying.
# Needs: fail, from record.sh; find.
# Gives: print_wanted, whose output is a list of entries that each end in a NUL. The first is the folder that
# the names are relative to, and a worker that has nothing prints none. The others start with a word:
#   wanted NAME                 to be copied; a folder's name ends in "/"
#   file SIZE MTIME CTIME NAME  a file among or below those
#   special NAME                a pipe, socket or device, which cannot be copied
#   outside NAME                a link to something that exists and is not being fetched

# A folder that we may not enter may well hold the path, so that must not pass for "it has none".
require_searchable() {
  local folder=$1
  while [[ ! -e $folder && $folder == ?*/* ]]; do
    folder=${folder%/*}
  done
  if [[ -d $folder && ! -x $folder ]]; then
    fail "$folder: Permission denied"
  fi
}

# Sets $matches to the path $1 if it exists, or else to what it matches as a pattern.
find_matches() {
  local name IFS=
  matches=()
  if [[ -e $1 ]]; then
    matches=("$1")
    return
  fi
  shopt -s globstar
  for name in $1; do
    if [[ -e $name ]]; then
      matches+=("$name")
    fi
  done
}

# Adds the real paths of $matches to the keys of $is_fetched.
note_fetched() {
  local path
  ((${#matches[@]})) || return 0
  while read -r -d '' path; do
    is_fetched[$path]=1
  done < <(printf '%s\0' "${matches[@]}" | xargs -0 realpath -z --)
}

# Reads the names of links, and prints an entry for each that leads to something which is not fetched.
print_outside_links() {
  local name path IFS=
  while read -r -d '' name; do
    read -r -d '' path < <(realpath -z -- "$name")
    while [[ $path && -z ${is_fetched[$path]} ]]; do
      path=${path%/*}
    done
    if [[ -z $path ]]; then
      printf 'outside %s\0' "${name#./}"
    fi
  done
}

# Runs find with these tests on $matches. What it cannot read, rsync will name.
search_matches() {
  # shellcheck disable=SC2016
  printf './%s\0' "${matches[@]}" | xargs -0 bash -c 'find -H "${@:$1+2}" "${@:2:$1}"' find "$#" "$@" 2>/dev/null
  return 0
}

# print_wanted FOLDER NAME PATTERN_FOLDER PATTERN [OTHER_PATH...]
# Wants NAME in FOLDER if it exists, or else what PATTERN matches in PATTERN_FOLDER. The other paths are fetched too.
print_wanted() {
  local folder=$1 pattern=$2 name matches IFS=
  local -A is_fetched
  for name in "${@:5}"; do
    find_matches "$name"
    note_fetched
  done
  if [[ ! -e $1/$2 ]]; then
    require_searchable "$1"
    folder=$3
    pattern=$4
  fi
  cd -- "$folder" 2>/dev/null || return 0
  find_matches "$pattern"
  ((${#matches[@]})) || return 0
  note_fetched
  printf '%s\0' "$folder"
  for name in "${matches[@]}"; do
    if [[ -d $name ]]; then
      name=${name%/}/
    fi
    printf 'wanted %s\0' "$name"
  done
  search_matches -type f -printf 'file %s %T@ %C@ %p\0' -o ! -type d ! -type l -printf 'special %p\0'
  search_matches -type l ! -xtype l -print0 | print_outside_links
}
