"""Google's side of the pod, as a test stages and inspects it. harness/pod.py documents each method."""

import itertools
import time
from dataclasses import dataclass

from . import formats
from .access import Access, Caller, check_who
from .client import Client
from .disk import empty
from .group import Group
from .machine import Children
from .names import QUEUED_RESOURCE, USER, ZONE, ZONES
from .plan import Plan
from .project import Project
from .resources import Json, Node, Refusal, Request
from .service import Service
from .storage import Storage
from .vms import Vms
from .worker import Worker

_OUTAGES = {
    401: "Request had invalid authentication credentials.",
    403: "The caller does not have permission.",
    409: "unable to queue the operation",
    429: "Quota exceeded for quota metric 'Requests' and limit 'Requests per minute'.",
    503: "The service is currently unavailable.",
}


@dataclass
class Outage:
    code: int
    method: str | None = None
    times: int | None = None
    after_effect: bool = False
    who: str | None = None

    def refusal(self) -> Refusal:
        return Refusal(self.code, _OUTAGES[self.code])


class Cloud:
    def __init__(self, plan: Plan, workers: list[Worker], client: Client, children: Children) -> None:
        slices = [list(group) for _, group in itertools.groupby(workers, lambda worker: worker.place.slice)]
        self.service = Service(slices, client.plain_key)
        is_regional = plan.group == "regional"
        self.group = Group(workers, is_regional, client.plain_key, client.gcloud_key) if plan.group else None
        self.vms = Vms(plan, children, client.plain_key)
        self.project = Project(self.service, self.group, self.vms)
        self.computers = [client]
        self.access, self.storage = Access(), Storage()
        self.has_expired_login = False
        self.queued_by_count = False
        self.calls: list[str] = []
        self.create_log: list[Json] = []
        self.delete_log: list[Json] = []
        self.vm_create_log: list[Json] = []
        self.vm_delete_log: list[Json] = []
        self._plan, self._workers, self._client, self._children = plan, workers, client, children
        self._outage: Outage | None = None

    def outage_for(self, method: str, caller: Caller) -> Outage | None:
        """The error that the next call meets, if any."""
        outage = self._outage
        if self.has_expired_login and caller.is_person:
            return Outage(401)
        if outage is None or outage.method not in (None, method) or outage.times == 0 or not caller.is_meant_by(outage.who):
            return None
        if outage.times:
            outage.times -= 1
        return outage

    # TPUs that come and go by other hands than the client's

    def add_first_tpu(self) -> None:
        self.add_tpu([workers[0].place.node for workers in self.service.slices], ZONE, {}, QUEUED_RESOURCE)

    def add_tpu(self, names: list[str], zone: str, settings: Json, request_name: str | None) -> None:
        kind = f"v4-{8 * len(self.service.slices[0])}"
        settings = {"acceleratorType": kind, "runtimeVersion": "tpu-ubuntu2204-base"} | settings
        request = None
        if request_name:
            request = Request(zone, request_name, dict.fromkeys(names, settings), state="ACTIVE")
            self.service.requests.append(request)
        self._boot([self.service.place(zone, name, settings, request) for name in names])

    def recreate(self) -> None:
        old = self._tenants(None)
        if not old:
            return self.add_first_tpu()
        self.service.remove(old)
        for request in {node.request for node in old if node.request}:
            request.nodes.clear()
            if request.state == "SUSPENDED":
                request.state, request.initiator = "ACTIVE", None
        self._boot([self.service.place(node.zone, node.name, node.settings, node.request) for node in old])

    def delete_tpu(self, slice_index: int | None) -> None:
        for node in self._tenants(slice_index):
            self.service.delete_node(node)

    def announce_preemption(self, slice_index: int | None, term: bool) -> list[int]:
        """Returns the ids of the nodes, so that `preempt` spares any that replace them meanwhile."""
        nodes = [node for node in self._tenants(slice_index) if node.state]
        for node in nodes if term else ():
            for worker in node.workers:
                worker.terminate_user()
        return [node.id for node in nodes]

    def preempt(self, ids: list[int]) -> None:
        nodes = [node for node in self._tenants(None) if node.id in ids and node.state]
        self.service.power_off(nodes)
        for node in nodes:
            node.state = "PREEMPTED"
            if node.request and node.request.is_alive:
                node.request.state, node.request.initiator = "SUSPENDED", "SERVICE"

    def lose_node(self, slice_index: int | None) -> None:
        self.service.remove(self._tenants(slice_index))

    def wipe(self) -> None:
        machines = [*self._workers, *self.vms.machines]
        for worker in machines:
            worker.power_off()
        for worker in machines:
            worker.wipe()
        empty(self._plan.bucket)

    def trust_host_keys(self) -> None:
        for computer in self.computers:
            computer.trust(self._known_hosts())

    # More machines on the user's side

    def add_computer(self) -> int:
        number = len(self.computers) + 1
        computer = Client(self._plan, self._children, self._client, f"-{number}")
        computer.trust(self._known_hosts())
        computer.power_on()
        self.computers.append(computer)
        return number

    def add_host(self, name: str) -> int:
        number = self.vms.add_host(name)
        self.trust_host_keys()
        return number

    # What the API says and allows

    def set_state(self, state: str | None, slice_index: int | None) -> None:
        for node in self._tenants(slice_index):
            node.state = state

    def set_health(self, health: str | None, slice_index: int | None) -> None:
        for node in self._tenants(slice_index):
            node.health = health

    def fail_request(self, code: int, message: str) -> None:
        request = self.service.requests[-1]
        request.state, request.initiator, request.error = "FAILED", "SERVICE", {"code": code, "message": message}
        self.service.remove(request.nodes)

    def set_queued_state(self, state: str | None, initiator: str | None) -> None:
        request = self.service.requests[-1]
        request.state, request.initiator = state, initiator

    def set_queued_by_count(self, on: bool) -> None:
        self.queued_by_count = on

    def expire_requests(self) -> None:
        for request in self.service.waiting_requests():
            request.expires = time.time() - 1

    def set_stockout(self, zone: str | None, on: bool) -> None:
        stockouts = self.service.stockouts
        (stockouts.update if on else stockouts.difference_update)([zone] if zone else ZONES)

    def set_quota(self, nodes: int, zone: str | None) -> None:
        self.service.quota |= dict.fromkeys([zone] if zone else ZONES, nodes)

    def set_create_seconds(self, seconds: float | None) -> None:
        self.service.create_seconds = seconds

    def expire_login(self, on: bool) -> None:
        self.has_expired_login = on

    def fail_api(self, code: int | None, method: str | None, times: int | None, after_effect: bool, who: str | None = None) -> None:
        check_who(who)
        if code is not None and code not in _OUTAGES:
            raise ValueError(f"the API can fail with {list(_OUTAGES)}, not {code}")
        self._outage = Outage(code, method, times, after_effect, who) if code else None

    # What has happened

    def api_calls(self) -> list[str]:
        return self.calls

    def creates(self) -> list[Json]:
        return self.create_log

    def deletes(self) -> list[Json]:
        return self.delete_log

    def vm_creates(self) -> list[Json]:
        return self.vm_create_log

    def vm_deletes(self) -> list[Json]:
        return self.vm_delete_log

    def most_alive(self) -> dict[str, int]:
        return self.service.most_alive

    def tpus(self) -> list[Json]:
        return [formats.describe_node(node) for node in self.service.nodes if node.state]

    def queued_resources(self) -> list[Json]:
        return [formats.describe_request(request) for request in self.service.requests if request.state]

    def _known_hosts(self) -> str:
        machines = [machine for machine in (*self._workers, *self.vms.hosts) if machine.host_key]
        return "".join(f"{m.place.address},{m.place.internal_address},{m.place.hostname} {m.host_key}\n" for m in machines)

    def _tenants(self, slice_index: int | None) -> list[Node]:
        return [node for index, node in sorted(self.service.tenants.items()) if slice_index in (None, index)]

    def _boot(self, nodes: list[Node]) -> None:
        for node in nodes:
            # gcloud finds its default key in place, which spares every test the upload.
            node.metadata = {"ssh-keys": f"{USER}:{self._client.gcloud_key} {USER}"}
        self.service.boot(nodes)
