"""Answers the calls of the Compute Engine API that gcloud makes for single VMs."""

import re

from .compute_formats import LINK, guest_attributes, metadata_of, operation, values_in
from .names import ZONES
from .resources import Json
from .vms import SingleVm, Vms

_PATH = re.compile(rf"zones/({'|'.join(ZONES)})(?:/(\w+)(?:/([^/]+)(?:/(\w+))?)?)?")


def answer(vms: Vms, method: str, path: str, body: Json) -> Json | None:
    """`path` is what follows the project. None for a call about something else."""
    if not (parts := _PATH.fullmatch(path)):
        return None
    zone, kind, name, verb = parts.groups("")

    def done(what: str, target: str) -> Json:
        return operation(f"zones/{zone}", f"instances/{target}", "DONE") | {"operationType": what}

    match method, kind, name:
        case "GET", "", "":
            return {"name": zone, "status": "UP", "selfLink": f"{LINK}/{path}", "region": f"{LINK}/regions/{zone[:-2]}"}
        case "GET", "machineTypes", _:
            return {"name": name, "selfLink": f"{LINK}/{path}"}
        case "POST", "instances", "":
            vms.create(zone, body, values_in(body.get("metadata", {})))
            return done("insert", body["name"])
    if kind != "instances" or not (vm := vms.find(zone, name)):
        return None
    number = vm.machine.place.index
    match method, verb:
        case "GET", "":
            return describe(vm)
        case "GET", "getGuestAttributes":
            return guest_attributes(vm.machine)
        case "DELETE", "":
            vms.stop(number, None)
        case "POST", "stop":
            vms.stop(number, "TERMINATED")
        case "POST", "reset" | "start":
            if verb == "reset" or vm.status != "RUNNING":
                vms.reset(number)
        case "POST", "setMetadata":
            vm.metadata = values_in(body)
            vms.install_keys()
        case _:
            return None
    return done(verb or "delete", name)


def image(project: str, path: str) -> Json:
    """Any public image or family is there."""
    name = path.rpartition("/")[2]
    found = {"name": name, "selfLink": f"{LINK.rpartition('/')[0]}/{project}/global/images/{name}", "diskSizeGb": "10"}
    return {"image": found} if "imageFamilyViews" in path else found


def describe(vm: SingleVm) -> Json:
    place, asked = vm.machine.place, vm.settings["networkInterfaces"][0]
    interface = asked | {"name": "nic0", "networkIP": place.internal_address}
    if vm.status == "RUNNING":
        interface["accessConfigs"] = [config | {"natIP": place.address} for config in asked.get("accessConfigs", [])]
    return vm.settings | {
        "id": str(vm.id),
        "status": vm.status,
        "zone": f"{LINK}/zones/{vm.zone}",
        "selfLink": f"{LINK}/zones/{vm.zone}/instances/{vm.name}",
        "creationTimestamp": vm.created,
        "networkInterfaces": [interface],
        "serviceAccounts": [{"email": vm.account, "scopes": vm.scopes}] if vm.account else [],
        "metadata": metadata_of(vm.metadata),
    }
