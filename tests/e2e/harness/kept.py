"""What the tests of kept jobs share."""

import contextlib
import os
from pathlib import Path
from typing import Any

from .cli import Argument
from .pod import Pod
from .process import Process
from .scripts import AWAIT_GO, events

JOB = f"echo attempt $TPU_CONFIG_ATTEMPT; {AWAIT_GO}"
KEPT = ["--name", "train", "--settle", "1s", "--grace", "1s"]
MADE = ["--create", "--spot", "--tpu_type", "v4-8"]
OURS = {"made-by": "tpu-config"}


def start(pod: Pod, *flags: Argument, command: str = JOB, **options: Any) -> Process:
    """Launches the kept job `train`, and returns once it runs."""
    run = pod.start(*KEPT, *flags, "--command", command, **options)
    run.stdout.read_until("attempt ", timeout=300)
    return run


def kill(run: Process) -> None:
    run.kill()
    run.wait()


def elsewhere(pod: Pod) -> dict[str, Path]:
    """The environment of a computer that has another history."""
    return {"XDG_STATE_HOME": pod.cwd / "other computer"}


def job_folders(pod: Pod) -> list[Path]:
    return sorted(path.parent for path in pod.client_home.glob(".local/state/tpu-config/jobs/*/*/format"))


def job_status(pod: Pod, *flags: str) -> dict[str, Any]:
    """The `job` event of status train."""
    return next(iter(events(pod.run("status", "train", *flags, "--output", "json"), "job")), {})


def keeper_pids(pod: Pod) -> list[int]:
    """The tpu-config processes of this pod's client."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
            if os.readlink(f"/proc/{pid}/exe").endswith("/tpu-config") and f"HOME={pod.client_home}".encode() in variables:
                found.append(int(pid))
    return found
