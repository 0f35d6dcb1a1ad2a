#!/bin/bash
# A small setup script, as `./dev demo` runs it on each worker. It is safe to run twice.
set -euo pipefail

project=$HOME/demo

echo "setting up $(hostname), rank $TPU_CONFIG_RANK of $TPU_CONFIG_SIZE"
for folder in checkpoints data logs; do
  mkdir -p "$project/$folder"
done

cat >"$project/job.env" <<END
DATA_SHARD=$TPU_CONFIG_RANK
CHECKPOINT_DIR=$project/checkpoints
END

if ((TPU_CONFIG_RANK == 0)); then
  echo "this worker will write the checkpoints"
fi
echo "$(python3 --version) is ready; wrote $project/job.env"
