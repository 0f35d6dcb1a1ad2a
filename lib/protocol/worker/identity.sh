# shellcheck shell=bash
# Prints "key value" for what Compute Engine's metadata server tells a VM of itself: a line for each line of a value.
# Given: nothing.

print_identity() {
  local key value line
  for key in id attributes/{agent-worker-number,accelerator-type,tpu-env}; do
    # GCE_METADATA_HOST is the variable that Google's own libraries obey.
    if ! value=$(curl --fail --silent --noproxy '*' --max-time 5 --retry 2 --header 'Metadata-Flavor: Google' \
      "http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1/instance/$key"); then
      [[ $key == id ]] && break
      continue
    fi
    while IFS= read -r line; do echo "${key#*/} $line"; done <<<"$value"
  done
  return 0
} 2>/dev/null
