"""A named launch on the unit tests' fake pod, which has no processes, so that only our own cost is left."""

import shutil
from argparse import Namespace
from pathlib import Path

from measure import print_table, run

NEEDS_GCLOUD = False
_SIZES = [1024, 4096, 16384]
_UNIT_TESTS = Path(shutil.which("tpu-config") or ".").parent / "tests/unit/unit-tests"
POD_OPTIONS = ["--share", str(_UNIT_TESTS)]


def pods(options: Namespace) -> list[int]:
    return [1]


def measure(options: Namespace, pod: int) -> None:
    rows = []
    for size in _SIZES:
        timed = ["time", "-f", "%e %M", "-o", "cost", "env", f"FAKE_WORKERS={size}"]
        run([*timed, str(_UNIT_TESTS), "--warn", "NoTests", "a very large pod"])
        seconds, kibibytes = map(float, Path("cost").read_text().split())
        each = [f"{1e6 * seconds / size:.0f}", f"{kibibytes / size:.1f}"]
        rows.append([str(size), f"{seconds:.2f}", f"{kibibytes / 1024:.0f}", *each])
    print_table("a named launch on the fake transport", ["workers", "s", "MiB", "µs a worker", "KiB a worker"], rows)
