"""Makes ssh keys."""

import subprocess
from pathlib import Path


def generate(path: Path) -> str:
    """Puts a new key pair at `path` and returns the public half as "TYPE BASE64"."""
    path.unlink(missing_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "pod", "-f", path], check=True)
    return path.with_suffix(".pub").read_text().rsplit(" ", 1)[0]
