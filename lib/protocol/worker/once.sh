# shellcheck shell=bash disable=SC2154
# --once: skipping steps that have succeeded on this worker.
#
# A success leaves a stamp, a file named by a hash of the work. Runs of the same steps with other files or
# parameters are a family. The family's file holds the content that it last ran with, and a generation.
# Other content begins a new generation, and a stamp counts only if it holds the present one.
#
# Needs: run, family and content; with --once also once and once_identity; bases and make_room from record.sh.
#   old_script and old_content are what earlier releases hashed in place of once_identity and content.
# Gives: is_done_already and join_family. They set once_stamp and generation, for a success to write.

once_folder=${bases[0]}/once
family_folder=${bases[0]}/families

make_salt() {
  local file=$once_folder/salt
  [[ -s $file ]] && return
  # A power cut can leave it empty, and then no stamp would ever be made.
  [[ -e $file && ! -s $file ]] && rm -f "$file"
  # Of two runs that make it together, ln lets only the first succeed.
  od -An -N16 -tx1 /dev/urandom >"$file.$$" && ln "$file.$$" "$file"
  rm -f "$file.$$"
}

# Sets the variable $1 to the path of the stamp for the steps $2.
# The hash covers the values of variables, so it is salted, and they reach sha256sum through a pipe.
locate_stamp() {
  local salt hash
  make_room "${bases[0]}" once || return
  make_salt
  read -r salt <"$once_folder/salt" || return
  hash=$(printf '%s\0' "$salt" "$2" "$once" | sha256sum) || return
  printf -v "$1" %s "$once_folder/${hash%% *}"
} 2>/dev/null

# Sets generation. Fails if the family last ran with other content.
read_family() {
  local last_content
  generation=
  [[ $family && -e $family_folder/$family ]] || return 0
  read -r last_content generation <"$family_folder/$family" || return
  [[ $last_content == "$content" || $last_content == "$old_content" ]]
}

# Called before the steps run, since even half of them can undo an earlier success.
join_family() {
  [[ $family && -d $once_folder ]] || return
  make_room "${bases[0]}" families || return
  read_family || generation=$run
  echo "$content $generation" >"$family_folder/$family"
} 2>/dev/null

# Whether the stamp $1 is there, and of the present generation.
stamp_holds() {
  local stamped
  [[ -e $1 ]] || return
  read -r stamped <"$1"
  [[ $stamped == "$generation" ]]
}

# Succeeds if an earlier release left a stamp that holds, and writes today's beside it.
convert_old_stamp() {
  local old_stamp
  [[ $old_script ]] || return
  locate_stamp old_stamp "$old_script" || return
  stamp_holds "$old_stamp" || return
  printf %s "$generation" >"$once_stamp" && join_family
  # On a full disk the old stamp still counts.
  return 0
} 2>/dev/null

is_done_already() {
  [[ $once ]] || return
  locate_stamp once_stamp "$once_identity" || return
  read_family || return
  if [[ -e $once_stamp ]]; then
    stamp_holds "$once_stamp"
  else
    convert_old_stamp
  fi
}
