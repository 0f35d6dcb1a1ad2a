# shellcheck shell=bash
# What Compute Engine's metadata server tells a VM of itself.
# Needs: curl.
# Gives: print_identity, which prints "key value" for each line of each value.

print_metadata() {
  # GCE_METADATA_HOST is the variable that Google's own libraries obey.
  curl --fail --silent --noproxy '*' --max-time 5 --retry 2 --header 'Metadata-Flavor: Google' \
    "http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1/instance/$1"
}

print_identity() {
  local key value line
  for key in id attributes/{agent-worker-number,accelerator-type,tpu-env}; do
    if value=$(print_metadata "$key"); then
      while IFS= read -r line; do
        echo "${key#*/} $line"
      done <<<"$value"
    elif [[ $key == id ]]; then
      # Every VM has one, so there is no server.
      break
    fi
  done
  return 0
} 2>/dev/null
