"""Looking into a job: a long log must cost no more than a short one, and a search no more than grep."""

import json
import re
import shlex
import subprocess
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tools
from measure import TIME_HEADINGS, Contender, Failure, expect_count, print_table, race, run, wait_for

NEEDS_GCLOUD = False

_STATUS_WORKERS = 4
_SHORT_LOG_BYTES = 1024
_LINE = "step 000123 loss 2.71828 lr 0.0003 grad_norm 0.577 tokens 4096".ljust(63)
_PATTERN = "loss (nan|inf) at [0-9]+"
_MATCHES = 64
_RECORDS = "/var/tmp/tpu-config-$UID/kept"
_STOPPED = 130


def pods(options: Namespace) -> list[int]:
    return [1, 1, _STATUS_WORKERS]


def _ours(*words: str) -> list[str]:
    return ["tpu-config", *words, "--hosts", f"@{tools.hosts_file()}"]


def _on_workers(command: str) -> str:
    return run(*tools.floor(command))


def _filler(size: int) -> str:
    return f"head -c {size} < <(yes '{_LINE}')"


class _Job:
    """A detached job that has written its log and waits to be stopped."""

    def __init__(self, name: str, size: int, script: str = "") -> None:
        self.name, self.size, self._id = name, size, ""
        self._script = script or f"{_filler(size - 16)}; printf '\\nlast-1\\nlast-two\\n'"

    @property
    def log(self) -> str:
        return f"{_RECORDS}/{self._id}.*/out"

    def launch(self) -> None:
        if self._id:  # The workers keep their logs in memory.
            _on_workers(f"rm -r {_RECORDS}/{self._id}.*")
        script = f"{self._script}; echo $$ >~/{self.name}.pid; exec sleep 1d"
        self._id = run(_ours("--name", self.name, "--detach", "--command", script)).strip()
        _on_workers(f"until [ -s {self.name}.pid ]; do sleep 0.05; done; mv {self.name}.pid {self.name}.live")
        wait_for(f"a log of {self.size} bytes", self._is_written)

    def stop(self) -> None:
        run(_ours("stop", self.name))

    def prove_stopped(self) -> None:
        expect_count("stop", _on_workers(f"[ -e /proc/$(<{self.name}.live) ] || echo gone"), "gone", 1)

    def tail(self) -> None:
        printed = run(_ours("attach", self.name, "--tail", "2"), status=_STOPPED)
        if printed != "[0] last-1\n[0] last-two\n":
            raise Failure(f"attach --tail 2 printed {printed[-2000:]!r}")

    def _is_written(self) -> bool:
        return all(int(size) >= self.size for size in _on_workers(f"stat -c %s {self.log}").split())


def _worker_mebibytes(job: Callable[[], None]) -> float:
    source = Path(__file__).with_name("worker_memory.py").read_text()
    (argv,) = tools.floor(f"exec python3 -c {shlex.quote(source)}")
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as sampler:
        expect_count("the memory sampler", sampler.stdout.readline(), "ready", 1)
        job()
        peak, newcomers = map(int, sampler.communicate()[0].split())
    if not newcomers:
        raise Failure("the memory sampler saw no process start")
    return peak / 1024


def _measure_stop_and_tail(options: Namespace) -> None:
    jobs = {
        "1 KiB": _Job("short", _SHORT_LOG_BYTES),
        f"{options.log_mebibytes} MiB": _Job("long", options.log_mebibytes << 20),
    }
    stops = [Contender(f"stop, {size}", j.stop, prepare=j.launch, prove=j.prove_stopped) for size, j in jobs.items()]
    tails = [Contender(f"attach --tail 2, {size}", job.tail, quick=True) for size, job in jobs.items()]
    race([*stops, *tails], options.rounds)

    rows = []
    for short, long in (stops, tails):
        for contender in (short, long):
            # A run of its own, since the sampler takes a core.
            contender.prepare()
            peak = _worker_mebibytes(contender.job)
            rows.append([*contender.cells, f"{contender.median / short.median:.2f}", f"{peak:.1f}"])
    print_table("a long log against a short one", [*TIME_HEADINGS, "this / 1 KiB", "worker's peak MiB"], rows)


def _loopback_bytes() -> int:
    """All that has crossed the pod's own network, in both directions."""
    return int(re.search(r"lo:\s*(\d+)", Path("/proc/net/dev").read_text())[1])


def _measure_grep(options: Namespace) -> None:
    size = options.mebibytes << 20
    script = f"for i in {{1..{_MATCHES}}}; do {_filler(size // _MATCHES)}; echo loss nan at $i; done"
    job = _Job("searched", size, script)
    job.launch()
    matches = "".join(f"loss nan at {number + 1}\n" for number in range(_MATCHES))
    traffic: dict[str, int] = {}

    def search(name: str, argv: list[str]) -> None:
        before = _loopback_bytes()
        printed = run(argv)
        traffic[name] = max(traffic.get(name, 0), _loopback_bytes() - before)
        if printed.replace("[0] ", "") != matches:
            raise Failure(f"{name} printed {printed[-2000:]!r}")

    commands = {
        "tpu-config logs --grep": _ours("logs", job.name, "--grep", _PATTERN),
        "grep over an open connection": tools.floor(f"LC_ALL=C grep -aE '{_PATTERN}' {job.log}")[0],
    }
    _, grep = contenders = [Contender(name, partial(search, name, argv), quick=True) for name, argv in commands.items()]
    race(contenders, options.rounds)
    print_table(
        f"{_MATCHES} matches, of {len(matches)} bytes together, in {options.mebibytes} MiB",
        [*TIME_HEADINGS, "this / grep", "bytes on the network"],
        [[*c.cells, f"{c.median / grep.median:.2f}", str(traffic[c.name])] for c in contenders],
    )


def _measure_status(options: Namespace) -> None:
    job = _Job("watched", _SHORT_LOG_BYTES)
    job.launch()

    def ask() -> None:
        events = [json.loads(line) for line in run(_ours("status", job.name, "--output", "json")).splitlines()]
        said = [(event["status"], event["last_line"], event["memory_bytes"] > 0) for event in events]
        if said != [("running", "last-two", True)] * _STATUS_WORKERS:
            raise Failure(f"status said {events}")

    def repeat_run() -> None:
        expect_count("a repeat run", run(_ours("--command", "echo $((40 + 2))")), "42", _STATUS_WORKERS)

    status, repeat = Contender("status", ask, quick=True), Contender("a repeat run", repeat_run, quick=True)
    race([status, repeat], options.rounds)
    print_table(f"status on {_STATUS_WORKERS} workers", TIME_HEADINGS, [status.cells, repeat.cells])
    extra, ratio = status.median - repeat.median, status.median / repeat.median
    print(f"  status takes {extra:.2f} s more, {ratio:.1f} times as long")


def measure(options: Namespace, pod: int) -> None:
    tools.open_masters()
    (_measure_stop_and_tail, _measure_grep, _measure_status)[pod](options)
