"""Serves the mock API over HTTP, for gcloud."""

import json
import socketserver
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from .calls import Call, answer
from .cloud import Cloud
from .plan import Plan
from .vertex import Request, Vertex


class Api(socketserver.TCPServer):
    """Serves one request a connection from the supervisor's loop, which forks and so has no threads."""

    request_queue_size = 256

    def __init__(self, cloud: Cloud, plan: Plan) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.cloud, self.plan = cloud, plan
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"
        self.vertex = Vertex(plan, self.url)


class _Handler(BaseHTTPRequestHandler):
    server: Api
    timeout = 5

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            pass  # Tests kill gcloud at any moment.

    def do_GET(self) -> None:
        data = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if answered := self.server.vertex.answer(self.command, Request(self.path, self.headers["Content-Type"] or "", data)):
            return self._send(*answered)
        request = json.loads(data or "{}")
        path, _, query = self.path.partition("?")
        code, reply = answer(self.server.cloud, Call(self.command, path, dict(parse_qsl(query)), request))
        self._send(code, reply)

    def _send(self, code: int, reply: dict[str, Any]) -> None:
        self.send_response(code)
        for name, value in reply.pop("headers", {}).items():
            self.send_header(name, value)
        body = json.dumps(reply).encode()
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_DELETE = do_PATCH = do_POST = do_PUT = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """`Cloud.calls` is the log."""
