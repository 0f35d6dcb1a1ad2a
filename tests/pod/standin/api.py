"""The part of the TPU and Compute Engine REST APIs that gcloud's ssh, scp and describe use."""

import json
import re
import socketserver
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from .cloud import Cloud, Node
from .names import PROJECT, QUEUED_RESOURCE, TPU, ZONE

Json = dict[str, Any]

_LOCATION = f"projects/{PROJECT}/locations/{ZONE}"
_PROJECT_PATH = re.compile(rf"/compute/\w+/projects/{PROJECT}")
_TPU_PATH = re.compile(rf"/(?P<version>v2\w*)/{_LOCATION}/(?P<kind>\w+)/(?P<name>[^/:]+)(?::(?P<verb>\w+))?")


def _describe_node(node: Node) -> Json:
    return {
        "name": f"{_LOCATION}/nodes/{node.name}",
        "id": str(node.id),
        "state": node.state,
        "health": "HEALTHY",
        "acceleratorType": f"v4-{8 * len(node.workers)}",
        "runtimeVersion": "tpu-ubuntu2204-base",
        "apiVersion": "V2",
        "metadata": node.metadata,
        "networkEndpoints": [
            {"ipAddress": w.place.internal_address, "accessConfig": {"externalIp": w.place.address}, "port": 8470}
            for w in node.workers
        ],
    }


def _describe_queued_resource(cloud: Cloud, version: str) -> Json:
    if cloud.queued_by_count:
        field = "multiNodeParams" if "alpha" in version else "multisliceParams"
        specs = [{field: {"nodeCount": len(cloud.nodes), "nodeIdPrefix": TPU}}]
    else:
        specs = [{"nodeId": name} for name in cloud.nodes]
    return {
        "name": f"{_LOCATION}/queuedResources/{QUEUED_RESOURCE}",
        "state": {"state": cloud.queued_state},
        "tpu": {"nodeSpec": [spec | {"parent": _LOCATION} for spec in specs]},
    }


def _guest_attributes(node: Node, request: Json) -> Json:
    chosen = [node.workers[int(index)] for index in request.get("workerIds", []) if index]
    attributes = []
    for worker in chosen or node.workers:
        kind, key = worker.host_key.split()
        items = [
            {"namespace": "deviceInfo", "key": "hostname", "value": worker.place.hostname},
            {"namespace": "hostkeys", "key": kind, "value": key},
        ]
        attributes.append({"queryValue": {"items": items}})
    return {"guestAttributes": attributes}


def _finished_operation(node: Node) -> Json:
    response = {"name": f"{_LOCATION}/nodes/{node.name}"}
    return {"name": f"{_LOCATION}/operations/{node.name}", "done": True, "response": response}


def _find(cloud: Cloud, method: str, path: str, request: Json) -> Json | None:
    if _PROJECT_PATH.fullmatch(path):
        return {"name": PROJECT, "commonInstanceMetadata": {}}
    if not (parts := _TPU_PATH.fullmatch(path)):
        return None
    if (parts["kind"], parts["name"]) == ("queuedResources", QUEUED_RESOURCE) and cloud.queued_state:
        return _describe_queued_resource(cloud, parts["version"])
    node = cloud.nodes.get(parts["name"])
    if node is None or node.state is None:
        return None
    match method, parts["kind"], parts["verb"]:
        case "GET", "nodes", None:
            return _describe_node(node)
        case "POST", "nodes", "getGuestAttributes":
            return _guest_attributes(node, request)
        case "PATCH", "nodes", None:
            cloud.set_metadata(node, request["metadata"])
            return _finished_operation(node)
        case "GET", "operations", None:
            return _finished_operation(node)
    return None


def _error(code: HTTPStatus, status: str, message: str) -> tuple[HTTPStatus, Json]:
    return code, {"error": {"code": code, "status": status, "message": message}}


def _answer(cloud: Cloud, method: str, path: str, request: Json) -> tuple[HTTPStatus, Json]:
    cloud.calls.append(f"{method} {path}")
    if cloud.login_expired:
        return _error(HTTPStatus.UNAUTHORIZED, "UNAUTHENTICATED", "Request had invalid authentication credentials.")
    if found := _find(cloud, method, path, request):
        return HTTPStatus.OK, found
    return _error(HTTPStatus.NOT_FOUND, "NOT_FOUND", f"Resource '{path.split('/', 2)[-1]}' was not found")


class Api(socketserver.TCPServer):
    """Serves one request a connection from the supervisor's loop, which forks and so has no threads."""

    request_queue_size = 256

    def __init__(self, cloud: Cloud) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.cloud = cloud
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"


class _Handler(BaseHTTPRequestHandler):
    server: Api
    timeout = 5

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            pass  # Tests kill gcloud at any moment.

    def do_GET(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        code, answer = _answer(self.server.cloud, self.command, self.path.partition("?")[0], request)
        body = json.dumps(answer).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_PATCH = do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """`Cloud.calls` is the log."""
