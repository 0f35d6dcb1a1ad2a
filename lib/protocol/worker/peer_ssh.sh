# shellcheck shell=bash disable=SC2154
# Lets the workers of one pod log in to each other. Each makes its own key, which never leaves it.
# Files are replaced in one step and with the same content everywhere, as the home may be shared.
# Given: pod; for trust_peers also known_hosts, config and hosts.

folder=~/.ssh/tpu-config/$pod
draft=$folder/draft.$rank.$$

# Prints "key ..." for this worker's public key and "host ..." for each of its host keys.
introduce() {
  local address port _ type key
  umask 077
  mkdir -p "$folder" || exit
  if [[ ! -e $folder/key ]]; then
    ssh-keygen -q -t ed25519 -N '' -C '' -f "$draft" || exit
    ln "$draft" "$folder/key" 2>/dev/null
    rm -f "$draft" "$draft.pub"
  fi
  read -r type key _ < <(ssh-keygen -y -f "$folder/key") || exit
  echo "key $type $key"
  # Asking our own sshd crosses no network, and gives the keys that it really serves.
  read -r _ _ address port <<<"$SSH_CONNECTION"
  echo "port $port"
  echo "user $(id -un)"
  ssh-keyscan -p "$port" "$address" 2>/dev/null | while read -r _ type key; do echo "host $type $key"; done
}

put() { printf %s "$2" >"$draft" && mv "$draft" "$1"; }

# Sets a file of the user's to the given text, through a link if it is one.
rewrite() {
  local path
  path=$(readlink -f "$1") && put "$path" "$2"
}

# Its arguments are the public keys of the whole pod.
trust_peers() {
  local tag=" tpu-config-$pod" include="Include ~/.ssh/tpu-config/$pod/config" line keys='' own=''
  umask 077
  put "$folder/known_hosts" "$known_hosts" && put "$folder/config" "$config" && put "$folder/hosts" "$hosts" || exit
  if [[ -e ~/.ssh/authorized_keys ]]; then
    while IFS= read -r line || [[ $line ]]; do
      [[ $line == *"$tag" ]] || keys+=$line$'\n'
    done <~/.ssh/authorized_keys || exit
  fi
  for line; do keys+=$line$tag$'\n'; done
  rewrite ~/.ssh/authorized_keys "$keys" || exit
  [[ ! -e ~/.ssh/config ]] || own=$(<~/.ssh/config) || exit
  # First, since an Include further down would belong to the Host block above it.
  [[ $own == *"$include"* ]] || rewrite ~/.ssh/config "$include"$'\n'"$own"$'\n'
}
