"""Runs contenders, times them and prints tables."""

import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

QUICK_REPEATS = 5
_PATIENCE_SECONDS = 180


class Failure(Exception):
    """A contender did not do the job, so its time means nothing."""


def run(*commands: Sequence[str], status: int = 0) -> str:
    """Runs the commands all at once and returns their stdout. Each must exit with `status`."""
    # Files, since a ControlMaster in the background may keep a pipe open.
    with tempfile.TemporaryFile("a+") as stdout, tempfile.TemporaryFile("a+") as stderr:
        started = [subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr) for argv in commands]
        if failed := [process for process in started if process.wait() != status]:
            stderr.seek(0)
            raise Failure(f"exit {failed[0].returncode} from {shlex.join(failed[0].args)}\n{stderr.read()[-2000:]}")
        stdout.seek(0)
        return stdout.read()


def expect_count(name: str, printed: str, wanted: str, count: int) -> None:
    if printed.count(wanted) != count:
        raise Failure(f"{name} printed {wanted!r} {printed.count(wanted)} times, not {count}:\n{printed[-2000:]}")


def wait_for(what: str, is_there: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not is_there():
        if time.monotonic() > deadline:
            raise Failure(f"waited {_PATIENCE_SECONDS} s for {what}")
        time.sleep(0.02)


@dataclass
class Contender:
    name: str
    job: Callable[[], object]
    quick: bool = False
    prepare: Callable[[], object] = lambda: None  # Off the clock.
    prove: Callable[[], object] = lambda: None  # Likewise, after the job.
    seconds: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def cells(self) -> list[str]:
        """What goes under TIME_HEADINGS."""
        spread = f"{min(self.seconds):.4f} to {max(self.seconds):.4f}"
        return [self.name, str(len(self.seconds)), f"{self.median:.4f}", spread]

    def time_once(self) -> None:
        self.prepare()
        start = time.perf_counter()
        self.job()
        self.seconds.append(time.perf_counter() - start)
        self.prove()


TIME_HEADINGS = ["", "runs", "median s", "range s"]


def race(contenders: Sequence[Contender], rounds: int) -> None:
    """They take turns, so that a busy moment on the machine falls on all alike."""
    for _ in range(rounds):
        for contender in [c for c in contenders if not c.quick] + [c for c in contenders if c.quick] * QUICK_REPEATS:
            contender.time_once()


def print_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(headings, *rows)]
    print(f"\n{title}")
    for name, *figures in (headings, *rows):
        print(f"  {name.ljust(widths[0])}", *map(str.rjust, figures, widths[1:]), sep="   ")
