"""Compute Engine's metadata server. On each machine, $GCE_METADATA_HOST and metadata.google.internal lead to it."""

import contextlib
import json
import socketserver
from http.server import BaseHTTPRequestHandler
from typing import Any

from . import formats
from .access import Caller
from .cloud import Cloud
from .names import DEFAULT_ACCOUNT, PROJECT, PROJECT_NUMBER, ZONE
from .resources import Node

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class MetadataServer(socketserver.TCPServer):
    """It tells the machines apart by the address that they ask at, which is their own."""

    request_queue_size = 256

    def __init__(self, cloud: Cloud) -> None:
        super().__init__(("", 80), _Handler)
        self._cloud = cloud

    def values_at(self, address: str) -> dict[str, str]:
        """By their paths below /computeMetadata/v1/."""
        group = self._cloud.group
        for member in group.vms if group else ():
            if member.worker.place.internal_address == address:
                return _values(member.id, member.name, ZONE, group.tpu_attributes(member), Caller("tpu", DEFAULT_ACCOUNT))
        for node in self._cloud.service.tenants.values():
            for worker in node.workers:
                if worker.place.internal_address == address:
                    account = node.settings.get("serviceAccount", {})
                    caller = Caller("tpu", account.get("email") or DEFAULT_ACCOUNT, _SCOPE in (account.get("scope") or [_SCOPE]))
                    attributes = node.metadata | _tpu_attributes(node, worker.place.index)
                    return _values(node.id * 10_000 + worker.place.index, worker.place.hostname, node.zone, attributes, caller)
        for vm in self._cloud.vms.alive:
            if vm.machine.place.internal_address == address:
                caller = Caller("keeper", vm.account, _SCOPE in vm.scopes) if vm.account else None
                return _values(vm.id, vm.name, vm.zone, vm.metadata, caller)
        return {}


def _tpu_attributes(node: Node, index: int) -> dict[str, str]:
    kind = formats.describe_node(node).get("acceleratorType", "")
    env = {"ACCELERATOR_TYPE": kind, "CONSUMER_PROJECT_ID": PROJECT, "NODE_ID": node.name, "WORKER_ID": index, "ZONE": node.zone}
    return ({"queued-resource-name": node.request.path} if node.request else {}) | {
        "accelerator-type": kind,
        "agent-worker-number": str(index),
        "instance-id": node.name,
        "tpu-env": "".join(f"{key}: '{value}'\n" for key, value in env.items()),
    }


def _values(number: int, name: str, zone: str, attributes: dict[str, str], caller: Caller | None) -> dict[str, str]:
    values = {f"instance/attributes/{key}": value for key, value in attributes.items()} | {
        "instance/id": str(number),
        "instance/name": name,
        "instance/zone": f"projects/{PROJECT_NUMBER}/zones/{zone}",
        "instance/service-accounts/": f"{caller.account}/\ndefault/\n" if caller else "",
        "project/project-id": PROJECT,
        "project/numeric-project-id": PROJECT_NUMBER,
        "universe/universe-domain": "googleapis.com",
    }
    for alias in ("default", caller.account) if caller else ():
        folder = f"instance/service-accounts/{alias}/"
        scopes = [_SCOPE] if caller.has_all_scopes else ["https://www.googleapis.com/auth/devstorage.read_only"]
        values[folder] = json.dumps({"aliases": ["default"], "email": caller.account, "scopes": scopes})
        values[f"{folder}email"] = caller.account
        values[f"{folder}token"] = json.dumps({"access_token": caller.token, "expires_in": 3599, "token_type": "Bearer"})
    return values


class _Handler(BaseHTTPRequestHandler):
    server: MetadataServer
    timeout = 5

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # A machine may lose its power at any moment.
            super().handle()

    def do_GET(self) -> None:
        values = self.server.values_at(self.connection.getsockname()[0])
        value = values.get(self.path.partition("?")[0].removeprefix("/computeMetadata/v1/"))
        if self.headers["Metadata-Flavor"] != "Google":
            return self.send_error(403)
        if value is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Metadata-Flavor", "Google")
        self.send_header("Content-Type", "application/json" if value.startswith("{") else "application/text")
        self.end_headers()
        self.wfile.write(value.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """It keeps no log."""
