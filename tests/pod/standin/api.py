"""Serves the mock API over HTTP, for gcloud."""

import contextlib
import io
import json
import re
import selectors
import socket
import socketserver
import time
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from . import storage_calls
from .access import Caller
from .calls import Call, answer
from .cloud import Cloud
from .names import API_ADDRESS, API_URL
from .plan import Plan
from .vertex import Request, Vertex

_PATIENCE_SECONDS = 5


class Api(socketserver.TCPServer):
    """Serves one request a connection from the supervisor's loop, which forks and so has no threads.

    So that neither holds up the pod, a call to slow storage waits in a list, and a reply goes out as it is read.
    """

    request_queue_size = 256

    def __init__(self, cloud: Cloud, plan: Plan, events: selectors.BaseSelector) -> None:
        super().__init__(API_ADDRESS, _Handler)
        self.cloud = cloud
        self.vertex = Vertex(plan, API_URL)
        self.storage = storage_calls.StorageCalls(cloud.storage, cloud.access)
        self._events = events
        self._waiting: dict[socket.socket, tuple[Caller, float]] = {}
        events.register(self, selectors.EVENT_READ, self._accept)

    def advance(self) -> bool:
        """Serves the calls that have waited long enough. Returns whether any is left."""
        for connection, (caller, since) in list(self._waiting.items()):
            delay = self.cloud.storage.delay_for(caller)
            if delay is not None and time.monotonic() >= since + delay:
                del self._waiting[connection]
                self._serve(connection)
        return bool(self._waiting)

    def _accept(self) -> None:
        connection, _ = self.socket.accept()
        self._events.register(connection, selectors.EVENT_READ, lambda: self._sort(connection))

    def _sort(self, connection: socket.socket) -> None:
        self._events.unregister(connection)
        head = ""
        with contextlib.suppress(ConnectionError):
            head = connection.recv(8192, socket.MSG_PEEK).decode("latin-1")
        if "/storage/v1/" in head.partition("\n")[0]:
            token = re.search(r"^authorization: (.*)\r$", head, re.I | re.M)
            self._waiting[connection] = (Caller.of(token[1] if token else ""), time.monotonic())
        else:
            self._serve(connection)

    def _serve(self, connection: socket.socket) -> None:
        try:
            unsent = memoryview(_Handler(connection, API_ADDRESS, self).reply)
        except Exception:
            self.handle_error(connection, API_ADDRESS)
            return connection.close()

        def send_some() -> None:
            nonlocal unsent
            try:
                unsent = unsent[connection.send(unsent) :]
            except ConnectionError:
                unsent = unsent[:0]
            if not unsent:
                self._events.unregister(connection)
                self.shutdown_request(connection)

        connection.setblocking(False)
        self._events.register(connection, selectors.EVENT_WRITE, send_some)
        send_some()


class _Handler(BaseHTTPRequestHandler):
    server: Api
    timeout = _PATIENCE_SECONDS

    def handle(self) -> None:
        self.wfile = io.BytesIO()
        with contextlib.suppress(ConnectionError):  # Tests kill gcloud at any moment.
            super().handle()
        self.reply = self.wfile.getvalue()

    def do_GET(self) -> None:
        length = int(self.headers["Content-Length"] or 0)
        data = self.rfile.read(length)
        if len(data) < length:
            return
        cloud = self.server.cloud
        # The bucket that Cloud Build stages in is vertex.py's.
        if storage_calls.PATH.fullmatch(self.path) and "command/gcloud.builds" not in self.headers.get("User-Agent", ""):
            stored = self.server.storage.answer(self.command, self.path, self.headers, data, cloud.has_expired_login)
            return self._send(stored.code, stored.body, stored.headers)
        if answered := self.server.vertex.answer(self.command, Request(self.path, self.headers["Content-Type"] or "", data)):
            code, reply = answered
            return self._send(code, reply, reply.pop("headers", {}))
        path, _, query = self.path.partition("?")
        caller = Caller.of(self.headers.get("Authorization", ""))
        self._send(*answer(cloud, Call(self.command, path, dict(parse_qsl(query)), json.loads(data or "{}"), caller)), {})

    def _send(self, code: int, reply: dict[str, Any] | bytes, headers: dict[str, str]) -> None:
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, value)
        is_json = isinstance(reply, dict)
        body = json.dumps(reply).encode() if is_json else reply
        self.send_header("Content-Type", "application/json" if is_json else "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_DELETE = do_PATCH = do_POST = do_PUT = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """`Cloud.calls` and `Storage.log` are the logs."""
