# shellcheck shell=bash disable=SC2154
# Lets the workers of one pod log in to each other. Each makes its own key, which never leaves it.
# Files are replaced in one step and with the same content everywhere, as the home may be shared.
# Needs: the fields pod and rank; for trust_peers also known_hosts, config and hosts.
# Gives: introduce, trust_peers.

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
  ssh-keyscan -p "$port" "$address" 2>/dev/null | while read -r _ type key; do
    echo "host $type $key"
  done
}

# Sets file $1 to text $2, or exits.
replace_file() {
  printf %s "$2" >"$draft" || exit
  mv "$draft" "$1" || exit
}

# The same for a file of the user's, which may be a link.
replace_users_file() {
  local path
  path=$(readlink -f "$1") || exit
  replace_file "$path" "$2"
}

# Puts the given keys in the place of this pod's earlier ones.
authorize_keys() {
  local tag=" tpu-config-$pod" line text=''
  if [[ -e ~/.ssh/authorized_keys ]]; then
    while IFS= read -r line || [[ $line ]]; do
      if [[ $line != *"$tag" ]]; then
        text+=$line$'\n'
      fi
    done <~/.ssh/authorized_keys || exit
  fi
  for line in "$@"; do
    text+=$line$tag$'\n'
  done
  replace_users_file ~/.ssh/authorized_keys "$text"
}

include_config() {
  local include="Include ~/.ssh/tpu-config/$pod/config" text=''
  if [[ -e ~/.ssh/config ]]; then
    text=$(<~/.ssh/config) || exit
  fi
  # First, since an Include further down would belong to the Host block above it.
  if [[ $text != *"$include"* ]]; then
    replace_users_file ~/.ssh/config "$include"$'\n'"$text"$'\n'
  fi
}

# Its arguments are the public keys of the whole pod.
trust_peers() {
  umask 077
  replace_file "$folder/known_hosts" "${known_hosts?}"
  replace_file "$folder/config" "${config?}"
  replace_file "$folder/hosts" "${hosts?}"
  authorize_keys "$@"
  include_config
}
