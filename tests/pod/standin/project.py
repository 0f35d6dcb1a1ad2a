"""The project's metadata and OS Login: the ssh keys that hold on all of its machines."""

import hashlib
import zlib

from .access import Caller
from .group import Group
from .names import PROJECT, USER
from .resources import Json
from .service import Service
from .vms import Vms


class Project:
    def __init__(self, service: Service, group: Group | None, vms: Vms) -> None:
        self.metadata = dict(group.project_metadata) if group else {}
        self._service, self._group, self._vms = service, group, vms
        self._imported: list[tuple[str, str]] = []  # OS Login's users and their keys.
        vms.set_project_keys(self.metadata.get("ssh-keys", "").splitlines())

    def set_metadata(self, metadata: dict[str, str]) -> None:
        self.metadata = metadata
        entries = [*metadata.get("ssh-keys", "").splitlines(), *(f"{user}:{key}" for user, key in self._imported)]
        self._service.set_project_keys(entries)
        self._vms.set_project_keys(entries)
        if self._group:
            self._group.project_metadata = {"ssh-keys": "\n".join(entries)}
            self._group.install_keys()

    def use_os_login(self) -> None:
        self.metadata["enable-oslogin"] = "TRUE"

    def import_key(self, caller: Caller, key: str) -> Json:
        self._imported.append((_os_login_name(caller), key))
        self.set_metadata(self.metadata)
        return {"loginProfile": self.login_profile(caller)}

    def login_profile(self, caller: Caller) -> Json:
        name = _os_login_name(caller)
        keys = {hashlib.sha256(key.encode()).hexdigest(): key for user, key in self._imported if user == name}
        return {
            "name": caller.account,
            "posixAccounts": [{"username": name, "primary": True, "accountId": PROJECT}],
            "sshPublicKeys": {digest: {"key": key, "fingerprint": digest} for digest, key in keys.items()},
        }


def _os_login_name(caller: Caller) -> str:
    """A person keeps the name whose home the tests can see."""
    return USER if caller.is_person else f"sa_{10**20 + zlib.crc32(caller.account.encode())}"
