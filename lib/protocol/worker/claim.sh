# shellcheck shell=bash disable=SC2154
# Making a run's record, which several sessions of one client may try at once.
# Given: run, rank, pool, script, header.

find_claims() {
  local base
  claims=()
  for base in "${bases[@]}"; do
    is_ours "$base" && [[ -d $base/$pool/$run.$rank ]] && claims+=("$base/$pool/$run.$rank")
  done
  ((${#claims[@]}))
}

# Fails unless everything reached the disk: a script that is cut short could still exit 0.
# Every session puts the same bytes in the same places and truncates nothing, so a late one does no harm.
write_record() {
  : >>"$dir/state" && : >>"$dir/out" && : >>"$dir/err" && printf %s "$script" 1<>"$dir/script" &&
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
    if mkdir "$dir" 2>/dev/null; then made=$((made + 1)); elif [[ -d $dir ]]; then return 1; else continue; fi
    # A rival may have claimed in the other base, if the disk filled or emptied between us.
    find_claims
    ((${#claims[@]} == made)) || return
    write_record && return
    { : >"$dir/state"; } 2>/dev/null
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

make_record() { if find_claims || ! claim; then adopt_claim; fi; }
