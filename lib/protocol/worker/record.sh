# shellcheck shell=bash disable=SC2034,SC2154
# What all of the workers' scripts share: where records are, how to read them, and the frames.
# The client joins these files into one program and sets the variables that they leave unassigned.
# docs/worker.md describes the record. Only bash, coreutils and setsid may be used to run a script.

# Not the home, which pods often share over NFS. The second serves when the disk is full.
bases=("/var/tmp/tpu-config-$UID" "/dev/shm/tpu-config-$UID")
declare -A record

# A client that has gone away must not end us.
trap : PIPE

is_ours() { [[ -d $1 && -O $1 && ! -L $1 ]]; }

# Makes folder $2 in base $1, unless someone else has put something in the base's place.
make_room() {
  [[ -e $1 ]] || mkdir -m 700 "$1" "$1/$2"
  is_ours "$1" && { [[ -d $1/$2 ]] || mkdir "$1/$2" || [[ -d $1/$2 ]]; }
} 2>/dev/null

# A run's state is a journal of "key value" lines. It is open as descriptor 7, which still works
# after a script has emptied /var/tmp, and it is small, so appending works on a full disk.
note() { printf '%s\n' "$*" >&7; } 2>/dev/null

load() {
  local key value
  record=()
  while read -r key value; do record[.$key]=$value; done <"${1:-/dev/fd/7}"
} 2>/dev/null

# Whoever answers for a run holds its state as descriptor 6, which no reused pid can fake.
# The second look covers the moment when the driver hands over to the supervisor.
is_supervised() {
  local state=${1:-/dev/fd/7} _
  for _ in 1 2; do
    load "$state"
    [[ /proc/${record[.supervisor]}/fd/6 -ef $state ]] && return
  done
  return 1
}

is_live() { is_supervised "$@" && [[ -z ${record[.end]} ]]; }

# The client goes by these frames, not by ssh's status. Each is one write, so nothing splits it.
say() {
  local failed=0
  printf '\036%s%s\037' "$token" "$1" 2>/dev/null || failed=1
  printf '\036%s%s\037' "$token" "${2-$1}" >&2 && ((!failed))
}

# Says how the loaded run ended. tee's complaint in the journal means that a log is incomplete.
say_end() {
  local step=${record[.at]:0:200}
  say "end ${record[.end]:-lost 0 0} -${record[.tee:]:+c}${record[.survivors]:+s} ${step//[$'\036\037']/}"
}

# Ends a session in which nothing ran: how, and why.
decline() {
  say "begin 0"
  say "end $1 0 0 - $2"
  exit
}

# Runs a short errand that leaves no record, and can safely be run again.
answer() {
  say "begin 0"
  (cd && "$@") </dev/null
  say "end exit $? 0 -"
}

((BASH_VERSINFO[0] >= 5)) || decline refused "it has bash $BASH_VERSION; install bash 5 or later"
