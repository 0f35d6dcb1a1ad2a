"""Drives tpu-config and the stand-in pod from a test. conftest.py offers these as fixtures.

    from harness import wait_until

    def test_survives_a_dropped_connection(pod):
        run = pod.start(*pod.hosts, "--command", "echo started; until [ -e ~/go ]; do sleep 0.05; done")
        run.stdout.read_until("[0] started")
        pod.workers[0].drop_connections()
        for worker in pod.workers:
            worker.write("go", "")
        assert run.finish().returncode == 0
"""

from standin.names import is_master

from .cli import BINARY, CHECKOUT, Cli
from .pod import Pod
from .process import Process
from .waiting import wait_until
from .worker import NeedsRoot, Worker

__all__ = ["BINARY", "CHECKOUT", "Cli", "NeedsRoot", "Pod", "Process", "Worker", "is_master", "wait_until"]
