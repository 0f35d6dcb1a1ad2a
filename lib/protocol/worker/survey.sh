# shellcheck shell=bash disable=SC2154
# Finding what a worker lacks of an upload, in the session that is open anyway, and writing small files.
# Given: uploads, their numbers; and for each a function upload_N, which sets root and adds to files, folders and
# expected. That has a fingerprint for each of the files and then of the folders; see transfer/fingerprint.h.

# Adds to the fingerprints of the names that pass test $1 the line that the command prints for each.
measure() {
  local i at=() batch=() answers
  for i in "${indexes[@]}"; do "$1" && at+=("$i") && batch+=("./${names[i]}"); done
  ((${#at[@]})) || return 0
  # shellcheck disable=SC2207
  answers=($(in_parts "${@:2}" 2>/dev/null))
  # If one could not be read, all count as different.
  ((${#answers[@]} == ${#at[@]})) || return 0
  for i in "${!at[@]}"; do found[at[i]]+=${answers[i]}; done
}

has_file() { [[ ${expected[i]} == f* && -f ${names[i]} && ! -L ${names[i]} ]]; }
has_folder() { [[ ${expected[i]} == d* && -d ${names[i]} ]]; }
has_link() { [[ ${expected[i]} == l* && -L ${names[i]} && ${expected[i]} != *$'\n'* ]] && found[i]=l; }
has_same_size() {
  [[ ${found[i]} == f* && ${expected[i]#*/} == "${found[i]#*/}":* ]] || return
  found[i]+=:
  # cksum prints names as they are, so one with a line break is read by itself.
  [[ ${names[i]} == *$'\n'* ]] || return 0
  found[i]+=$(checksums <"${names[i]}")
  return 1
}
# shellcheck disable=SC2120
checksums() { cksum "$@" | cut -d ' ' -f 1; }

# Enters upload $1's folder. Sets $names, and $differing to indexes in it; "~" follows one whose content is right.
# With indexes after $1, it looks only at those.
compare_upload() {
  local i indexes=("${@:2}") files=() folders=() expected=() found=() IFS=$'\n' -
  set -f
  cd && "upload_$1" && cd -P -- "$root" || exit
  names=("${files[@]}" "${folders[@]}") differing=()
  (($# > 1)) || indexes=("${!expected[@]}")
  measure has_file stat --printf 'f%a:%Y/%s\n'
  measure has_folder stat -L --printf 'd%a\n'
  measure has_link readlink
  measure has_same_size checksums
  for i in "${indexes[@]}"; do
    [[ ${found[i]} != "${expected[i]}" ]] || continue
    if [[ ${found[i]} == f*/*:* && ${found[i]#*/} == "${expected[i]#*/}" ]]; then differing+=("$i~"); else differing+=("$i"); fi
  done
}

survey_upload() {
  local names differing
  compare_upload "$@"
  echo "differs $1 ${differing[*]}"
}

survey() {
  local upload
  for upload in $uploads; do survey_upload "$upload"; done
}

# Enters upload $1's folder, and sets $names.
open_upload() {
  local files=() folders=() expected=()
  cd && "upload_$1" && cd -P -- "$root" && names=("${files[@]}")
}

# Gives file number $1 mode $2, time $3 and, in base64, content $4. What fails is left to rsync, which can say why.
put_file() {
  local name=./${names[$1]} draft
  draft=${name%/*}/.tpu-config.$$.$RANDOM
  (($# == 4)) || { chmod "$2" "$name" && touch -d "@$3" "$name"; return; }
  (umask 077 && set -C && printf %s "$4" | base64 -d >"$draft") && chmod "$2" "$draft" && touch -d "@$3" "$draft" &&
    mv -fT "$draft" "$name" && return
  rm -f "$draft"
  return 1
} 2>/dev/null
