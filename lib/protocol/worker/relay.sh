# shellcheck shell=bash disable=SC2154
# Passing an upload on from one worker, the hub, to the others, so that it crosses the user's link once.
# The hub runs an sshd of its own as the user. It admits one new key, for nothing but reading the uploads' folders.
# That key is also its host key, is held by agents and not by files, and ends with the reservation or in an hour.
# Given: what survey.sh names; for pull_uploads, address, port, user and key.

# Sets $scratch to a private folder in memory, with an agent in it. Both end with this shell.
start_agent() {
  scratch=$(mktemp -d /dev/shm/tpu-config-relay.XXXXXX) || exit
  trap 'kill "$SSH_AGENT_PID"; rm -rf "$scratch"' EXIT
  SSH_AGENT_PID=
  eval "$(ssh-agent -s -t 3600 -a "$scratch/agent")" >/dev/null
}

configure_hub() {
  local upload names
  printf '%s\n' "ListenAddress [$address]:$port" "HostKey $scratch/key.pub" "HostKeyAgent $scratch/agent" \
    "AuthorizedKeysFile $scratch/key.pub" "PidFile $scratch/pid" 'AuthenticationMethods publickey' 'StrictModes no' \
    'DisableForwarding yes' 'PermitTTY no' 'PermitUserRC no' 'MaxStartups 1000' \
    "ForceCommand $(command -v rsync) --server --daemon --config=$scratch/rsync ." >"$scratch/sshd"
  printf '%s\n' 'use chroot = no' 'read only = yes' 'munge symlinks = no' 'reverse lookup = no' 'log file = /dev/null'
  ((UID)) || printf '%s\n' 'uid = 0' 'gid = 0'
  for upload in $uploads; do
    # Through a link, since the file has no way to quote a path.
    open_upload "$upload" && ln -s "$PWD" "$scratch/$upload" && printf '%s\n' "[$upload]" "path = $scratch/$upload"
  done
}

has_settled() { [[ -s $scratch/pid || ! -d /proc/$sshd ]]; }

run_hub() {
  local address port=$((20000 + RANDOM % 12000)) key sshd
  read -r _ _ address _ <<<"$SSH_CONNECTION"
  start_agent
  ssh-keygen -q -t ed25519 -N '' -C '' -f "$scratch/key" && ssh-add -q "$scratch/key" || exit
  key=$(<"$scratch/key")
  rm "$scratch/key" && configure_hub >"$scratch/rsync" && cd / || exit
  /usr/sbin/sshd -D -f "$scratch/sshd" >/dev/null &
  sshd=$!
  await has_settled && [[ -s $scratch/pid ]] && echo "hub $address $port $(id -un) $(hex "$key")"
  exec >/dev/null
  # The session has descriptor 6 open for as long as it holds its reservation.
  while [[ -e /proc/$$/fd/6 && -d /proc/$sshd ]]; do sleep 0.1; done
  # shellcheck disable=SC2046
  kill $(cat "/proc/$sshd/task/$sshd/children") "$sshd"
}

# Prints how to reach the hub, or nothing.
serve_uploads() { run_hub 2>/dev/null 7>&- 9<&- & }

pull_or_exit() {
  local upload names differing i
  start_agent
  printf '%s\n' "$key" | ssh-add -q - || exit
  echo "hub $(ssh-add -L)" >"$scratch/known_hosts"
  printf '%s\n' "HostName $address" "Port $port" "User $user" 'HostKeyAlias hub' 'CheckHostIP no' 'BatchMode yes' \
    "UserKnownHostsFile $scratch/known_hosts" 'StrictHostKeyChecking yes' "IdentityFile $scratch/none" \
    'ConnectTimeout 5' 'ServerAliveInterval 2' 'ServerAliveCountMax 3' >"$scratch/ssh"
  for upload in $uploads; do
    # If the home is shared, the files are there already.
    compare_upload "$upload"
    ((${#differing[@]})) || continue
    for i in "${differing[@]}"; do printf '/%s\0' "${names[${i%\~}]}"; done |
      rsync -e "ssh -F $scratch/ssh" --links --times --perms --ignore-times --from0 --files-from=- "hub::$upload/" . || exit
  done
}

pull_uploads() {
  local complaint
  complaint=$(pull_or_exit 2>&1) || echo "unpulled ${complaint%%$'\n'*}"
}
