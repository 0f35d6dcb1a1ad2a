# shellcheck shell=bash disable=SC2154
# What a worker does before rsync runs.

fail() {
  echo "$*" >&2
  exit 1
}

require_rsync() {
  command -v rsync >/dev/null || fail "it has no rsync; install it with: tpu-config --recipe apt packages=rsync"
}

print_kind() {
  [[ -e $1 ]] || fail "it has no $1"
  if [[ -d $1 ]]; then echo folder; else echo file; fi
}

# A folder that is there keeps its mode: sshd refuses logins to a home that others can write.
make_folder() { mkdir -p "${@:2}" -- "$1" || exit; }

# Notes the files that are about to be sent to a folder: the manifest's name, the folder, the files.
# The manifest is how --upload_delete tells a stale module from a checkpoint, so the new one waits
# beside it until start.sh knows that the files have arrived.
track_upload() (
  local manifest=${bases[0]}/uploads/$1 name earlier=() gone=() kept=()
  local -A present
  cd -- "$2" || exit
  shift 2
  make_room "${bases[0]}" uploads || exit 0
  [[ ! -e $manifest ]] || mapfile -d '' earlier <"$manifest"
  for name; do present[.$name]=1; done
  for name in "${earlier[@]}"; do [[ -z $name || ${present[.$name]} ]] || gone+=("$name"); done
  for name in "${gone[@]}"; do
    if [[ -z $delete ]]; then
      kept+=("$name")
    elif [[ -L $name || -f $name ]]; then
      rm -f -- "$name" || exit
      [[ $name != */* ]] || rmdir -p -- "${name%/*}" 2>/dev/null
    fi
  done
  printf '%s\0' "$@" "${kept[@]}" 2>/dev/null >"$manifest.next" || rm -f "$manifest.next"
)
