"""Machines that are no TPU: single VMs, and plain ssh hosts. harness/machines.py documents what tests stage."""

import os
import re
from dataclasses import dataclass, field

from .access import Caller
from .group import timestamp
from .machine import Children
from .names import DEFAULT_ACCOUNT, HOST_USER, PROJECT, USER_ACCOUNT, SidePlace
from .plan import Plan
from .resources import Json, Refusal
from .worker import OWN_FILES, Worker

_NOT_IN_THE_IMAGE = ("rsync", "git", "crontab")


@dataclass(eq=False)
class SingleVm:
    zone: str
    settings: Json  # As it was asked for.
    machine: Worker
    id: int
    metadata: dict[str, str]
    status: str | None = "RUNNING"  # None: there is no such VM.
    created: str = field(default_factory=timestamp)

    @property
    def name(self) -> str:
        return self.settings["name"]

    @property
    def account(self) -> str | None:
        email = (self.settings.get("serviceAccounts") or [{}])[0].get("email")
        return DEFAULT_ACCOUNT if email == "default" else email

    @property
    def scopes(self) -> list[str]:
        return self.settings["serviceAccounts"][0].get("scopes", [])


class Vms:
    def __init__(self, plan: Plan, children: Children, plain_key: str) -> None:
        self.machines: list[Worker] = []  # Every one that there has been.
        self.hosts: list[Worker] = []
        self._plan, self._children, self._plain_key = plan, children, plain_key
        self._vms: list[SingleVm] = []
        self._project_keys: list[str] = []

    @property
    def alive(self) -> list[SingleVm]:
        return [vm for vm in self._vms if vm.status]

    def find(self, zone: str, name: str) -> SingleVm | None:
        return next((vm for vm in self.alive if (vm.zone, vm.name) == (zone, name)), None)

    def create(self, zone: str, settings: Json, metadata: dict[str, str]) -> None:
        name = settings["name"]
        if not self._plan.has_root:
            raise Refusal(400, "The stand-in pod needs root to make a VM; run with POD_SUDO=1.")
        if not re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name):
            raise Refusal(400, f"Invalid value for field 'resource.name': '{name}'.")
        for key, value in settings.get("labels", {}).items():
            if not re.fullmatch(r"[a-z][-_a-z0-9]{0,62}=[-_a-z0-9]{0,63}", f"{key}={value}"):
                raise Refusal(400, f"Invalid value for field 'resource.labels': ''. Label '{key}' violates format constraints.")
        if self.find(zone, name):
            raise Refusal(409, f"The resource 'projects/{PROJECT}/zones/{zone}/instances/{name}' already exists")
        machine = self._new_machine(name, {})
        vm = SingleVm(zone, settings, machine, 9000 + machine.place.index, metadata)
        self._vms.append(vm)
        self.install_keys()
        machine.reboot()
        for program in _NOT_IN_THE_IMAGE:
            machine.remove_program(program)
        self._run_startup_script(vm)

    def set_project_keys(self, entries: list[str]) -> None:
        self._project_keys = entries
        self.install_keys()

    def install_keys(self) -> None:
        for vm in self.alive:
            is_blocked = vm.metadata.get("block-project-ssh-keys", "").lower() == "true"
            vm.machine.authorize([*vm.metadata.get("ssh-keys", "").splitlines(), *([] if is_blocked else self._project_keys)])

    # What tests stage and inspect. A number is an index of `machines`.

    def add_host(self, name: str) -> int:
        login = {"core/account": USER_ACCOUNT, "core/project": PROJECT, "core/check_gce_metadata": "0"}
        host = self._new_machine(name, login | {"auth/access_token_file": f"{OWN_FILES}/token"})
        (host.own_files / "token").write_text(Caller("host").token)
        host.authorize([f"{HOST_USER}:{self._plain_key}"])
        host.reboot()
        self.hosts.append(host)
        return host.place.index

    def listing(self) -> list[Json]:
        return [
            {"number": vm.machine.place.index, "name": vm.name, "zone": vm.zone, "status": vm.status, "account": vm.account}
            | {"metadata": vm.metadata, "settings": vm.settings}
            for vm in self.alive
        ]

    def reset(self, number: int) -> None:
        vm = self._on(number)
        vm.status = "RUNNING"
        vm.machine.reboot()
        self._run_startup_script(vm)

    def stop(self, number: int, status: str | None) -> None:
        vm = self._on(number)
        vm.status = status
        vm.machine.power_off()

    def startup_log(self, number: int) -> str:
        return (self.machines[number].own_files / "startup-log").read_text(errors="replace")

    def _on(self, number: int) -> SingleVm:
        (vm,) = (vm for vm in self.alive if vm.machine is self.machines[number])
        return vm

    def _new_machine(self, name: str, gcloud_properties: dict[str, str]) -> Worker:
        machine = Worker(self._plan, SidePlace(name, 0, len(self.machines)), self._children, gcloud_properties)
        machine.provision()
        self.machines.append(machine)
        return machine

    def _run_startup_script(self, vm: SingleVm) -> None:
        script = vm.machine.own_files / "startup-script"
        script.write_text(vm.metadata.get("startup-script", ""))
        script.chmod(0o700)
        with open(os.devnull) as nothing, open(script.with_name("startup-log"), "a") as log:
            # Through bash, which runs a script that has no #! itself.
            argv = ["bash", "--norc", "-c", f"{OWN_FILES}/{script.name}"]
            vm.machine.start_service(argv, [nothing.fileno(), log.fileno(), log.fileno()])
