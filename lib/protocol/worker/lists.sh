# shellcheck shell=bash disable=SC2154,SC2034
# The list of what an upload should hold. A worker keeps it, so that the client need send only what has changed.
#
# A list is a table: its records have four fields and then a name that starts with "./", each ends in a NUL, and
# they are sorted by name. The fields are MODE MTIME CONTENT SIZE; see transfer/file_list.h. Beside the list,
# LIST.seen has what stat said of the names that were last found to match it.
#
# Needs: bases, is_ours and make_room, from record.sh; transfer.sh; uploads, their numbers. From upload_N:
#   list_name, list_checksum  KEY.VERSION, and what cksum prints for it
#   whole_list                the list for printf %b if it is short; for a single file, without the name
#   old_list_name             an earlier version, if the client knows of one
#   deletions, additions      what turns that into this one: a sed script, and records for printf %b
# Gives: merge and without, for tables; take_list; find_lists, which fills list_files.

# Merges tables. Records of one name keep the order of the arguments.
merge() {
  sort -z --merge --stable -t ' ' -k 5 "$@"
}

# The records of table $1 whose names are not in table $2.
without() {
  merge "$1" "$2" "$2" | uniq -z --unique -f 4
}

names_of() {
  cut -z -d ' ' -f 5- "$@"
}

is_right_list() {
  [[ -f $1 ]] && [[ $file_name || $(cksum <"$1") == "$list_checksum" ]]
}

# Removes the other versions of this list but the one before it, and whatever has not been used for a month.
prune_lists() {
  find "$1" -type f \( -mtime +30 -o -name "${list_name%.*}.*" ! -name "$list_name*" \
    ! -name "${old_list_name:-none}*" \) -delete
}

# Stores what the given command prints as the current upload's list, and sets $list_file.
store_list() {
  local base draft
  for base in "${bases[@]}"; do
    make_room "$base" lists || continue
    draft=$base/lists/draft.$BASHPID
    list_file=$base/lists/$list_name
    if "$@" >"$draft" && is_right_list "$draft" && mv -f "$draft" "$list_file"; then
      prune_lists "$base/lists"
      return 0
    fi
    rm -f "$draft"
  done
  return 1
} 2>/dev/null

# take_list NUMBER RECORDS
take_list() {
  enter_upload "$1"
  store_list printf %b "$2" || fail "it has no room for the list of files in ${bases[0]}: No space left on device"
}

apply_changes() {
  sed -z -e "$deletions" "$1" | merge - <(printf %b "$additions")
}

# Makes the list from its version $1. What was seen of the records that stay still holds.
update_list() {
  local draft
  store_list apply_changes "$1" || return
  draft=${list_file%/*}/draft.$BASHPID
  if merge "$1.seen" <(printf %b "$additions") <(printf %b "$additions") | uniq -z --unique -f 4 >"$draft"; then
    mv -f "$draft" "$list_file.seen"
  else
    rm -f "$draft"
  fi
  return 0
} 2>/dev/null

# Sets $list_file for the current upload. Fails if the client must send the list.
find_list() {
  local base
  if [[ $file_name ]]; then
    store_list printf '%s%s\0' "$whole_list" "$file_name"
    return
  fi
  for base in "${bases[@]}"; do
    is_ours "$base" || continue
    list_file=$base/lists/$list_name
    if is_right_list "$list_file"; then
      return 0
    fi
    if [[ $old_list_name && -f $base/lists/$old_list_name ]] && update_list "$base/lists/$old_list_name"; then
      return 0
    fi
  done
  # An empty folder has an empty list.
  [[ $whole_list || $list_checksum == *' 0' ]] && store_list printf %b "$whole_list"
}

# Fills $list_files, by number, and sets $unlisted to the numbers of the uploads that have none.
find_lists() {
  local number
  list_files=()
  unlisted=()
  for number in $uploads; do
    enter_upload "$number"
    if find_list; then
      list_files[number]=$list_file
    fi
  done
  # Storing one list may have pruned another.
  for number in $uploads; do
    [[ -f ${list_files[number]} ]] || unlisted+=("$number")
  done
}
