"""The managed instance group of a pod, seen from a test."""

from pathlib import Path

from standin import names

from .control import Control


class Group:
    """test-mig, at first a spot tpu7x slice of all the workers. `flags` aim tpu-config at it.

    The order of its VMs' names is never that of the workers. New VMs have empty disks and new host keys, but
    the same addresses and hostnames.
    """

    def __init__(self, folder: Path, scope: str) -> None:
        place = ["--region", names.REGION] if scope == "regional" else ["--tpu_zone", names.ZONE]
        self.flags = ["--instance_group", names.GROUP, *place]
        self._control = Control(folder, "group")

    def set(self, **traits: object) -> None:
        """Changes what it is like, from these defaults:

        machine="tpu7x-standard-4t", spot=True
        is_slice=True                 Otherwise it has no workload policy, any size, and each TPU is worker 0.
        repairs=False                 What it says that it does about a failed VM; see `recreate_vm`.
        numbers=None                  Each VM's worker number or None, in place of 0, 1, ...
        api_shows_numbers=True        Otherwise only the VMs' metadata server has them.
        metadata={}                   More for each VM, such as block-project-ssh-keys.
        project_is_writable=True      Whether gcloud may add a key to the project.
        stockout=False                New VMs are listed, and do not come.
        has_swapped_addresses=False   The API gives each VM the addresses of another.
        slice_state="ACTIVE"          "FAILED" lasts until it is resized to 0.
        """
        self._control("set_traits", traits)

    def set_status(self, status: str, action: str = "NONE", rank: int | None = None, seconds_ago: float = 0) -> None:
        """Of every VM, or of one. RUNNING boots it with its disk; any other cuts the power.

        "TERMINATED" is what its owner does; see `preempt`.
        """
        self._control("set_status", status, action, rank, seconds_ago)

    def preempt(self, status: str = "TERMINATED") -> None:
        """Cuts the power of every VM, and logs an operation compute.instances.preempted for one of them."""
        self._control("preempt", status)

    def recreate_vm(self, rank: int) -> None:
        """The group makes it again under its old name."""
        self._control("recreate_vm", rank)

    def fill(self, size: int) -> None:
        """Someone else resizes it. This is in no log."""
        self._control("fill", size)

    def resizes(self) -> list[int]:
        """Each size that was asked of the API."""
        return self._control("resizes")

    def names(self) -> list[str]:
        """Of its VMs, in the workers' order."""
        return self._control("names")
