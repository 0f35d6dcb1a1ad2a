# shellcheck shell=bash disable=SC2154
# Making a run's record, which several sessions of one client may try at once.
# Needs: record.sh; the fields run, rank, pool, script and header.
# Gives: make_record, which sets dir.

# Sets $claims to the run's folders, of which each base may have one. Fails if there is none.
find_claims() {
  local base
  claims=()
  for base in "${bases[@]}"; do
    if is_ours "$base" && [[ -d $base/$pool/$run.$rank ]]; then
      claims+=("$base/$pool/$run.$rank")
    fi
  done
  ((${#claims[@]} > 0))
}

# Fails unless everything reached the disk: a script that is cut short could still exit 0.
# Every session puts the same bytes in the same places and truncates nothing, so a late one does no harm.
write_record() {
  : >>"$dir/state" || return
  : >>"$dir/out" || return
  : >>"$dir/err" || return
  printf %s "$script" 1<>"$dir/script" || return
  printf %s "$header" 1<>"$dir/state"
} 2>/dev/null

refuse_for_room() {
  decline refused "it has no room for the run's record in ${bases[0]} or ${bases[1]}; free some, or check their owner"
}

# Fails if another session has the claim.
claim() {
  local base made=0
  for base in "${bases[@]}"; do
    dir=$base/$pool/$run.$rank
    make_room "$base" "$pool" || continue
    if mkdir "$dir" 2>/dev/null; then
      made=$((made + 1))
    elif [[ -d $dir ]]; then
      return 1
    else
      continue
    fi
    # A rival may have claimed in the other base, if the disk filled or emptied between us.
    find_claims
    ((${#claims[@]} == made)) || return 1
    if write_record; then
      return 0
    fi
    # An empty journal is no record.
    : 2>/dev/null >"$dir/state"
  done
  refuse_for_room
}

# An earlier session's claim. A restart may have ended that session, or cost its files their bytes.
adopt_claim() {
  if ! await find_record; then
    find_claims || decline refused "the run's record was removed while it was being made"
    dir=${claims[-1]}
  fi
  write_record || refuse_for_room
}

make_record() {
  local claims
  if find_claims || ! claim; then
    adopt_claim
  fi
}
