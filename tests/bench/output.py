"""Much output through `lines` and `fold`: is it all there, and how large does tpu-config grow?"""

import re
import shlex
import subprocess
import tempfile
import threading
import time
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import tools
from measure import TIME_HEADINGS, Contender, Failure, print_table, race, run

NEEDS_GCLOUD = False

# Each worker prints a character of its own, found in no label, so that its bytes can be counted.
_MARKS = "@%&^"
_LINE_BYTES = 64
_SLOW_PAUSE_SECONDS = 6  # Longer than a worker waits for a silent client.
_SLOW_BYTES_A_SECOND = 64 << 20


@dataclass(frozen=True)
class Case:
    mode: str
    name: str
    endless: bool = False
    slow: bool = False
    equal: bool = False


_CASES = [
    Case("lines", "short lines"),
    Case("lines", "one endless line", endless=True),
    Case("lines", "slow reader", slow=True),
    Case("fold", "short lines"),
    Case("fold", "short lines, all equal", equal=True),
    Case("fold", "one endless line", endless=True),
    Case("fold", "slow reader", slow=True),
]


def pods(options: Namespace) -> list[int]:
    """A pod for each case, since the workers keep their logs in memory."""
    return [len(_MARKS)] * (len(_CASES) + bool(options.baseline))


def _script(case: Case, size: int) -> str:
    mark = f"marks='{_MARKS}'; mark=${{marks:{0 if case.equal else 'TPU_CONFIG_RANK'}:1}}"
    if case.endless:
        return f'{mark}; head -c {size} /dev/zero | tr "\\0" "$mark"'
    return f'{mark}; line=$(printf %{_LINE_BYTES - 1}s ""); head -c {size} < <(yes "${{line// /"$mark"}}")'


def _expected(case: Case, size: int) -> Counter[str]:
    count = size if case.endless else size - size // _LINE_BYTES
    return Counter(dict.fromkeys(_MARKS[:1] if case.equal else _MARKS, count))


def _count_marks(pipe: IO[bytes], slow: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    while chunk := pipe.read(1 << 20):
        if slow:
            time.sleep(len(chunk) / _SLOW_BYTES_A_SECOND if counts else _SLOW_PAUSE_SECONDS)
        counts.update({mark: chunk.count(mark.encode()) for mark in _MARKS})
    return +counts


def _sample_peak(pid: int, kibibytes: list[int]) -> None:
    """Follows the process's own high-water mark until it exits; wait4's figure would include ssh."""
    while found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
        kibibytes.append(int(found[1]))
        time.sleep(0.01)


def _throughput_contender(name: str, program: list[str], flags: list[str], size: int) -> Contender:
    argv = [*program, "--hosts", f"@{tools.hosts_file()}", *flags, "--command"]
    run([*argv, "true"])
    lines = len(_MARKS) * size // _LINE_BYTES
    # wc reads, since counting in Python would be the slowest stage and hide a difference.
    pipeline = f"{shlex.join([*argv, _script(_CASES[0], size)])} | wc -lc"

    def job() -> None:
        counted = run(["bash", "--norc", "-o", "pipefail", "-c", pipeline]).split()
        if counted != [str(lines), str(lines * (len("[0] ") + _LINE_BYTES))]:
            raise Failure(f"{name} printed {counted[0]} lines of {lines}, in {counted[1]} bytes")

    return Contender(name, job, prepare=partial(run, *tools.floor("rm -rf /var/tmp/tpu-config-$UID/*/*")))


def _race_baseline(options: Namespace, size: int) -> None:
    tools.open_masters()
    builds = {"tpu-config": ["tpu-config"], "baseline": tools.baseline(options.baseline)}
    pairs = [
        [_throughput_contender(f"{build}, {kind}", program, flags, size) for build, program in builds.items()]
        for kind, flags in (("unnamed", []), ("with --name", ["--name", "job"]))
    ]
    race([contender for pair in pairs for contender in pair], options.rounds)
    print_table(
        f"{options.mebibytes} MiB of short lines, against the baseline",
        [*TIME_HEADINGS, "MiB/s", "this / baseline"],
        [
            [*c.cells, f"{options.mebibytes / c.median:.0f}", f"{c.median / baseline.median:.2f}"]
            for ours, baseline in pairs
            for c in (ours, baseline)
        ],
    )


def measure(options: Namespace, pod: int) -> None:
    size = (options.mebibytes << 20) // len(_MARKS)
    if pod < len(_CASES):
        _measure_case(options, _CASES[pod], size)
    else:
        _race_baseline(options, size)


def _measure_case(options: Namespace, case: Case, size: int) -> None:
    argv = ["tpu-config", "--hosts", f"@{tools.hosts_file()}", "--output", case.mode, "--command"]
    run([*argv, "true"])
    samples: list[int] = []
    with tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        with subprocess.Popen([*argv, _script(case, size)], stdout=subprocess.PIPE, stderr=stderr) as process:
            sampler = threading.Thread(target=_sample_peak, args=(process.pid, samples))
            sampler.start()
            counts = _count_marks(process.stdout, case.slow)
            sampler.join()
        seconds = time.perf_counter() - start
        stderr.seek(0)
        if process.returncode != 0 or counts != _expected(case, size):
            raise Failure(
                f"{case.mode}, {case.name}: exit {process.returncode}, "
                f"counted {dict(counts)} of {dict(_expected(case, size))}\n{stderr.read()[-2000:]}"
            )
    print(
        f"  {case.mode:5}  {case.name:22}  {options.mebibytes} MiB in {seconds:5.1f} s"
        f"  {options.mebibytes / seconds:5.0f} MiB/s  peak {max(samples) / 1024:5.1f} MiB"
    )
