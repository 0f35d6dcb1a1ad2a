# shellcheck shell=bash
# start.sh SCRIPT [ARGUMENT]...: runs a script in the image with what it would find on a worker.

export HOME=/root PYTHONUNBUFFERED=1
export PATH=$HOME/.local/bin:$PATH:/opt/tpu-config/bin
export TPU_CONFIG_SIZE=${TPU_CONFIG_SIZE:-1} TPU_CONFIG_SLICE=0
# A job has this from its spec, if it is known. The build has no spec, and so no TPU_CONFIG_RUN.
[[ ${TPU_CONFIG_RUN-} ]] || export TPU_CONFIG_ATTEMPT=1
# Among several hosts only the service knows which this is, and no rank is better than a wrong one.
tpu_rank=${TPU_WORKER_ID-}
((TPU_CONFIG_SIZE > 1)) || tpu_rank=0
[[ -z $tpu_rank ]] || export TPU_CONFIG_RANK=$tpu_rank TPU_CONFIG_WORKER=$tpu_rank

# A container's TERM goes to its first process alone, and the end of that process kills all others.
# So pass it on to the steps' process group, and give them time to save their work.
set -m
bash --norc "$@" </dev/null &
tpu_group=$!
set +m
trap 'kill -TERM -- "-$tpu_group"; while kill -0 -- "-$tpu_group" 2>/dev/null; do sleep 0.1; done; exit 143' TERM INT
wait "$tpu_group"
tpu_status=$?

# Vertex AI takes SIGABRT and SIGSEGV for faults of its own, and would run the whole job three more times.
if ((tpu_status == 134 || tpu_status == 139)); then
  echo "tpu-config: the steps ended with status $tpu_status" >&2
  exit 1
fi
exit "$tpu_status"
