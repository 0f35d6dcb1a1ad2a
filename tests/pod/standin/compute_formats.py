"""The parts of Compute Engine's JSON that the group and single VMs share."""

from .names import PROJECT
from .resources import Json
from .worker import Worker

LINK = f"https://www.googleapis.com/compute/v1/projects/{PROJECT}"


def metadata_of(values: dict[str, str]) -> Json:
    return {"fingerprint": "AAAA", "items": [{"key": key, "value": value} for key, value in values.items()]}


def values_in(metadata: Json) -> dict[str, str]:
    return {item["key"]: item["value"] for item in metadata.get("items", [])}


def scope_field(scope: str) -> Json:
    """`zones/Z` as the `zone` of a resource, `regions/R` as its `region`."""
    return {} if scope == "global" else {scope.partition("s/")[0]: f"{LINK}/{scope}"}


def operation(scope: str, target: str = "", status: str = "RUNNING") -> Json:
    """Its name holds its target, so none need be remembered."""
    name = f"on-{target.encode().hex()}"
    links = {"targetLink": f"{LINK}/{scope}/{target}" if target else LINK, "selfLink": f"{LINK}/{scope}/operations/{name}"}
    return scope_field(scope) | links | {"name": name, "operationType": "update", "status": status}


def guest_attributes(machine: Worker) -> Json:
    kind, _, key = machine.host_key.partition(" ")
    return {"queryValue": {"items": [{"namespace": "hostkeys", "key": kind, "value": key}]}}
