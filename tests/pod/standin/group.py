"""A managed instance group on the workers of the first slice. harness/group.py documents what tests stage."""

import itertools
import random
import string
import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone

from .names import GROUP, REGION, USER, ZONE
from .resources import Refusal
from .worker import Worker


def timestamp(seconds_ago: float = 0) -> str:
    """Compute Engine gives Pacific time."""
    moment = datetime.now(timezone(timedelta(hours=-8))) - timedelta(seconds=seconds_ago)
    return moment.isoformat(timespec="milliseconds")


@dataclass
class Vm:
    name: str
    worker: Worker
    id: int = 0
    status: str = ""  # Empty while the group has only its name.
    action: str = "CREATING"
    created: str = ""
    started: str = ""
    stopped: str = ""
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass
class Traits:
    machine: str = "tpu7x-standard-4t"
    spot: bool = True
    is_slice: bool = True
    repairs: bool = False
    numbers: list[int | None] | None = None
    api_shows_numbers: bool = True
    metadata: dict[str, str] = field(default_factory=dict)
    project_is_writable: bool = True
    stockout: bool = False
    has_swapped_addresses: bool = False
    slice_state: str = "ACTIVE"


class Group:
    def __init__(self, workers: list[Worker], is_regional: bool, plain_key: str, gcloud_key: str) -> None:
        self.scope = f"regions/{REGION}" if is_regional else f"zones/{ZONE}"
        self.traits = Traits()
        self.size = 0
        self.vms: list[Vm] = []  # In the workers' order.
        # gcloud finds its default key in place, which spares every test the upload.
        self.project_metadata = {"ssh-keys": f"{USER}:{gcloud_key} pod"}
        self.preemptions: list[tuple[int, str]] = []  # The id of a VM, and when.
        self._workers, self._plain_key = workers, plain_key
        self._ids = itertools.count(8001)
        self._resizes: list[int] = []
        self._due = 0.0

    # What tests stage and inspect

    def set_traits(self, changes: dict[str, object]) -> None:
        self.traits = Traits(**vars(self.traits) | changes)
        self.install_keys()

    def set_status(self, status: str, action: str, rank: int | None, seconds_ago: float) -> None:
        for vm in self.vms if rank is None else [self.vms[rank]]:
            vm.status, vm.action = status, action
            if status == "TERMINATED":
                vm.stopped = timestamp(seconds_ago)
            if status != "RUNNING":
                vm.worker.power_off()
            else:
                vm.started = timestamp()
                vm.worker.reboot()

    def preempt(self, status: str) -> None:
        self.preemptions.append((self.vms[-1].id, timestamp()))
        self.set_status(status, "NONE", None, 0)

    def recreate_vm(self, rank: int) -> None:
        self._boot([self.vms[rank]])

    def fill(self, size: int) -> None:
        """Someone else resizes it, and that takes no time."""
        self._resize(size)
        self._due = 0
        self.advance()

    def resizes(self) -> list[int]:
        return self._resizes

    def names(self) -> list[str]:
        return [vm.name for vm in self.vms]

    # The service

    def resize(self, size: int) -> None:
        self._resizes.append(size)
        whole = len(self._workers)
        if size > whole or (self.traits.is_slice and size not in (0, whole)):
            raise Refusal(400, f"Invalid value for field 'size': '{size}'. There is room for {whole} VMs.")
        if self.traits.is_slice and size > self.size and self.vms:
            raise Refusal(400, "A group in bulk mode can grow only when it has no VMs.")
        self._resize(size)

    def advance(self) -> bool:
        """VMs come and go a moment after the resize has returned. Says whether time alone may bring more."""
        if time.monotonic() >= self._due:
            del self.vms[self.size :]
            if not self.traits.stockout:
                self._boot([vm for vm in self.vms if not vm.status])
        return len(self.vms) != self.size or not all(vm.status for vm in self.vms)

    def tpu_attributes(self, vm: Vm) -> dict[str, str]:
        """What a TPU's machine finds in its metadata."""
        index = self.vms.index(vm)
        number = self.traits.numbers[index] if self.traits.numbers else index * self.traits.is_slice
        if number is None or not self.traits.machine.startswith("tpu"):
            return {}
        kind = f"tpu7x-{8 * (len(self._workers) if self.traits.is_slice else 1)}"
        tpu_env = f"ACCELERATOR_TYPE: '{kind}'\nWORKER_ID: '{number}'\nZONE: '{ZONE}'\n"
        return {"accelerator-type": kind, "agent-worker-number": str(number), "tpu-env": tpu_env}

    def install_keys(self) -> None:
        """The guest agent's job."""
        for vm in self.vms:
            own = self.traits.metadata | vm.metadata
            sources = [own] if own.get("block-project-ssh-keys", "").lower() == "true" else [own, self.project_metadata]
            entries = [line for source in sources for line in source.get("ssh-keys", "").splitlines()]
            vm.worker.authorize([f"{USER}:{self._plain_key}", *entries])

    def _resize(self, size: int) -> None:
        self.size, self._due = size, time.monotonic() + 0.3
        if size == 0:
            self.traits.slice_state = "ACTIVE"
        for vm in self.vms[size:]:
            vm.worker.power_off()
            vm.action = "DELETING"
        workers = self._workers[len(self.vms) : size]
        names = sorted({f"{GROUP}-{''.join(random.choices(string.ascii_lowercase, k=8))}" for _ in workers})
        # So the order of the names is never that of the workers.
        self.vms += map(Vm, names[1:] + names[:1], workers)

    def _boot(self, vms: list[Vm]) -> None:
        for vm in vms:
            vm.worker.power_off()
            vm.worker.wipe()
            vm.worker.provision()
            vm.worker.power_on()
            vm.id, vm.status, vm.action, vm.created, vm.metadata = next(self._ids), "RUNNING", "NONE", timestamp(), {}
            vm.started, vm.stopped = vm.created, ""
        for worker in (vm.worker for vm in vms):
            worker.await_sshd()
        if vms:
            self.install_keys()
