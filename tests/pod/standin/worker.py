"""One worker: a machine with an sshd, and the faults it can suffer."""

import os
import signal
import socket
import time
import uuid
from collections.abc import Sequence

from . import accounts, keys, rootfs
from .disk import Disk, empty
from .machine import Children, Machine
from .names import BUCKET, HOME, USER, Place
from .plan import ROOT, SCRATCH, Plan

SSHD = "/usr/sbin/sshd"
_SSHD_FOLDER = "/run/sshd-files"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def _sshd_config(place: Place, is_behind_link: bool) -> str:
    external = "" if is_behind_link else f"ListenAddress {place.address}"
    return f"""\
{external}
ListenAddress {place.internal_address}
HostKey {_SSHD_FOLDER}/host_key
PidFile {_SSHD_FOLDER}/pid
AuthorizedKeysFile {_SSHD_FOLDER}/authorized_keys .ssh/authorized_keys
RevokedKeys {_SSHD_FOLDER}/revoked_keys
AllowUsers {USER}
AuthenticationMethods publickey
StrictModes no
PrintMotd no
PrintLastLog no
AcceptEnv LANG LC_*
Subsystem sftp internal-sftp
"""


class Worker:
    def __init__(self, plan: Plan, place: Place, children: Children) -> None:
        self.place = place
        self.host_key = ""
        self._plan, self._children = plan, children
        self._machine = Machine(children)
        self._frozen: list[int] = []
        self._listener = 0
        self._home = plan.folder / "workers" / place.label
        self._layers = SCRATCH / place.label / "layers"
        self._sshd_files = SCRATCH / place.label / "sshd"
        self.disk = Disk(SCRATCH / place.label / "disk", plan.login)
        self._home.mkdir()
        plan.login.own(self._home)
        self._layers.mkdir()
        self._sshd_files.mkdir()
        (self._sshd_files / "config").write_text(_sshd_config(place, plan.link is not None))

    def wipe(self) -> None:
        self.disk.free()
        for folder in (self._home, self._layers, self.disk.var_tmp):
            empty(folder)

    def provision(self) -> None:
        """Gives a wiped worker its users and a new identity."""
        etc = rootfs.changes_in(self._layers) / "etc"
        etc.mkdir(parents=True)
        (etc / "passwd").write_text(accounts.passwd(self._plan.login, HOME))
        (etc / "group").write_text(accounts.group(self._plan.login))
        (etc / "hosts").write_text(accounts.hosts(self._plan.places))
        (etc / "hostname").write_text(f"{self.place.hostname}\n")
        (etc / "machine-id").write_text(f"{uuid.uuid4().hex}\n")
        (etc / "sudoers").write_text(accounts.sudoers(needs_password=False))
        (etc / "sudoers").chmod(0o440)
        self.host_key = keys.generate(self._sshd_files / "host_key")
        self.refuse_logins(False)

    def authorize(self, public_keys: Sequence[str]) -> None:
        draft = self._sshd_files / "authorized_keys.new"
        draft.write_text("".join(f"{key}\n" for key in public_keys))
        draft.replace(self._sshd_files / "authorized_keys")

    def power_on(self) -> None:
        """Returns before sshd listens, so that workers start side by side; see `await_sshd`."""
        mounts = {
            HOME: self._home,
            BUCKET: self._plan.bucket,
            "/tmp": self.disk.tmp,
            "/var/tmp": self.disk.var_tmp,
            _SSHD_FOLDER: self._sshd_files,
        }

        def furnish() -> None:
            socket.sethostname(self.place.hostname)
            rootfs.enter(self._plan, self._layers, mounts)

        empty(self.disk.tmp)
        self._machine.power_on(furnish)
        self._start_sshd()

    def await_sshd(self) -> None:
        # sshd writes its pid once it listens. Probing the port would cost it a process.
        while not (self._sshd_files / "pid").exists():
            self._children.reap()
            if self._listener not in self._children:
                raise RuntimeError(f"sshd failed on {self.place.hostname}: {self.sshd_log()}")
            time.sleep(0.002)

    def spawn(self, argv: list[str], root: bool, stdio: Sequence[int]) -> int:
        user, home = ("root", "/root") if root else (USER, HOME)
        env = {"PATH": _PATH, "HOME": home, "USER": user, "LOGNAME": user, "LANG": "C.UTF-8"}
        return self._machine.spawn(argv, env, HOME, ROOT if root else self._plan.login, stdio)

    def processes(self) -> list[str]:
        return [line for line in self._machine.processes().values() if not _is_sshd(line)]

    def sshd_log(self) -> str:
        return (self._sshd_files / "log").read_text()

    def power_off(self) -> None:
        self._machine.power_off()
        self._frozen.clear()

    def terminate_user(self) -> None:
        """As a shutdown does. Without root, sshd's listener is the user's too, and is spared."""
        if self._machine.is_on:
            theirs = set(self._machine.processes_of(self._plan.login)) - {self._listener_pid()}
            self._machine.signal(sorted(theirs), signal.SIGTERM)

    def reboot(self) -> None:
        self.power_off()
        self.power_on()
        self.await_sshd()

    def refuse_logins(self, on: bool) -> None:
        # sshd accepts no key at all while it cannot read its list of revoked ones.
        revoked = self._sshd_files / "revoked_keys"
        if on:
            revoked.unlink(missing_ok=True)
        else:
            revoked.touch()

    def drop_connections(self) -> int:
        return self._machine.signal(self._stop_sessions(), signal.SIGKILL)

    def freeze_connections(self) -> int:
        stopped = self._stop_sessions()
        self._frozen += stopped
        return len(stopped)

    def thaw_connections(self) -> None:
        # By pid, since one that was stopped in the middle of its exec is no longer called sshd.
        self._machine.signal(self._frozen, signal.SIGCONT)
        self._frozen.clear()

    def fill_disk(self, inodes: bool) -> None:
        self.disk.fill(inodes)

    def free_disk(self) -> None:
        self.disk.free()

    def change_host_key(self) -> None:
        self._children.kill(self._listener)
        self.host_key = keys.generate(self._sshd_files / "host_key")
        self._start_sshd()
        self.await_sshd()

    def set_login_shell(self, path: str) -> None:
        (self._machine.root / "etc/passwd").write_text(accounts.passwd(self._plan.login, HOME, path))

    def configure_sshd(self, old: str, new: str) -> None:
        self._children.kill(self._listener)
        config = self._sshd_files / "config"
        config.write_text(config.read_text().replace(old, new) if old else f"{new}\n{config.read_text()}")
        self._start_sshd()
        self.await_sshd()

    def forbid_sudo(self) -> None:
        (self._machine.root / "etc/sudoers").write_text(accounts.sudoers(needs_password=True))

    def _start_sshd(self) -> None:
        (self._sshd_files / "pid").unlink(missing_ok=True)
        account = ROOT if self._plan.has_root else self._plan.login
        argv = [SSHD, "-D", "-f", f"{_SSHD_FOLDER}/config", "-E", f"{_SSHD_FOLDER}/log"]
        with open(os.devnull) as nothing, open(self._sshd_files / "log", "a") as log:
            stdio = [nothing.fileno(), log.fileno(), log.fileno()]
            self._listener = self._machine.spawn(argv, {}, "/", account, stdio)
        self._children.watch(self._listener)

    def _listener_pid(self) -> int:
        """As the machine itself numbers it."""
        return int((self._sshd_files / "pid").read_text())

    def _sessions(self) -> set[int]:
        if not self._machine.is_on:
            return set()
        return {pid for pid, line in self._machine.processes().items() if _is_sshd(line)} - {self._listener_pid()}

    def _stop_sessions(self) -> list[int]:
        """Lets go of any that became the user's shell between our look and our signal."""
        found = self._sessions()
        self._machine.signal(sorted(found), signal.SIGSTOP)
        stopped = found & self._sessions()
        self._machine.signal(sorted(found - stopped), signal.SIGCONT)
        return sorted(stopped)


def _is_sshd(command_line: str) -> bool:
    return command_line.startswith(("sshd", SSHD))
