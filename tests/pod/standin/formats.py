"""Nodes and queued resources as the API's JSON, in both directions."""

import json
import math
import os
import time
from datetime import datetime

from .resources import Json, Node, Refusal, Request, location, utc_time

_ALPHA_ONLY = ("autocheckpointEnabled", "bootDiskConfig", "provisioningModel", "bestEffort", "runDuration")


def describe_node(node: Node) -> Json:
    link = {"queuedResource": node.request.path} if node.request else {}
    health = {"health": node.health} if node.health else {}
    return _with_accelerator_type(node.settings) | link | health | {
        "name": node.path,
        "id": str(node.id),
        "state": node.state,
        "apiVersion": "V2",
        "createTime": node.created,
        "metadata": node.metadata,
        "networkEndpoints": [
            {"ipAddress": w.place.internal_address, "accessConfig": {"externalIp": w.place.address}, "port": 8470}
            for w in node.workers
        ],
    }


def _with_accelerator_type(settings: Json) -> Json:
    """A node that was asked for by --type and --topology has the usual name too."""
    if not (config := settings.get("acceleratorConfig")):
        return settings
    family = config["type"].lower().replace("_", "")
    chips = math.prod(map(int, config["topology"].split("x")))
    return settings | {"acceleratorType": f"{family}-{chips if family in ('v5litepod', 'v6e') else 2 * chips}"}


def describe_request(request: Request, by_count: bool = False, alpha: bool = False) -> Json:
    specs = [{"nodeId": name, "node": settings} for name, settings in request.specs.items()]
    if by_count:
        prefix = os.path.commonprefix(list(request.specs)).rpartition("-")[0]
        several = {"nodeCount": len(specs), "nodeIdPrefix": prefix}
        specs = [{"multiNodeParams" if alpha else "multisliceParams": several, "node": specs[0]["node"]}]
    state: Json = {"state": request.state}
    if request.initiator:
        state["stateInitiator"] = request.initiator
    if request.state == "FAILED":
        state["failedData"] = {"error": request.error or {"code": 4, "message": "The request was not fulfilled in time."}}
    policy = {"queueingPolicy": {"validUntilTime": utc_time(request.expires)}} if request.expires < math.inf else {}
    return request.settings | policy | {
        "name": request.path,
        "createTime": request.created,
        "state": state,
        "tpu": {"nodeSpec": [spec | {"parent": location(request.zone)} for spec in specs]},
    }


def guest_attributes(node: Node, body: Json) -> Json:
    chosen = [node.workers[int(index)] for index in body.get("workerIds", []) if index]
    attributes = []
    for worker in chosen or node.workers:
        kind, _, key = worker.host_key.partition(" ")
        items = [{"namespace": "deviceInfo", "key": "hostname", "value": worker.place.hostname}]
        if key:  # A worker that has never been on has none.
            items.append({"namespace": "hostkeys", "key": kind, "value": key})
        attributes.append({"queryValue": {"items": items}})
    return {"guestAttributes": attributes}


def without_alpha_fields(value: Json) -> Json:
    def keep(fields: Json) -> Json:
        return {key: item for key, item in fields.items() if key not in _ALPHA_ONLY}

    return json.loads(json.dumps(value), object_hook=keep)


def read_request(zone: str, name: str, body: Json) -> Request:
    if "spot" in body and body.get("provisioningModel") == "STANDARD":
        raise Refusal(400, "STANDARD provisioning model is incompatible with spot requests")
    is_spot = "spot" in body or body.get("provisioningModel") == "SPOT"
    scheduling = {"schedulingConfig": {"spot": True}} if is_spot else {}
    specs = {}
    for spec in body["tpu"]["nodeSpec"]:
        names = [spec.get("nodeId", name)]
        if several := spec.get("multisliceParams") or spec.get("multiNodeParams"):
            names = [f"{several.get('nodeIdPrefix', name)}-{index}" for index in range(several["nodeCount"])]
        specs |= dict.fromkeys(names, spec["node"] | scheduling)
    return Request(zone, name, specs, body, expires=_expiry(body.get("queueingPolicy", {})))


def _expiry(policy: Json) -> float:
    if duration := policy.get("validUntilDuration"):
        return time.time() + float(duration.removesuffix("s"))
    if moment := policy.get("validUntilTime"):
        return datetime.fromisoformat(moment).timestamp()
    return float("inf")
