"""The user's computer: the real filesystem, with a home, /tmp and ssh set-up of its own."""

import os
import signal
import socket
import uuid
from collections.abc import Sequence
from pathlib import Path

from . import accounts, gcloud_setup, keys, linux
from .disk import empty
from .machine import Children, Machine
from .names import PROJECT, USER, USER_ACCOUNT, is_master
from .plan import SCRATCH, Plan

INHERITED_VARIABLES = ("PATH", "TERM", "LANG", "ASAN_OPTIONS", "UBSAN_OPTIONS")
_COMMAND_PID = 2  # On the first computer: the command that the pod lasts as long as.
_CHECKOUT = Path(__file__).resolve().parents[3]


class Client:
    def __init__(self, plan: Plan, children: Children, first: "Client | None" = None, suffix: str = "") -> None:
        """A later computer has the `first` one's plain ssh key, and nothing else of it."""
        self._plan, self._suffix = plan, suffix
        self._tmp = SCRATCH / f"client{suffix}-tmp"
        self._shown: set[str] = set()  # The folders of the real /tmp that it sees.
        self._machine = Machine(children)
        self._home = plan.folder / f"home{suffix}"
        self._gcloud = self._home / ".config/gcloud"
        self._ssh = self._home / ".ssh"
        self._runtime = plan.folder / f"run{suffix}"
        self._env: dict[str, str] = {}

        self._ssh.mkdir(parents=True, mode=0o700)
        self._runtime.mkdir(mode=0o700)
        plain = self._ssh / "id_ed25519"
        if first:
            self.plain_key, self._private_key = first.plain_key, first._private_key
            plain.touch(mode=0o600)
            plain.write_text(self._private_key)
        else:
            self.plain_key, self._private_key = keys.generate(plain), plain.read_text()
        self.gcloud_key = keys.generate(self._ssh / "google_compute_engine")
        (self._ssh / "known_hosts").touch()
        (self._gcloud / "configurations").mkdir(parents=True)
        (self._gcloud / "active_config").write_text("default")
        (self._gcloud / "configurations/config_default").write_text(
            f"[core]\naccount = {USER_ACCOUNT}\nproject = {PROJECT}\n"
        )
        (self._gcloud / "access_token").write_text("stand-in-token")
        plan.caller.own(self._runtime, self._home, *self._home.rglob("*"))

    def power_on(self) -> None:
        self._env = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ} | {
            "POD": str(self._plan.folder),
            "HOME": str(self._home),
            "USER": USER,
            "LOGNAME": USER,
            "SHELL": "/bin/bash",
            "XDG_RUNTIME_DIR": str(self._runtime),
            "CLOUDSDK_CONFIG": str(self._gcloud),
            "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE": str(self._gcloud / "access_token"),
            "CLOUDSDK_CORE_CHECK_GCE_METADATA": "0",
            **gcloud_setup.variables(),
        }
        programs = map(Path, os.environ.get("PATH", "").split(":"))
        needed = (_CHECKOUT, Path.cwd(), self._plan.folder, *self._plan.shares, *programs)
        self._shown = {p.parts[2] for p in needed if Path("/tmp") in p.parents and p.exists()}
        self._machine.power_on(self._furnish)

    def spawn(self, argv: list[str], env: dict[str, str | None], cwd: str, stdio: Sequence[int] = ()) -> int:
        """`env` is laid over the client's environment; None unsets."""
        merged = {name: value for name, value in (self._env | env).items() if value is not None}
        return self._machine.spawn(argv, merged, cwd, self._plan.caller, stdio)

    def trust(self, known_hosts: str) -> None:
        if self._ssh.exists():
            (self._ssh / "known_hosts").write_text(known_hosts)

    def lose(self) -> None:
        spared = set() if self._suffix else {_COMMAND_PID}
        while doomed := sorted(set(self._machine.processes()) - spared):
            self._machine.signal(doomed, signal.SIGKILL)
        empty(self._home)
        empty(self._runtime)
        empty(self._machine.root / self._tmp.relative_to("/"), but=self._shown)

    def processes(self) -> list[str]:
        return list(self._machine.processes().values())

    def kill_masters(self) -> int:
        processes = self._machine.processes().items()
        masters = [pid for pid, line in processes if is_master(line)]
        return self._machine.signal(masters, signal.SIGKILL)

    def _furnish(self) -> None:
        hostname = f"computer{self._suffix}" if self._suffix else "localhost"
        socket.sethostname(hostname)
        linux.mount("proc", "/proc")
        # ssh finds ~/.ssh through passwd, so $HOME alone would not keep it from the real one.
        self._replace("/etc/passwd", accounts.passwd(self._plan.caller, self._home))
        self._replace("/etc/hosts", accounts.hosts(self._plan.places) + f"127.0.0.1 {hostname}\n" * bool(self._suffix))
        if self._suffix and Path("/etc/machine-id").exists():
            self._replace("/etc/machine-id", f"{uuid.uuid4().hex}\n")
        self._replace("/etc/ssh/ssh_config", "")
        self._mount_tmp()

    def _replace(self, path: str, text: str) -> None:
        copy = SCRATCH / f"client{self._suffix}-{Path(path).name}"
        copy.write_text(text)
        linux.bind(copy, Path(path))

    def _mount_tmp(self) -> None:
        """An empty /tmp, but for the folders of the real one that the command is known to need."""
        tmp = self._tmp
        tmp.mkdir()
        linux.mount("tmpfs", tmp)
        for name in self._shown:
            linux.bind(f"/tmp/{name}", tmp / name)
        linux.bind(tmp, Path("/tmp"))
