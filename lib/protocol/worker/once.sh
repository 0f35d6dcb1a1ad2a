# shellcheck shell=bash disable=SC2154
# --once. A success leaves a stamp. Runs of the same steps are a family, whose file names the content that
# they last ran with; when that changes, a new generation begins, and the stamps of the old no longer count.
# Given: script, family, content; with --once also once, and once_script if that differs from script.

once_folder=${bases[0]}/once

# The hash covers the environment's values, so it is salted and they reach sha256sum through a pipe.
find_once_stamp() {
  local salt hash
  make_room "${bases[0]}" once || return
  # A power cut can leave it empty, and then no stamp would ever be made.
  [[ ! -e $once_folder/salt || -s $once_folder/salt ]] || rm -f "$once_folder/salt"
  [[ -e $once_folder/salt ]] || {
    od -An -N16 -tx1 /dev/urandom >"$once_folder/salt.$$" && ln "$once_folder/salt.$$" "$once_folder/salt"
    rm -f "$once_folder/salt.$$"
  }
  read -r salt <"$once_folder/salt" &&
    hash=$(printf '%s\0' "$salt" "${once_script:-$script}" "$once" | sha256sum) || return
  once_stamp=$once_folder/${hash%% *}
} 2>/dev/null

# Sets $generation. Fails if the family last ran with other content.
read_family() {
  local last
  generation=
  [[ $family && -e ${bases[0]}/families/$family ]] || return 0
  read -r last generation <"${bases[0]}/families/$family" && [[ $last == "$content" ]]
}

is_done_already() {
  local stamped
  [[ $once ]] && find_once_stamp && read_family && [[ -e $once_stamp ]] || return
  read -r stamped <"$once_stamp"
  [[ $stamped == "$generation" ]]
}

# Before the steps run, since even half of them can undo an earlier success.
join_family() {
  [[ $family && -d $once_folder ]] && make_room "${bases[0]}" families || return
  read_family || generation=$run
  echo "$content $generation" >"${bases[0]}/families/$family"
} 2>/dev/null
