"""Answers the calls of the Compute Engine API that gcloud makes for an instance group and its VMs."""

import re

from .group import Group, Vm
from .names import GROUP, PROJECT, ZONE
from .resources import Json, Refusal

_LINK = f"https://www.googleapis.com/compute/v1/projects/{PROJECT}"
_TEMPLATE = "global/instanceTemplates/test-template"
_LISTING = re.compile(
    r"(aggregated|global|\w+/[\w-]+)/(instances|instanceGroup(?:Manager)?s|instanceTemplates|autoscalers|operations)"
)


def permission(method: str, path: str) -> str:
    """What a call needs, such as compute.instances.create."""
    scope, *rest = path.split("/")
    if not rest:
        return f"compute.projects.{scope or 'get'}"
    if scope in ("zones", "regions"):
        rest = rest[1:] or [scope, *rest]
    kind, name, verb = (*rest, "", "")[:3]
    verbs = {"GET": "get" if name else "list", "POST": "create", "DELETE": "delete"}
    return f"compute.{kind}.{verb or verbs.get(method, 'update')}"


def answer(group: Group | None, path: str, query: dict[str, str], body: Json) -> Json:
    """`path` is what follows the project."""
    if not path:
        return {"name": PROJECT, "commonInstanceMetadata": _metadata(group.project_metadata) if group else {}}
    if listing := _LISTING.fullmatch(path):
        return _list(group, *listing.groups())
    if operation := re.fullmatch(r"(.+)/operations/on-(\w*)(/wait)?", path):
        return _operation(operation[1], bytes.fromhex(operation[2]).decode(), "DONE")
    resource, verb = "/".join(path.split("/")[:4]), "".join(path.split("/")[4:])
    if group:
        if path == "setCommonInstanceMetadata":
            return _set_project_metadata(group, body)
        if path == _TEMPLATE:
            return _template(group)
        if resource == f"{group.scope}/instanceGroupManagers/{GROUP}":
            return _on_group(group, verb, query)
        for vm in group.vms:
            if vm.status and resource == f"zones/{ZONE}/instances/{vm.name}":
                return _on_vm(group, vm, verb, body)
    raise Refusal(404, f"The resource 'projects/{PROJECT}/{resource}' was not found")


def _metadata(values: dict[str, str]) -> Json:
    return {"fingerprint": "AAAA", "items": [{"key": key, "value": value} for key, value in values.items()]}


def _values(metadata: Json) -> dict[str, str]:
    return {item["key"]: item["value"] for item in metadata.get("items", [])}


def _scope_field(scope: str) -> Json:
    """`zones/Z` as the `zone` of a resource, `regions/R` as its `region`."""
    return {} if scope == "global" else {scope.partition("s/")[0]: f"{_LINK}/{scope}"}


def _operation(scope: str, target: str = "", status: str = "RUNNING") -> Json:
    """Its name holds its target, so none need be remembered."""
    name = f"on-{target.encode().hex()}"
    links = {"targetLink": f"{_LINK}/{scope}/{target}" if target else _LINK, "selfLink": f"{_LINK}/{scope}/operations/{name}"}
    return _scope_field(scope) | links | {"name": name, "operationType": "update", "status": status}


def _set_project_metadata(group: Group, body: Json) -> Json:
    if not group.traits.project_is_writable:
        raise Refusal(403, f"Required 'compute.projects.setCommonInstanceMetadata' permission for 'projects/{PROJECT}'")
    group.project_metadata = _values(body)
    group.install_keys()
    return _operation("global")


def _on_group(group: Group, verb: str, query: dict[str, str]) -> Json:
    if verb == "resize":
        group.resize(int(query["size"]))
        return _operation(group.scope, f"instanceGroupManagers/{GROUP}")
    if verb == "listManagedInstances":
        return {"managedInstances": [_member(group, vm) for vm in sorted(group.vms, key=lambda vm: vm.name)]}
    return _manager(group)


def _on_vm(group: Group, vm: Vm, verb: str, body: Json) -> Json:
    if verb == "setMetadata":
        vm.metadata = {"ssh-keys": _values(body).get("ssh-keys", "")}
        group.install_keys()
        return _operation(f"zones/{ZONE}", f"instances/{vm.name}")
    if verb == "getGuestAttributes":
        kind, _, key = vm.worker.host_key.partition(" ")
        return {"queryValue": {"items": [{"namespace": "hostkeys", "key": kind, "value": key}]}}
    return _instance(group, vm)


def _scheduling(group: Group) -> Json:
    return {"provisioningModel": "SPOT" if group.traits.spot else "STANDARD"}


def _template(group: Group) -> Json:
    properties = {"machineType": group.traits.machine, "scheduling": _scheduling(group)}
    return {"name": "test-template", "selfLink": f"{_LINK}/{_TEMPLATE}", "properties": properties}


def _manager(group: Group) -> Json:
    policy = {"workloadPolicy": f"{_LINK}/regions/r/resourcePolicies/test-policy"} if group.traits.is_slice else {}
    return _scope_field(group.scope) | {
        "name": GROUP,
        "selfLink": f"{_LINK}/{group.scope}/instanceGroupManagers/{GROUP}",
        "instanceGroup": f"{_LINK}/{group.scope}/instanceGroups/{GROUP}",
        "instanceTemplate": f"{_LINK}/{_TEMPLATE}",
        "targetSize": group.size,
        "resourcePolicies": policy,
        "status": {"appliedAcceleratorTopologies": [{"state": group.traits.slice_state}]} if policy and group.vms else {},
        "instanceLifecyclePolicy": {"defaultActionOnFailure": "REPAIR" if group.traits.repairs else "DO_NOTHING"},
    }


def _member(group: Group, vm: Vm) -> Json:
    member = {"name": vm.name, "instance": f"{_LINK}/zones/{ZONE}/instances/{vm.name}", "currentAction": vm.action}
    if vm.status:
        return member | {"id": str(vm.id), "instanceStatus": vm.status}
    error = {"code": "ZONE_RESOURCE_POOL_EXHAUSTED", "message": f"The zone '{ZONE}' does not have enough resources."}
    return member | ({"lastAttempt": {"errors": {"errors": [error]}}} if group.traits.stockout else {})


def _instance(group: Group, vm: Vm) -> Json:
    traits = group.traits
    place = (group.vms[group.vms.index(vm) - 1] if traits.has_swapped_addresses else vm).worker.place
    external = {"type": "ONE_TO_ONE_NAT"} | ({"natIP": place.address} if vm.status == "RUNNING" else {})
    metadata = {"created-by": f"projects/123456789012/{group.scope}/instanceGroupManagers/{GROUP}"}
    metadata |= traits.metadata | vm.metadata | (group.tpu_attributes(vm) if traits.api_shows_numbers else {})
    return ({"lastStopTimestamp": vm.stopped} if vm.stopped else {}) | {
        "name": vm.name,
        "id": str(vm.id),
        "status": vm.status,
        "zone": f"{_LINK}/zones/{ZONE}",
        "selfLink": f"{_LINK}/zones/{ZONE}/instances/{vm.name}",
        "machineType": f"{_LINK}/zones/{ZONE}/machineTypes/{traits.machine}",
        "creationTimestamp": vm.created,
        "lastStartTimestamp": vm.started,
        "scheduling": _scheduling(group),
        "networkInterfaces": [{"name": "nic0", "networkIP": place.internal_address, "accessConfigs": [external]}],
        "metadata": _metadata(metadata),
    }


def _instances(group: Group) -> list[Json]:
    """With a VM of a group of a like name, and one of a namesake in another region."""
    instances = [_instance(group, vm) for vm in group.vms if vm.status]
    zone = f"{_LINK}/zones/{ZONE}"
    owners = (f"{group.scope}/instanceGroupManagers/{GROUP}-2", f"regions/far/instanceGroupManagers/{GROUP}")
    for index, owner in enumerate(owners):
        metadata = _metadata({"created-by": f"projects/123456789012/{owner}", "agent-worker-number": "0"})
        stranger = {"name": f"{GROUP}-2-zzz{index}", "id": str(index + 1), "status": "RUNNING", "metadata": metadata}
        instances.append(stranger | {"zone": zone, "selfLink": f"{zone}/instances/{stranger['name']}"})
    return sorted(instances, key=lambda instance: instance["name"])


def _preemption(vm_id: int, moment: str) -> Json:
    operation = _operation(f"zones/{ZONE}", f"instances/{vm_id}", "DONE")
    return operation | {"operationType": "compute.instances.preempted", "targetId": str(vm_id), "insertTime": moment}


def _list(group: Group | None, scope: str, kind: str) -> Json:
    """Ignores the filter: gcloud applies it again to what it gets."""
    if not group or kind == "autoscalers":
        return {"items": {f"zones/{ZONE}": {}}} if scope == "aggregated" else {}
    members = {"name": GROUP, "selfLink": _manager(group)["instanceGroup"], "size": len(group.vms)}
    home, items = {
        "instances": (f"zones/{ZONE}", _instances(group)),
        "instanceGroupManagers": (group.scope, [_manager(group)]),
        "instanceGroups": (group.scope, [members]),
        "instanceTemplates": ("global", [_template(group)]),
        "operations": (f"zones/{ZONE}", [_preemption(*preemption) for preemption in group.preemptions]),
    }[kind]
    if scope == "aggregated":
        return {"items": {home: {kind: items}}}
    return {"items": items if scope == home else []}
