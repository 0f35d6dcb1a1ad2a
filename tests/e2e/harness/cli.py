"""Runs tpu-config with no pod."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("TPU_CONFIG_BINARY", CHECKOUT / "build/tpu-config")).resolve()

Argument = str | bytes | os.PathLike
Environment = Mapping[str, str | os.PathLike | None]


class Cli:
    """`cli(*args)` runs the binary in `cli.cwd`, with `cli.home` as HOME.

    PATH is `cli.bin` alone, an empty folder: neither gcloud nor ssh can be started by accident.
    """

    def __init__(self, folder: Path) -> None:
        self.cwd, self.home, self.bin, self._runtime = (folder / name for name in ("cwd", "home", "bin", "run"))
        for path in (self.cwd, self.home, self.bin, self._runtime):
            path.mkdir(mode=0o700)

    def __call__(
        self,
        *args: Argument,
        input: str | bytes | None = None,
        env: Environment | None = None,
        timeout: float = 60,
        text: bool = True,
    ) -> subprocess.CompletedProcess:
        """`env` is laid over the environment; a value of None unsets."""
        merged = {
            "HOME": self.home,
            "PATH": self.bin,
            "XDG_RUNTIME_DIR": self._runtime,
            "LANG": "C.UTF-8",
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS"),
            "UBSAN_OPTIONS": os.environ.get("UBSAN_OPTIONS"),
            **(env or {}),
        }
        result = subprocess.run(
            [BINARY, *args],
            input=os.fsencode(input or b""),
            env={name: value for name, value in merged.items() if value is not None},
            cwd=self.cwd,
            capture_output=True,
            timeout=timeout,
        )
        if text:  # Not subprocess's text mode, which turns \r into \n.
            result.stdout, result.stderr = os.fsdecode(result.stdout), os.fsdecode(result.stderr)
        return result
