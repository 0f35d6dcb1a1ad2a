"""Small scripts and readers that many tests use."""

import json
import subprocess
from typing import Any

from .pod import Pod
from .process import Process

COUNT = "echo x >>~/starts"
AWAIT_GO = "until [ -e ~/go ]; do sleep 0.05; done"


def starts(pod: Pod) -> list[int]:
    """How often COUNT ran on each worker."""
    files = [worker.home / "starts" for worker in pod.workers]
    return [len(file.read_text().split()) if file.exists() else 0 for file in files]


def go(pod: Pod) -> None:
    """Ends AWAIT_GO."""
    for worker in pod.workers:
        worker.write("go", "")


def start_until_ready(pod: Pod, *args: str, **options: Any) -> Process:
    """Starts tpu-config, and returns once every worker has printed "ready"."""
    run = pod.start(*args, **options)
    for _ in pod.workers:
        run.stdout.read_until("ready")
    return run


def lines(result: subprocess.CompletedProcess) -> list[str]:
    """stdout, in an order that does not depend on which worker was first."""
    return sorted(result.stdout.splitlines())


def events(result: subprocess.CompletedProcess, kind: str) -> list[dict[str, Any]]:
    """Those of one kind from --output json."""
    return [event for event in map(json.loads, result.stdout.splitlines()) if event["event"] == kind]


def outcomes(result: subprocess.CompletedProcess) -> list[dict[str, Any]]:
    """The result events of --output json, in rank order."""
    return sorted(events(result, "result"), key=lambda e: (e["slice"], e["worker"]))


def statuses(result: subprocess.CompletedProcess) -> list[str]:
    return [event["status"] for event in outcomes(result)]
