"""The user's computer: the real filesystem, with a home, /tmp and ssh set-up of its own."""

import os
import signal
import socket
from collections.abc import Sequence
from pathlib import Path

from . import accounts, keys, linux, vertex
from .machine import Children, Machine
from .names import PROJECT, USER, is_master
from .plan import SCRATCH, Plan

INHERITED_VARIABLES = ("PATH", "TERM", "LANG", "ASAN_OPTIONS", "UBSAN_OPTIONS")
_CHECKOUT = Path(__file__).resolve().parents[3]


class Client:
    def __init__(self, plan: Plan, children: Children) -> None:
        self._plan = plan
        self._machine = Machine(children)
        self._home = plan.folder / "home"
        self._gcloud = self._home / ".config/gcloud"
        self._ssh = self._home / ".ssh"
        self._runtime = plan.folder / "run"
        self._env: dict[str, str] = {}

        self._ssh.mkdir(parents=True, mode=0o700)
        self._runtime.mkdir(mode=0o700)
        self.plain_key = keys.generate(self._ssh / "id_ed25519")
        self.gcloud_key = keys.generate(self._ssh / "google_compute_engine")
        (self._ssh / "known_hosts").touch()
        (self._gcloud / "configurations").mkdir(parents=True)
        (self._gcloud / "active_config").write_text("default")
        (self._gcloud / "configurations/config_default").write_text(
            f"[core]\naccount = {USER}@example.com\nproject = {PROJECT}\n"
        )
        (self._gcloud / "access_token").write_text("stand-in-token")
        plan.caller.own(self._runtime, self._home, *self._home.rglob("*"))

    def power_on(self, api_url: str) -> None:
        self._env = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ} | {
            "POD": str(self._plan.folder),
            "HOME": str(self._home),
            "USER": USER,
            "LOGNAME": USER,
            "SHELL": "/bin/bash",
            "XDG_RUNTIME_DIR": str(self._runtime),
            "CLOUDSDK_CONFIG": str(self._gcloud),
            "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE": str(self._gcloud / "access_token"),
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU": api_url,
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"{api_url}compute/v1/",
            **vertex.endpoints(api_url),
            # gcloud's own errands, for which there is no network.
            "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "1",
            "CLOUDSDK_CORE_CHECK_GCE_METADATA": "0",
            "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "1",
            "CLOUDSDK_SURVEY_DISABLE_PROMPTS": "1",
        }
        self._machine.power_on(self._furnish)

    def spawn(self, argv: list[str], env: dict[str, str | None], cwd: str, stdio: Sequence[int] = ()) -> int:
        """`env` is laid over the client's environment; None unsets."""
        merged = {name: value for name, value in (self._env | env).items() if value is not None}
        return self._machine.spawn(argv, merged, cwd, self._plan.caller, stdio)

    def trust(self, known_hosts: str) -> None:
        (self._ssh / "known_hosts").write_text(known_hosts)

    def processes(self) -> list[str]:
        return list(self._machine.processes().values())

    def kill_masters(self) -> int:
        processes = self._machine.processes().items()
        masters = [pid for pid, line in processes if is_master(line)]
        return self._machine.signal(masters, signal.SIGKILL)

    def _furnish(self) -> None:
        socket.sethostname("localhost")
        linux.mount("proc", "/proc")
        # ssh finds ~/.ssh through passwd, so $HOME alone would not keep it from the real one.
        self._replace("/etc/passwd", accounts.passwd(self._plan.caller, self._home))
        self._replace("/etc/hosts", accounts.hosts(self._plan.places))
        self._replace("/etc/ssh/ssh_config", "")
        self._mount_tmp()

    def _replace(self, path: str, text: str) -> None:
        copy = SCRATCH / f"client-{Path(path).name}"
        copy.write_text(text)
        linux.bind(copy, Path(path))

    def _mount_tmp(self) -> None:
        """An empty /tmp, but for the folders of the real one that the command is known to need."""
        tmp = SCRATCH / "client-tmp"
        tmp.mkdir()
        linux.mount("tmpfs", tmp)
        programs = map(Path, os.environ.get("PATH", "").split(":"))
        needed = (_CHECKOUT, Path.cwd(), self._plan.folder, *self._plan.shares, *programs)
        for name in {p.parts[2] for p in needed if Path("/tmp") in p.parents and p.exists()}:
            linux.bind(f"/tmp/{name}", tmp / name)
        linux.bind(tmp, Path("/tmp"))
