"""Answers the calls of the Compute Engine API that gcloud makes for the project, an instance group and its VMs."""

import re

from . import vm_calls
from .cloud import Cloud
from .compute_formats import LINK, guest_attributes, metadata_of, operation, scope_field, values_in
from .group import Group, Vm
from .names import DEFAULT_ACCOUNT, GROUP, PROJECT, ZONE
from .resources import Json, Refusal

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


def answer(cloud: Cloud, method: str, path: str, query: dict[str, str], body: Json) -> Json:
    """`path` is what follows the project."""
    group = cloud.group
    if not path:
        metadata = metadata_of(cloud.project.metadata)
        return {"name": PROJECT, "defaultServiceAccount": DEFAULT_ACCOUNT, "commonInstanceMetadata": metadata}
    if path == "setCommonInstanceMetadata":
        return _set_project_metadata(cloud, body)
    if about_a_vm := vm_calls.answer(cloud.vms, method, path, body):
        return about_a_vm
    if listing := _LISTING.fullmatch(path):
        return _with_single_vms(cloud, _list(group, *listing.groups()), *listing.groups())
    if asked := re.fullmatch(r"(.+)/operations/on-(\w*)(/wait)?", path):
        return operation(asked[1], bytes.fromhex(asked[2]).decode(), "DONE")
    resource, verb = "/".join(path.split("/")[:4]), "".join(path.split("/")[4:])
    if group:
        if path == _TEMPLATE:
            return _template(group)
        if resource == f"{group.scope}/instanceGroupManagers/{GROUP}":
            return _on_group(group, verb, query)
        for vm in group.vms:
            if vm.status and resource == f"zones/{ZONE}/instances/{vm.name}":
                return _on_vm(group, vm, verb, body)
    raise Refusal(404, f"The resource 'projects/{PROJECT}/{resource}' was not found")


def _set_project_metadata(cloud: Cloud, body: Json) -> Json:
    if cloud.group and not cloud.group.traits.project_is_writable:
        raise Refusal(403, f"Required 'compute.projects.setCommonInstanceMetadata' permission for 'projects/{PROJECT}'")
    cloud.project.set_metadata(values_in(body))
    return operation("global")


def _on_group(group: Group, verb: str, query: dict[str, str]) -> Json:
    if verb == "resize":
        group.resize(int(query["size"]))
        return operation(group.scope, f"instanceGroupManagers/{GROUP}")
    if verb == "listManagedInstances":
        return {"managedInstances": [_member(group, vm) for vm in sorted(group.vms, key=lambda vm: vm.name)]}
    return _manager(group)


def _on_vm(group: Group, vm: Vm, verb: str, body: Json) -> Json:
    if verb == "setMetadata":
        vm.metadata = {"ssh-keys": values_in(body).get("ssh-keys", "")}
        group.install_keys()
        return operation(f"zones/{ZONE}", f"instances/{vm.name}")
    if verb == "getGuestAttributes":
        return guest_attributes(vm.worker)
    return _instance(group, vm)


def _scheduling(group: Group) -> Json:
    return {"provisioningModel": "SPOT" if group.traits.spot else "STANDARD"}


def _template(group: Group) -> Json:
    properties = {"machineType": group.traits.machine, "scheduling": _scheduling(group)}
    return {"name": "test-template", "selfLink": f"{LINK}/{_TEMPLATE}", "properties": properties}


def _manager(group: Group) -> Json:
    policy = {"workloadPolicy": f"{LINK}/regions/r/resourcePolicies/test-policy"} if group.traits.is_slice else {}
    return scope_field(group.scope) | {
        "name": GROUP,
        "selfLink": f"{LINK}/{group.scope}/instanceGroupManagers/{GROUP}",
        "instanceGroup": f"{LINK}/{group.scope}/instanceGroups/{GROUP}",
        "instanceTemplate": f"{LINK}/{_TEMPLATE}",
        "targetSize": group.size,
        "resourcePolicies": policy,
        "status": {"appliedAcceleratorTopologies": [{"state": group.traits.slice_state}]} if policy and group.vms else {},
        "instanceLifecyclePolicy": {"defaultActionOnFailure": "REPAIR" if group.traits.repairs else "DO_NOTHING"},
    }


def _member(group: Group, vm: Vm) -> Json:
    member = {"name": vm.name, "instance": f"{LINK}/zones/{ZONE}/instances/{vm.name}", "currentAction": vm.action}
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
        "zone": f"{LINK}/zones/{ZONE}",
        "selfLink": f"{LINK}/zones/{ZONE}/instances/{vm.name}",
        "machineType": f"{LINK}/zones/{ZONE}/machineTypes/{traits.machine}",
        "creationTimestamp": vm.created,
        "lastStartTimestamp": vm.started,
        "scheduling": _scheduling(group),
        "networkInterfaces": [{"name": "nic0", "networkIP": place.internal_address, "accessConfigs": [external]}],
        "metadata": metadata_of(metadata),
    }


def _instances(group: Group) -> list[Json]:
    """With a VM of a group of a like name, and one of a namesake in another region."""
    instances = [_instance(group, vm) for vm in group.vms if vm.status]
    zone = f"{LINK}/zones/{ZONE}"
    owners = (f"{group.scope}/instanceGroupManagers/{GROUP}-2", f"regions/far/instanceGroupManagers/{GROUP}")
    for index, owner in enumerate(owners):
        metadata = metadata_of({"created-by": f"projects/123456789012/{owner}", "agent-worker-number": "0"})
        stranger = {"name": f"{GROUP}-2-zzz{index}", "id": str(index + 1), "status": "RUNNING", "metadata": metadata}
        instances.append(stranger | {"zone": zone, "selfLink": f"{zone}/instances/{stranger['name']}"})
    return sorted(instances, key=lambda instance: instance["name"])


def _preemption(vm_id: int, moment: str) -> Json:
    done = operation(f"zones/{ZONE}", f"instances/{vm_id}", "DONE")
    return done | {"operationType": "compute.instances.preempted", "targetId": str(vm_id), "insertTime": moment}


def _with_single_vms(cloud: Cloud, listed: Json, scope: str, kind: str) -> Json:
    for vm in cloud.vms.alive if kind == "instances" else ():
        if scope == "aggregated":
            listed["items"].setdefault(f"zones/{vm.zone}", {}).setdefault(kind, []).append(vm_calls.describe(vm))
        elif scope == f"zones/{vm.zone}":
            listed.setdefault("items", []).append(vm_calls.describe(vm))
    return listed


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
