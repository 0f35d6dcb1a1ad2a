"""Preemptions: how soon one is reported, how soon a kept job runs again, and what its keeper costs meanwhile."""

import contextlib
import itertools
import os
import re
import subprocess
import time
from argparse import Namespace
from pathlib import Path

import cloud
import tools
from measure import TIME_HEADINGS, Contender, Failure, expect_count, print_table, race, run, wait_for

NEEDS_GCLOUD = True
POD_OPTIONS = ["--absent"]

_WORKERS = 4
_TYPE = "v4-32"
_GONE = 4
_KEPT = ["--create", "--spot", "--tpu_type", _TYPE, "--restarts", "1"]
_ZONE = ["--zone", tools.ZONE]
_DESCRIBE = [*tools.GCLOUD, "describe", tools.TPU, *_ZONE]
_CREATE = [*tools.GCLOUD, "create", tools.TPU, *_ZONE, "--accelerator-type", _TYPE, "--spot"]
_CREATE += ["--version", "tpu-ubuntu2204-base"]
_serials = itertools.count()


def pods(options: Namespace) -> list[int]:
    return [_WORKERS] * 3


class _Job:
    """A silent job in the foreground. Each attempt leaves a file a worker in the bucket."""

    def __init__(self, *flags: str) -> None:
        self._flags = flags

    def launch(self) -> None:
        self._name = f"job-{next(_serials)}"
        script = f"touch /run/bucket/{self._name}.${{TPU_CONFIG_ATTEMPT:-1}}.$TPU_CONFIG_RANK; exec sleep 1d"
        argv = [*tools.tpu_config(script), "--name", self._name, *self._flags]
        with open(self._name, "w") as log:
            self.client = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.await_attempt(1)

    def await_attempt(self, attempt: int) -> None:
        def is_running() -> bool:
            if self.client.poll() is not None:
                raise self._failure()
            return len(list(Path(os.environ["POD"], "bucket").glob(f"{self._name}.{attempt}.*"))) == _WORKERS

        wait_for(f"attempt {attempt} on every worker", is_running)

    def await_exit(self, status: int) -> None:
        wait_for("the client's exit", lambda: self.client.poll() is not None)
        if self.client.returncode != status:
            raise self._failure()

    def recover(self) -> None:
        cloud.preempt()
        self.await_attempt(2)

    def stop(self) -> None:
        run(["tpu-config", "stop", self._name, *tools.TARGET])
        self.await_exit(130)

    def _failure(self) -> Failure:
        return Failure(f"exit {self.client.returncode} from tpu-config\n{Path(self._name).read_text()[-2000:]}")


def _measure_report(options: Namespace) -> None:
    job = _Job()

    def launch_on_new_tpu() -> None:
        cloud.call("recreate")
        job.launch()

    def report() -> None:
        cloud.preempt()
        job.await_exit(_GONE)

    ours = Contender("tpu-config, until exit 4", report, prepare=launch_on_new_tpu)
    floor = Contender("floor: one gcloud describe", lambda: expect_count("gcloud", run(_DESCRIBE), "PREEMPTED", 1))
    _compare(f"reporting a preemption of {_WORKERS} workers", ours, floor, options.rounds)


def _recover_by_hand() -> None:
    cloud.preempt()
    expect_count("gcloud", run(_DESCRIBE), "PREEMPTED", 1)
    run([*tools.GCLOUD, "delete", tools.TPU, *_ZONE, "--quiet"])
    run(_CREATE)
    expect_count("gcloud", run(tools.gcloud("echo reached-$((40 + 2))")), "reached-42", _WORKERS)


def _measure_recovery(options: Namespace) -> None:
    # A new job each round, since one job's back-off doubles.
    job = _Job(*_KEPT)
    ours = Contender("tpu-config --restarts", job.recover, prepare=job.launch, prove=job.stop)
    floor = Contender("gcloud describe, delete, create, ssh", _recover_by_hand)
    _compare(f"from a preemption to running again on {_WORKERS} new workers", ours, floor, options.rounds)


def _compare(title: str, ours: Contender, floor: Contender, rounds: int) -> None:
    race([ours, floor], rounds)
    print_table(title, TIME_HEADINGS, [ours.cells, floor.cells])
    print(f"  tpu-config takes {ours.median / floor.median:.2f} times as long")


def _client_usage() -> dict[int, tuple[float, int]]:
    """By pid, CPU seconds with those of ended children, and resident KiB. The client has no other tenants."""
    usage = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            ticks = sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:15]))
            resident = re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())
            usage[int(process.name)] = (ticks / os.sysconf("SC_CLK_TCK"), int(resident[1]) if resident else 0)
    return {pid: figures for pid, figures in usage.items() if pid not in (1, os.getpid())}


def _measure_idle(options: Namespace) -> None:
    job = _Job(*_KEPT)
    job.launch()
    time.sleep(3)  # The launch's own work is not idleness.
    start, before = time.perf_counter(), _client_usage()
    time.sleep(options.idle_seconds)
    seconds, after = time.perf_counter() - start, _client_usage()
    job.recover()  # A keeper that had stopped watching would be cheap too.
    job.stop()

    rows = []
    for name, pids in (("the keeper", [job.client.pid]), (f"with its {len(after) - 1} other processes", after)):
        cpu = sum(after[pid][0] - before.get(pid, (0, 0))[0] for pid in pids)
        rows.append([name, f"{sum(after[pid][1] for pid in pids) / 1024:.1f}", f"{100 * cpu / seconds:.2f}"])
    print_table(f"an idle keeper, {_WORKERS} workers, {seconds:.0f} s", ["", "resident MiB", "% of a core"], rows)


def measure(options: Namespace, pod: int) -> None:
    (_measure_report, _measure_recovery, _measure_idle)[pod](options)
