# shellcheck shell=bash disable=SC2154
# A second session that feeds a script's stdin. The client sends pieces, each after a line with its size,
# and a size of 0 at the end. Anything less ends the run before the script can see an end of input.
# Needs: record.sh, stop.sh; the fields run, rank and grace_ms.
# Gives: feed.

is_listening() {
  load && [[ ${record[.listening]} || ${record[.end]} ]]
}

# Opens the script's stdin as descriptor 9.
open_input() {
  await test -p "$dir/input" || return
  # Opened both ways it never blocks. Then for writing alone, so that we notice when the script has had enough.
  exec 8<>"$dir/input" || return
  await is_listening || return
  exec 9>"$dir/input" 8<&-
}

feed() {
  local size
  open_record
  open_input || exit
  reply listening
  while read -r size; do
    [[ $size ]] || continue
    if ((size == 0)) || ! head -c "$size" >&9; then
      reply fed
      exit
    fi
  done
  halt input_cut "$grace_ms"
} 2>/dev/null
