"""The namespace and mount calls that Python 3.11 lacks."""

import ctypes
import fcntl
import os
import signal
import socket
import struct
from pathlib import Path

CLONE_NEWNS = 0x00020000
CLONE_NEWUTS = 0x04000000
CLONE_NEWIPC = 0x08000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000

MS_REMOUNT = 1 << 5
MS_BIND = 1 << 12
MS_REC = 1 << 14
MS_UNBINDABLE = 1 << 17
MS_PRIVATE = 1 << 18

_AT_FDCWD = -100
_AT_RECURSIVE = 0x8000
_IFF_UP = 1
_MNT_DETACH = 2
_MOUNT_ATTR_RDONLY = 1
_PR_SET_PDEATHSIG = 1
_SIOCSIFFLAGS = 0x8914
_SYS_MOUNT_SETATTR = 442  # The same on every architecture; older C libraries have no wrapper.

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | bytes | str | Path) -> None:
    converted = [ctypes.c_long(a) if isinstance(a, int) else os.fsencode(a) for a in arguments]
    if getattr(_libc, function)(*converted) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}{arguments}: {os.strerror(code)}")


def unshare(namespaces: int) -> None:
    _call("unshare", namespaces)


def setns(pidfd: int, namespaces: int) -> None:
    _call("setns", pidfd, namespaces)


def die_with_parent() -> None:
    _call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)


def mount(kind: str, target: str | Path, options: str = "", flags: int = 0) -> None:
    _call("mount", kind, target, kind, flags, options)


def set_propagation(target: str | Path, flags: int) -> None:
    mount("none", target, flags=flags)


def bind(source: str | Path, target: Path) -> None:
    """Shows `source`, with the mounts below it, at `target`, which is made if need be."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        if os.path.isdir(source):
            target.mkdir()
        else:
            target.touch()
    _call("mount", source, target, "none", MS_BIND | MS_REC, "")


def bind_read_only(source: str | Path, target: Path) -> None:
    bind(source, target)
    attributes = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0)
    _call("syscall", _SYS_MOUNT_SETATTR, _AT_FDCWD, target, _AT_RECURSIVE, attributes, len(attributes))


def switch_root(root: Path) -> None:
    """Makes `root` the root of this mount namespace and lets go of the old one."""
    os.chdir(root)
    _call("pivot_root", ".", ".")
    _call("umount2", ".", _MNT_DETACH)
    os.chdir("/")


def raise_loopback() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
