"""A machine is a set of namespaces with an init, in which programs can be started."""

import contextlib
import fcntl
import os
import shutil
import signal
import sys
import termios
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from . import linux
from .plan import Account

_NAMESPACES = linux.CLONE_NEWNS | linux.CLONE_NEWUTS | linux.CLONE_NEWIPC


class Children:
    """Reaps the supervisor's children and tells whoever asked how each ended."""

    def __init__(self) -> None:
        self._watchers: dict[int, Callable[[int], None]] = {}

    def watch(self, pid: int, on_exit: Callable[[int], None] = lambda status: None) -> None:
        self._watchers[pid] = on_exit

    def reap(self) -> None:
        while self._reap_one(os.WNOHANG):
            pass

    def kill(self, pid: int) -> None:
        """Reaps others while it waits, as an init outlasts every process of its machine."""
        if pid in self._watchers:
            os.kill(pid, signal.SIGKILL)
        while pid in self._watchers:
            self._reap_one(0)

    def __contains__(self, pid: int) -> bool:
        return pid in self._watchers

    def _reap_one(self, options: int) -> bool:
        pid, status = os.waitpid(-1, options)
        if pid in self._watchers:
            self._watchers.pop(pid)(os.waitstatus_to_exitcode(status))
        return pid != 0


@contextlib.contextmanager
def _pidfd(pid: int) -> Iterator[int]:
    pidfd = os.pidfd_open(pid)
    try:
        yield pidfd
    finally:
        os.close(pidfd)


def _fork(become: Callable[[], NoReturn]) -> int:
    """Forks into the pid namespace chosen just before; later children are born in ours again."""
    pid = os.fork()
    if pid == 0:
        try:
            for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
                signal.signal(number, signal.SIG_DFL)
            become()
        except Exception as error:
            print(f"pod: {error}", file=sys.stderr, flush=True)
        finally:
            os._exit(127)
    with _pidfd(os.getpid()) as ourselves:
        linux.setns(ourselves, linux.CLONE_NEWPID)
    return pid


class Machine:
    def __init__(self, children: Children) -> None:
        self._children = children
        self._init = 0

    @property
    def is_on(self) -> bool:
        return self._init in self._children

    @property
    def root(self) -> Path:
        """The machine's filesystem, seen from the supervisor."""
        self._require_on()
        return Path(f"/proc/{self._init}/root")

    def power_on(self, furnish: Callable[[], None]) -> None:
        """`furnish` runs in the new namespaces and must mount /proc and a private /run."""
        sleep = shutil.which("sleep", path=os.defpath)
        ready, tell = os.pipe()

        def become_init() -> NoReturn:
            os.setsid()
            linux.unshare(_NAMESPACES)
            furnish()
            # With SIGCHLD ignored the kernel reaps orphans, so any idle program is an init.
            # The link keeps it out of `pgrep sleep`.
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            Path("/run/init").unlink(missing_ok=True)
            os.symlink(sleep, "/run/init")
            os.write(tell, b"!")
            os.execve("/run/init", ["init", "infinity"], {})

        linux.unshare(linux.CLONE_NEWPID)
        self._init = _fork(become_init)
        self._children.watch(self._init)
        os.close(tell)
        with open(ready, "rb") as pipe:
            if not pipe.read():
                raise RuntimeError("a machine did not start")

    def power_off(self) -> None:
        self._children.kill(self._init)

    def spawn(
        self, argv: list[str], env: dict[str, str], cwd: str, account: Account, stdio: Sequence[int] = ()
    ) -> int:
        """With `stdio` the program leads a new session; without, it shares ours and our terminal."""
        self._require_on()

        def become_program() -> NoReturn:
            for number, file in enumerate(stdio):
                os.dup2(file, number)
            if stdio:
                os.setsid()
                if os.isatty(0):
                    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            linux.setns(init, _NAMESPACES)
            if account.uid != os.getuid():
                os.setgroups([])
                os.setgid(account.gid)
                os.setuid(account.uid)
            os.chdir(cwd)
            try:
                os.execvpe(argv[0], argv, env)
            except OSError as error:
                raise RuntimeError(f"cannot run {argv[0]}: {error.strerror}") from error

        with _pidfd(self._init) as init:
            linux.setns(init, linux.CLONE_NEWPID)
            return _fork(become_program)

    def processes(self) -> dict[int, str]:
        """The command line of each live process but init, by the machine's own pid."""
        found = {}
        for entry in (self.root / "proc").iterdir() if self.is_on else ():
            if entry.name.isdigit() and entry.name != "1":
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    if line := (entry / "cmdline").read_bytes().rstrip(b"\0"):
                        found[int(entry.name)] = os.fsdecode(line.replace(b"\0", b" "))
        return found

    def processes_of(self, account: Account) -> Iterator[int]:
        for pid in self.processes():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if f"\nUid:\t{account.uid}\t".encode() in (self.root / f"proc/{pid}/status").read_bytes():
                    yield pid

    def signal(self, pids: Sequence[int], number: int) -> int:
        """Signals processes by the machine's own pids; returns how many were still there."""
        reached = 0
        for pid in pids:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                handle = os.open(self.root / "proc" / str(pid), os.O_RDONLY)
                try:
                    signal.pidfd_send_signal(handle, number)
                    reached += 1
                finally:
                    os.close(handle)
        return reached

    def _require_on(self) -> None:
        if not self.is_on:
            raise RuntimeError("the machine is powered off")
