#!/bin/bash
# Stands in for sudo in an image that has none, so that steps written for a worker run unchanged.
# They are root already.

while [[ ${1-} == -* ]]; do
  [[ $1 != -- ]] || { shift; break; }
  if [[ ! $1 =~ ^(-[nEH]+|--non-interactive|--preserve-env(=.*)?|--set-home)$ ]]; then
    echo "sudo: $1 needs the real sudo; add --recipe apt packages=sudo to the setup" >&2
    exit 1
  fi
  shift
done
exec env -- "$@"
