"""The pod's machines that are no TPU, seen from a test. They need root."""

from pathlib import Path
from typing import Any

from standin.names import HOST_USER, SidePlace

from .control import Control
from .worker import Worker


class Vm(Worker):
    """A VM that `gcloud compute instances create` made, with all the methods of a worker.

    `name`, `zone`, `status`, `account`, `labels`, `metadata` and `settings` (the body of its create) are as they
    were when it was listed. It has gcloud, as its service account, but no rsync, git, cron or systemd. Root runs
    its startup-script at each boot, with no $HOME. /home, /root, /var and /etc outlast a reboot.
    """

    def __init__(self, folder: Path, listed: dict[str, Any]) -> None:
        self._number, self._vms = listed["number"], Control(folder, "vms")
        self.name, self.zone, self.status, self.account = (listed[key] for key in ("name", "zone", "status", "account"))
        self.metadata, self.settings = listed["metadata"], listed["settings"]
        self.labels = self.settings.get("labels", {})
        super().__init__(folder, f"machine-{self._number}", SidePlace(self.name, 0, self._number))

    def reboot(self) -> None:
        """Returns once sshd listens and the startup script has begun."""
        self._vms("reset", self._number)

    def power_off(self, status: str = "TERMINATED") -> None:
        """Until `reboot`. The API then gives it this status; "RUNNING" is a VM that hangs."""
        self._vms("stop", self._number, status)

    def lose(self) -> None:
        """It is gone for good, and not found. This is in no log."""
        self._vms("stop", self._number, None)

    def startup_log(self) -> str:
        """What the startup script has printed, over all boots."""
        return self._vms("startup_log", self._number)


class Host(Worker):
    """A lab's server, with all the methods of a worker. Each client computer can `ssh` to `destination`.

    That login is `USER`, not tester, so use `sh(script, user=host.USER)`. Its gcloud is logged in as the user,
    and has no ssh key yet. No systemd or cron runs there, so nothing starts by itself after a `reboot`.
    """

    USER = HOST_USER

    def __init__(self, folder: Path, name: str, number: int) -> None:
        super().__init__(folder, f"machine-{number}", SidePlace(name, 0, number))
        self.destination = f"{self.USER}@{self.address}"
