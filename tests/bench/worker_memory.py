"""Runs on a worker until stdin ends, and prints the most KiB that the user's processes held together.

It adds proportional set sizes, since resident sizes would count bash's code once for each subshell.
"""

import contextlib
import os
import re
import select
import sys
from pathlib import Path


def _sample() -> dict[str, int]:
    sizes = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # It has ended, or is root's.
            if int(process.name) not in (1, os.getpid()) and not (process / "comm").read_text().startswith("sshd"):
                if found := re.search(r"^Pss:\s*(\d+)", (process / "smaps_rollup").read_text(), re.M):
                    sizes[process.name] = int(found[1])
    return sizes


def main() -> None:
    before = _sample()
    peak, seen = 0, set()
    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        sizes = _sample()
        peak, seen = max(peak, sum(sizes.values())), seen | sizes.keys()
    print(peak, len(seen - before.keys()))


if __name__ == "__main__":
    main()
