# shellcheck shell=bash disable=SC2154
# What a worker does before rsync runs. Lines for the client start with a word; paths in them are in hex.
# Given: for an upload, delete, and what survey.sh names.

require_rsync() {
  command -v rsync >/dev/null || fail "it has no rsync; install it with: tpu-config --recipe apt packages=rsync"
}

hex() { printf %s "$1" | od -An -v -tx1 | tr -d ' \n'; }

# A folder that is there keeps its mode: sshd refuses logins to a home that others can write.
make_folder() { mkdir -p "${@:2}" -- "$1" || exit; }

# Runs a command on the array $batch, in parts that fit an argv.
in_parts() {
  local first
  for ((first = 0; first < ${#batch[@]}; first += 500)); do "$@" -- "${batch[@]:first:500}"; done
}

remove_or_exit() { rm -f "$@" || exit; }

# Removes the files and links of $batch, and then the folders of $emptied and those that this leaves empty.
remove_batch() {
  local name
  local -A parents
  in_parts remove_or_exit
  for name in "${batch[@]}" "${emptied[@]}"; do [[ $name != */* ]] || parents[./${name%/*}]=1; done
  batch=("${!parents[@]}")
  in_parts rmdir -p 2>/dev/null
  return 0
}

# Makes sure that each of $folders can be one. A link of the worker's own, as to a data disk, is kept and
# told to the client, since rsync may refuse to go through it. Its argument is the upload's number.
clear_way_for_folders() {
  local name target
  for name in "${folders[@]}"; do
    [[ -L $name || -f $name ]] || continue
    if [[ -d $name && -z ${earlier[.$name]} ]]; then
      target=$(readlink -f -- "$name")
      # Through a link to another of our folders, one file would overwrite another.
      if [[ $target != "$PWD" && -z ${is_folder[.${target#"$PWD"/}]} ]]; then
        echo "link $1 $(hex "$name") $(hex "$target")"
        continue
      fi
    fi
    [[ ${earlier[.$name]} || ! -L $name || -d $name ]] || fail "$PWD/$name is a link there, and leads to no folder"
    rm -f -- "$name" || exit
  done
}

# Removes what earlier uploads sent and this one does not: under --upload_delete, or if it is in the way.
remove_stale() {
  local name parent batch=() emptied=()
  for name in "${!earlier[@]}"; do
    name=${name#.}
    [[ -z ${is_file[.$name]}${is_folder[.$name]} ]] || continue
    parent=$name
    while [[ $parent == */* && -z ${is_file[.$parent]} ]]; do parent=${parent%/*}; done
    if [[ ${is_file[.$parent]} && (-L $parent || ! -d $parent) ]]; then
      : # Its folder has gone already, and the name may now lead to another file.
    elif [[ -z $delete${is_file[.$parent]} ]]; then
      kept+=("$name")
    elif [[ $name == */ ]]; then
      emptied+=("$name")
    elif [[ -L $name || -f $name ]]; then
      batch+=("$name")
    fi
  done
  remove_batch
}

# Readies the folder of upload number $1. Manifest $2 lists the $files (links and empty/ too) of the uploads $3...
# It is how --upload_delete tells a stale module from a checkpoint, so the new one waits beside it until start.sh
# knows that the files have arrived.
track_upload() (
  local manifest=${bases[0]}/uploads/$2 name names=() kept=() files=() folders=()
  local -A earlier is_file is_folder
  for name in "${@:3}"; do "upload_$name"; done
  cd -P -- "$root" || exit
  make_room "${bases[0]}" uploads || manifest=
  [[ ! -e $manifest ]] || mapfile -d '' names <"$manifest"
  for name in "${names[@]}"; do [[ -z $name ]] || earlier[.$name]=1; done
  for name in "${files[@]}"; do is_file[.$name]=1; done
  for name in "${folders[@]}"; do is_folder[.$name]=1; done
  clear_way_for_folders "$1"
  remove_stale
  for name in "${files[@]}"; do
    [[ $name == */ || -L $name || ! -d $name ]] || rmdir -- "$name" 2>/dev/null ||
      fail "$PWD/$name is a folder there, with files that no upload sent, and a file or link here; move one"
  done
  [[ -z $manifest ]] || printf '%s\0' "${files[@]}" "${kept[@]}" 2>/dev/null >"$manifest.next" || rm -f "$manifest.next"
)
