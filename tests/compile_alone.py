#!/usr/bin/python3
"""Check that each C++ file compiles alone, which a unity build does not: compile_alone.py BUILD FILE...

BUILD is a folder that CMake has configured file by file. Nothing is written to it.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def commands_by_source(build: Path) -> dict[Path, list[str]]:
    """The compiler and its flags, without the output and the input."""
    commands = {}
    for unit in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(unit["command"])
        commands[Path(unit["file"]).resolve()] = words[: words.index("-o")]
    return commands


def is_checked_by_its_source(header: Path, files: list[Path]) -> bool:
    """A header that a source includes before anything else is compiled alone there."""
    source = header.with_suffix(".cpp")
    first = re.search(r"^#include (.*)", source.read_text(), re.MULTILINE) if source in files else None
    return first is not None and str(header).endswith("/" + first[1].strip('"'))


def errors_in(file: Path, commands: dict[Path, list[str]]) -> str:
    nearest = max(commands, key=lambda source: len(Path(os.path.commonpath([source, file])).parts))
    # Warnings are the real build's business.
    argv = [*commands.get(file, commands[nearest]), "-O0", "-w", "-fsyntax-only", "-x", "c++", str(file)]
    result = subprocess.run(argv, capture_output=True, text=True)
    return f"{result.stderr}{file}: does not compile alone\n" if result.returncode != 0 else ""


def main() -> int:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    commands = commands_by_source(Path(sys.argv[1]))
    files = [Path(name).resolve() for name in sys.argv[2:]]
    needed = [file for file in files if file.suffix != ".h" or not is_checked_by_its_source(file, files)]
    failures = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for errors in pool.map(lambda file: errors_in(file, commands), needed):
            print(errors, end="", file=sys.stderr)
            failures += bool(errors)
    print(f"checked {len(files)} files, of which {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
