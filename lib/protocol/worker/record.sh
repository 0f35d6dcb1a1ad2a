# shellcheck shell=bash disable=SC2034,SC2154
# What every request shares: where records are, how to read them, and how to reply.
# docs/protocol.md describes the requests and the record. A run may use only bash, coreutils, grep and setsid.
# Given: token, and for a request about one run, run and rank.

# A start-up file may have exported any of these.
set +Cafk +o pipefail +o posix
shopt -u nullglob failglob nocasematch dotglob
unset TMOUT CDPATH GLOBIGNORE

# Not the home, which pods often share over NFS. The second serves when the disk is full.
bases=("/var/tmp/tpu-config-$UID" "/dev/shm/tpu-config-$UID")
declare -A record

# A client that has gone away must not end us.
trap : PIPE

# Sets $now to Unix milliseconds.
read_clock() { now=$((${EPOCHREALTIME//[.,]/} / 1000)); }

# Gives another process ten seconds to make the given test pass.
await() {
  local _
  for _ in {1..500}; do "$@" && return; sleep 0.02; done
  return 1
}

is_ours() { [[ -d $1 && -O $1 && ! -L $1 ]]; }

# Makes folder $2 in base $1, unless someone else has put something in the base's place.
make_room() {
  [[ -e $1 ]] || mkdir -m 700 "$1" "$1/$2"
  is_ours "$1" && { [[ -d $1/$2 ]] || mkdir "$1/$2" || [[ -d $1/$2 ]]; }
} 2>/dev/null

# Sets $dir. The record may have another rank, as a later client may number the machines otherwise.
find_record() {
  local base state
  for base in "${bases[@]}"; do
    is_ours "$base" || continue
    for state in "$base"/{quick,kept}/"$run"{."$rank",.*}/state; do
      [[ -s $state ]] && dir=${state%/state} && rank=${dir##*.} && return
    done
  done
  return 1
}

open_record() {
  find_record || decline vanished "it has no record of the run"
  exec 7>>"$dir/state"
}

# A run's state is a journal of "key value" lines. It is open as descriptor 7, which still works
# after a script has emptied /var/tmp, and it is small, so appending works on a full disk.
note() { printf '%s\n' "$*" >&7; } 2>/dev/null

load() {
  local key value
  record=()
  while read -r key value; do record[.$key]=$value; done <"${1:-/dev/fd/7}"
} 2>/dev/null

# Loads a journal. Whoever answers for a run has it open as descriptor 6, which no reused pid can fake:
# first the session that waits to start it, then the supervisor. The second look covers the change.
is_held() {
  local state=${1:-/dev/fd/7} _
  for _ in 1 2; do
    load "$state"
    [[ /proc/${record[.supervisor]:-${record[.waiter]}}/fd/6 -ef $state ]] && return
  done
  return 1
}

is_live() { is_held "$@" && [[ -z ${record[.end]} ]]; }

# The right to start a run, or to say that it never will. The first "taker" in the journal wins:
# appending is atomic, and needs no room on the disk.
take_run() {
  local key value me=$BASHPID.$EPOCHREALTIME
  note taker "$me"
  while read -r key value; do [[ $key != taker ]] || break; done </dev/fd/7
  [[ $value == "$me" ]]
}

# Whether the taker has done either.
is_decided() { load && [[ ${record[.supervisor]}${record[.end]} ]]; }

# The client goes by frames, not by ssh's status. Each is one write, so nothing splits it.
reply() { printf '\036%s%s\037' "$token" "$1" 2>/dev/null; }

# A frame with text of any length before it.
reply_with() { reply data && printf %s "$2" && reply "$1"; } 2>/dev/null

# A frame on both streams.
say() {
  local failed=0
  reply "$1" || failed=1
  printf '\036%s%s\037' "$token" "${2-$1}" >&2 && ((!failed))
}

# Says how the loaded run ended. tee's complaint in the journal means that a log is incomplete.
say_end() {
  local step=${record[.at]:0:200} how=${record[.end]:-lost 0 0}
  local flags=-${record[.tee:]:+c}${record[.survivors]:+s}${record[.killed]:+k}${record[.signalled]:+t}
  [[ ${record[.script]} ]] || flags+=n
  [[ ${record[.end]}${record[.taker]}${record[.supervisor]} ]] || how='lapsed 0 0'
  local when=${record[.ended]}
  [[ $how != matched* ]] || when=${record[.matched]%% *} step=${record[.matched]#* }
  say "end $how $flags@$when ${step//[$'\036\037']/}"
}

# Ends a session in which nothing ran: how, and why.
decline() {
  say "begin 0"
  say "end $1 0 0 -n $2"
  exit
}

# Runs a short errand that leaves no record, and can safely be run again.
answer() {
  say "begin 0"
  (cd && "$@") </dev/null
  say "end exit $? 0 -"
}

fail() {
  echo "$*" >&2
  exit 1
}

((BASH_VERSINFO[0] >= 5)) || decline refused "it has bash $BASH_VERSION; install bash 5 or later"

is_short() { ! read -r -d '' -n 16384 _ <"$1"; }
