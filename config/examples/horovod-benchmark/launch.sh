#!/bin/bash
# launch.sh COMMAND...: run COMMAND once a GPU, on every host. Start it on one host, with --peer_ssh.
set -eu

# The host file gives each host one slot, hence --oversubscribe. PATH carries the venv.
exec mpirun --hostfile "$TPU_CONFIG_HOSTFILE" --map-by "ppr:${GPUS_PER_HOST:-1}:node" \
  --oversubscribe --bind-to none -x PATH "$@"
