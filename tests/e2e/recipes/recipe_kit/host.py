"""A pod's first worker, with short ways to run a recipe there and look at the result."""

import json
import subprocess
from pathlib import Path

from harness import Pod

HOME = "/home/tester"

_PIP_CONFIG = f"""\
[global]
index-url = file://{HOME}/web/pypi.org/simple
disable-pip-version-check = true
"""

# Linking the system's pip in spares each test the seconds that ensurepip takes.
_MAKE_VENV = """
python3 -m venv --without-pip venv
ln -s "$(python3 -c 'import pip; print(pip.__path__[0])')"{,-*-info} venv/lib/*/site-packages
"""


class Host:
    def __init__(self, pod: Pod) -> None:
        self.pod, self.worker = pod, pod.workers[0]
        self.home, self.write = self.worker.home, self.worker.write
        self.write(".config/pip/pip.conf", _PIP_CONFIG)
        self.write(".gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n[init]\ndefaultBranch = main\n")
        self.program("curl", "echo 'curl: no network in the tests' >&2; exit 6")

    def succeeds(self, *recipe: str) -> subprocess.CompletedProcess:
        """Runs `--recipe` with these words, which may go on to more flags."""
        return self._run(recipe, 0)

    def fails(self, *recipe: str) -> str:
        """Like `succeeds`, for a recipe that must fail on the worker. Returns stderr."""
        return self._run(recipe, 1).stderr

    def sh(self, script: str, root: bool = False) -> str:
        """The stdout, stripped, of a script that must succeed."""
        result = self.worker.sh(f"set -e\n{script}", root=root)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def program(self, name: str, script: str) -> None:
        """Puts a shell script first on the PATH of every run."""
        self.write(f".local/bin/{name}", f"#!/bin/bash\n{script}\n", 0o755)

    def make_venv(self) -> None:
        """Makes ~/venv, with a real pip, and watches it."""
        self.sh(_MAKE_VENV)
        self.watch_pip()

    def watch_pip(self) -> None:
        """Puts pip_spy.py into ~/venv."""
        (site,) = self.home.glob("venv/lib/*/site-packages")
        self.write(site / "pip_spy.py", Path(__file__).with_name("pip_spy.py").read_text())
        self.write(site / "pip_spy.pth", "import pip_spy\n")

    def installed(self, venv: str = "venv") -> dict[str, str]:
        """The version of each package in a venv, but for pip."""
        folders = (self.home / venv).glob("lib/*/site-packages/*.dist-info")
        return dict(folder.stem.split("-") for folder in folders if not folder.name.startswith("pip-"))

    def pip_calls(self) -> list[dict]:
        """Each call of ~/venv's pip so far: its `args` and its `horovod` variables."""
        log = self.home / "pip-calls"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def _run(self, recipe: tuple[str, ...], status: int) -> subprocess.CompletedProcess:
        result = self.pod.run(*self.pod.hosts, "--recipe", *recipe, timeout=180)
        assert result.returncode == status, result.stdout + result.stderr
        return result
