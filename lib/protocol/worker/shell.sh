# shellcheck shell=bash disable=SC2154
# What shell does before it logs in. The terminal has that session's stdin, so its settings wait in a named
# pipe, where the variables' values touch no argv and no disk.
# Needs: record.sh; the field setup.
# Gives: offer_setup, which prints the pipe's path.

offer_setup() {
  local base pipe
  for base in "${bases[@]}"; do
    pipe=$base/shells/$token
    make_room "$base" shells || continue
    mkfifo -m 600 "$pipe" || continue
    {
      printf %s "$setup" | timeout 30 dd of="$pipe"
      rm -f "$pipe"
    } >/dev/null 2>&1 &
    echo "$pipe"
    return
  done
  fail "it has no room in ${bases[0]} or ${bases[1]}"
}
