"""Faults in the way that workers pass an upload on."""

import shutil

from .pod import Pod
from .worker import Worker

# The brackets keep pkill from finding its own command line.
KILL_RELAY = "pkill -KILL -f '[/]dev/shm/tpu-config-relay.*/(sshd|rsync)'"


def wrap(worker: Worker, program: str, script: str) -> None:
    """Runs sh code before `program` in the worker's ssh sessions."""
    worker.write(f"wrappers/{program}", f'#!/bin/sh\n{script}\nexec {shutil.which(program)} "$@"\n', 0o755)
    worker.write(".bashrc", "PATH=~/wrappers:$PATH\n")


def isolate(worker: Worker, on: bool = True) -> None:
    """Its ssh is refused by its peers."""
    wrap(worker, "ssh", 'set -- -p 1 "$@"' * on)


def slow_down_pulls(worker: Worker) -> None:
    wrap(worker, "rsync", 'case "$*" in *hub::*) set -- --bwlimit=200 "$@";; esac')


def find_hub(pod: Pod) -> Worker | None:
    """The worker from which another is copying."""
    return next((w for w in pod.workers if any("--daemon --config=" in line for line in w.processes())), None)
