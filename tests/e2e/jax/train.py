"""A small data-parallel fit on the workers' CPUs. Its arguments stage what goes wrong on rank 1."""

import os
import sys
import time

import jax
import numpy as np
from jax.experimental import multihost_utils

RANK = int(os.environ["TPU_CONFIG_RANK"])
FAULT = sys.argv[1] if RANK == 1 else ""

# On a TPU, initialize() needs no arguments.
jax.config.update("jax_cpu_collectives_implementation", "gloo")
jax.distributed.initialize("127.0.0.1:8476", int(os.environ["TPU_CONFIG_SIZE"]), RANK, cluster_detection_method="deactivate")


def load_batch(step: int) -> np.ndarray:
    if step == 3 and FAULT == "raise":
        raise ValueError("shard 1 is corrupt")
    if step == 3 and FAULT == "hang":
        time.sleep(600)  # The line that stacks must name.
    if step == 3 and FAULT == "break":
        breakpoint()
    return np.random.default_rng([RANK, step]).normal(size=(8, 4)).astype(np.float32)


gradient = jax.jit(jax.grad(lambda weights, batch: ((batch @ weights - batch.sum(1)) ** 2).mean()))
weights = np.zeros(4, np.float32)
for step in range(6):
    weights = weights - 0.05 * multihost_utils.process_allgather(gradient(weights, load_batch(step))).mean(0)
    print("step", step)
print("weights", weights.tobytes().hex())
