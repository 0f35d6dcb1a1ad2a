# shellcheck shell=bash disable=SC2154
# Keeping the code of a start request, so that the next can be short and come with the session itself.
# Such a request may also carry its "go". A client that hears nothing of it must tell "never arrived" from
# "ran, and deleted its record", so both the go and the client's retry sign a book beside the code.
# Each signs and then looks for the other, so at least one sees the other.
# Given: run, rank; book, the name of the kept code; p, the whole request, from the bootstrap.

# Keeps $3 characters of the request, from $2 on, under the name $1. The book shows that all were written.
keep_driver() {
  local folder=${bases[0]}/drivers kept
  make_room "${bases[0]}" drivers && printf %s "${p:$2:$3}" >"$folder/$1" && : >"$folder/$1.book"
  # Names sort by age.
  kept=("$folder"/*)
  ((${#kept[@]} <= 32)) || rm -f -- "${kept[@]:0:16}"
} 2>/dev/null

# Opens it as descriptor 9, so that one that has been removed is never made again.
open_book() { is_ours "${bases[0]}" && exec 9<"${bases[0]}/drivers/$book.book"; }

# Fails if the book has the word for this run.
book_lacks() {
  local signed
  read -r -d '' signed </dev/fd/9
  [[ $signed != *"$run.$rank $1;"* ]]
}

sign_book() { echo "$run.$rank $1;" >>/dev/fd/9; }

# A full book makes the client keep the code anew, with an empty one.
book_admits() { { open_book && is_short /dev/fd/9 && book_lacks void; } 2>/dev/null; }

# Fails if the go could not be signed, and must be waited for.
sign_early_go() {
  sign_book go 2>/dev/null || return
  book_lacks void || exit
}

# Succeeds if no early go has arrived, and none will count from now on.
void_early_go() { { open_book && sign_book void && book_lacks go; } 2>/dev/null; }
