"""A worker's /tmp and /var/tmp: one tmpfs that outlasts reboots and can be filled."""

import errno
import os
import shutil
from collections.abc import Container
from pathlib import Path

from . import linux
from .plan import Account

_ROOMY = "size=50%,nr_inodes=1m"
_FILLER_BYTES = 8 << 20


def empty(folder: Path, but: Container[str] = ()) -> None:
    """Keeps the folder itself, which a test may hold open."""
    for entry in folder.iterdir():
        if entry.name in but:
            continue
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()


class Disk:
    def __init__(self, path: Path, login: Account) -> None:
        self._path, self._login = path, login
        self.tmp, self.var_tmp = path / "tmp", path / "var-tmp"
        self._filler = self.var_tmp / "filler"
        path.mkdir(parents=True)
        linux.mount("tmpfs", path, _ROOMY)
        for folder in (self.tmp, self.var_tmp):
            folder.mkdir()
            folder.chmod(0o1777)

    def fill(self, inodes: bool) -> None:
        """Shrinks the disk to just over what it holds, and gives the rest to /var/tmp/filler."""
        with open(self._filler, "ab", buffering=0) as filler:
            self._login.own(self._filler)
            while not self._shrink(inodes):
                pass
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free(self) -> None:
        self._filler.unlink(missing_ok=True)
        linux.mount("tmpfs", self._path, _ROOMY, linux.MS_REMOUNT)

    def _shrink(self, inodes: bool) -> bool:
        """False when a running script outgrew the new size before it was set."""
        usage = os.statvfs(self._path)
        options = f"size={(usage.f_blocks - usage.f_bfree) * usage.f_frsize + _FILLER_BYTES}"
        if inodes:
            options += f",nr_inodes={usage.f_files - usage.f_ffree}"
        try:
            linux.mount("tmpfs", self._path, options, linux.MS_REMOUNT)
        except OSError:
            if os.statvfs(self._path) == usage:
                raise
            return False
        return True
