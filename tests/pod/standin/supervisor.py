"""Process 1 of the pod: starts the machines, then answers requests until the command ends.

A request on $POD/control is {"to": TARGET, "call": METHOD, "args": [...]}, where TARGET is "cloud", "group",
"access", "storage", "vms", "project", "client", "computer-N", "machine-N" or a worker's rank.
The reply is {"result": ...} or {"error": ...}. Two calls carry open files:
`spawn` takes stdio, returns a pidfd and later sends the exit status; `open_var_tmp` returns the folder.
"""

import contextlib
import os
import selectors
import signal
import socket
from pathlib import Path
from typing import Any

from . import link, linux, wire
from .api import Api
from .client import Client
from .cloud import Cloud
from .machine import Children
from .metadata_server import MetadataServer
from .plan import SCRATCH, Plan
from .worker import Worker

_TICK_SECONDS = 0.05


def _isolate(plan: Plan) -> None:
    linux.set_propagation("/", linux.MS_REC | linux.MS_PRIVATE)
    linux.mount("proc", "/proc")
    linux.mount("tmpfs", "/run", "mode=755")
    linux.raise_loopback()
    # A setting of our network namespace alone: it lets an sshd that is not root have port 22.
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    SCRATCH.mkdir()
    (plan.folder / "workers").mkdir(parents=True)
    (plan.folder / "hosts").write_text("".join(f"{place.address}\n" for place in plan.places))
    plan.caller.own(plan.folder, plan.folder / "workers", plan.folder / "hosts")
    plan.bucket.mkdir()
    plan.login.own(plan.bucket)


class Supervisor:
    def __init__(self, plan: Plan) -> None:
        _isolate(plan)
        if plan.link:
            link.start(plan, plan.link)
        self._children = Children()
        self._client = Client(plan, self._children)
        workers = [Worker(plan, place, self._children) for place in plan.places]
        cloud = self._cloud = Cloud(plan, workers, self._client, self._children)
        self._service = cloud.service
        self._group = cloud.group
        self._metadata = MetadataServer(cloud)
        self._targets = {"cloud": cloud, "group": cloud.group, "client": self._client, **dict(enumerate(workers))}
        self._targets |= {"access": cloud.access, "storage": cloud.storage, "vms": cloud.vms, "project": cloud.project}
        self._events = selectors.DefaultSelector()
        self._api = Api(cloud, plan, self._events)
        self._client.power_on()
        if plan.has_tpu and cloud.group:
            cloud.group.fill(len(workers))
        elif plan.has_tpu:
            cloud.add_first_tpu()
        cloud.trust_host_keys()
        self._control = socket.create_server(str(plan.folder / "control"), family=socket.AF_UNIX)
        plan.caller.own(plan.folder / "control")

    def run(self, command: list[str]) -> int:
        """Returns the command's status as a shell would give it."""
        wakeup, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        events = self._events
        events.register(wakeup, selectors.EVENT_READ, lambda: os.read(wakeup, 4096))
        events.register(self._control, selectors.EVENT_READ, self._serve_request)
        events.register(self._metadata, selectors.EVENT_READ, self._metadata.handle_request)

        ended: list[int] = []
        self._children.watch(self._client.spawn(command, {}, os.getcwd()), ended.append)
        is_busy = False
        while not ended:
            for key, _ in events.select(_TICK_SECONDS if is_busy else None):
                key.data()
            is_busy = self._api.advance() | self._service.advance() | bool(self._group and self._group.advance())
            self._children.reap()
        return ended[0] if ended[0] >= 0 else 128 - ended[0]

    def _serve_request(self) -> None:
        connection, _ = self._control.accept()
        with contextlib.ExitStack() as opened, contextlib.suppress(ConnectionError):
            opened.enter_context(connection)
            request, given = wire.receive(connection)
            returned: list[int] = []
            try:
                result, returned = self._perform(request, given, connection)
                reply = {"result": result}
            except Exception as error:
                reply = {"error": f"{type(error).__name__}: {error}"}
            for file in given + returned:
                opened.callback(os.close, file)
            wire.send(connection, reply, returned)

    def _target(self, name: str | int) -> Any:
        match str(name).split("-"):
            case ["machine", number]:
                return self._cloud.vms.machines[int(number)]
            case ["computer", number]:
                return self._cloud.computers[int(number) - 1]
        return self._targets[name]

    def _perform(self, request: dict[str, Any], given: list[int], connection: socket.socket) -> tuple[Any, list[int]]:
        target = self._target(request["to"])
        match request["call"]:
            case "spawn":
                pid = target.spawn(*request["args"], given)
                waiter = connection.dup()
                self._children.watch(pid, lambda status: _report_exit(waiter, status))
                return None, [os.pidfd_open(pid)]
            case "open_var_tmp":
                return None, [os.open(target.disk.var_tmp, os.O_RDONLY)]
            case method:
                return getattr(target, method)(*request["args"]), []


def _report_exit(connection: socket.socket, status: int) -> None:
    with connection, contextlib.suppress(ConnectionError):
        wire.send(connection, status)
