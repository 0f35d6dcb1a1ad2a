"""Compute Engine's metadata server, for the VMs of the group. $GCE_METADATA_HOST leads each to it."""

import socketserver
from http.server import BaseHTTPRequestHandler
from typing import Any

from .group import Group


class MetadataServer(socketserver.TCPServer):
    """It tells the VMs apart by the address that they ask at, which is their own."""

    request_queue_size = 256

    def __init__(self, group: Group) -> None:
        super().__init__(("", 0), _Handler)
        self.group = group
        group.metadata_port = self.server_address[1]

    def values_at(self, address: str) -> dict[str, str]:
        for vm in self.group.vms:
            if vm.worker.place.internal_address == address:
                attributes = self.group.tpu_attributes(vm)
                return {"id": str(vm.id)} | {f"attributes/{key}": value for key, value in attributes.items()}
        return {}


class _Handler(BaseHTTPRequestHandler):
    server: MetadataServer
    timeout = 5

    def do_GET(self) -> None:
        values = self.server.values_at(self.connection.getsockname()[0])
        value = values.get(self.path.removeprefix("/computeMetadata/v1/instance/"))
        if self.headers["Metadata-Flavor"] != "Google":
            return self.send_error(403)
        if value is None:
            return self.send_error(404)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(value.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """It keeps no log."""
