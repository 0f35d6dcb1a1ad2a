"""Assembles a worker's filesystem so that nothing it writes reaches the real machine."""

import os
import uuid
from pathlib import Path

from . import linux
from .plan import SCRATCH, Plan

# An overlay does not look into mounts, and these may be partitions of their own.
_PARTITIONS = ("usr", "var", "opt")
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}


def changes_in(layers: Path) -> Path:
    """The files that differ from the real machine's; seed it before the first boot."""
    return layers / "root" / "upper"


def enter(plan: Plan, layers: Path, mounts: dict[str, Path]) -> None:
    """Builds the filesystem, with `mounts` (worker's path: ours) writable, and moves into it."""
    root = SCRATCH / "root"
    root.mkdir(exist_ok=True)
    if plan.has_root:
        _overlay_system(root, layers)
    else:
        _mirror_system(root, layers)
    for private in ("run", "dev"):
        linux.mount("tmpfs", root / private, "mode=755")
    (root / "run/sshd").mkdir()
    (root / "run/lock").mkdir()
    (root / "run/lock").chmod(0o1777)
    _populate_dev(root / "dev")
    _mount_kernel_views(root)
    for inside, source in mounts.items():
        linux.bind(source, root / inside.lstrip("/"))
    for share in plan.shares:
        linux.bind_read_only(share, root / share.relative_to("/"))
    linux.switch_root(root)


def _overlay_system(root: Path, layers: Path) -> None:
    for name in ("", *filter(lambda name: os.path.ismount(f"/{name}"), _PARTITIONS)):
        upper, work = (layers / (name or "root") / part for part in ("upper", "work"))
        upper.mkdir(parents=True, exist_ok=True)
        work.mkdir(exist_ok=True)
        linux.mount("overlay", root / name, f"lowerdir=/{name},upperdir={upper},workdir={work}")


def _mirror_system(root: Path, layers: Path) -> None:
    """A user namespace may not overlay /, and with no root a read-only view does as well."""
    linux.set_propagation("/run", linux.MS_UNBINDABLE)  # It holds every worker's disk.
    linux.bind_read_only("/", root)
    linux.set_propagation("/run", linux.MS_PRIVATE)
    for file in (changes_in(layers) / "etc").iterdir():
        if (root / "etc" / file.name).exists():
            linux.bind(file, root / "etc" / file.name)


def _populate_dev(dev: Path) -> None:
    for name in _DEVICES:
        linux.bind(f"/dev/{name}", dev / name)
    for name, target in _DEVICE_LINKS.items():
        (dev / name).symlink_to(target)
    (dev / "pts").mkdir()
    linux.mount("devpts", dev / "pts", "newinstance,ptmxmode=666")
    (dev / "shm").mkdir()
    linux.mount("tmpfs", dev / "shm")


def _mount_kernel_views(root: Path) -> None:
    """The kernel is the real one, so its settings are read-only even for root."""
    linux.mount("proc", root / "proc")
    linux.bind_read_only(root / "proc/sys", root / "proc/sys")
    linux.bind_read_only("/sys", root / "sys")
    boot_id = root / "run/boot_id"
    boot_id.write_text(f"{uuid.uuid4()}\n")
    linux.bind(boot_id, root / "proc/sys/kernel/random/boot_id")
