"""--debug against accelerate's."""

from argparse import Namespace
from functools import partial
from pathlib import Path

import tools
from measure import TIME_HEADINGS, Contender, expect_count, print_table, race, run

NEEDS_GCLOUD = False
_COMMAND = "nproc"


def pods(options: Namespace) -> list[int]:
    return [1]


def _peak_mebibytes(argv: list[str]) -> float:
    # Our own wait4 would count the Python that the child was before its exec.
    printed = run(["/usr/bin/time", "--format=%M", "--output=peak", *argv])
    expect_count(argv[0], printed, _COMMAND, 1)
    return int(Path("peak").read_text()) / 1024


def measure(options: Namespace, pod: int) -> None:
    commands = [[*tool(_COMMAND), "--debug"] for tool in (tools.tpu_config, tools.accelerate)]
    peaks = [_peak_mebibytes(argv) for argv in commands]
    ours, theirs = contenders = [Contender(a[0], partial(run, a), quick=a is commands[0]) for a in commands]
    race(contenders, options.rounds)
    rows = [[*contender.cells, f"{peak:.1f}"] for contender, peak in zip(contenders, peaks)]
    print_table("--debug", [*TIME_HEADINGS, "peak MiB"], rows)
    print(f"  tpu-config is {theirs.median / ours.median:.0f} times as fast")
