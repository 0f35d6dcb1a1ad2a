"""Much output through `lines` and `fold`: is it all there, and how large does tpu-config grow?"""

import re
import subprocess
import tempfile
import threading
import time
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import tools
from measure import Failure, run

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
    return [len(_MARKS)] * len(_CASES)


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


def measure(options: Namespace, pod: int) -> None:
    case, size = _CASES[pod], (options.mebibytes << 20) // len(_MARKS)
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
