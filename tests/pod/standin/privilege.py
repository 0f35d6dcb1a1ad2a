"""Where the pod gets the right to make namespaces."""

import enum
import functools
import os
import subprocess


class Privilege(enum.Enum):
    ROOT = enum.auto()
    SUDO = enum.auto()
    USER_NAMESPACE = enum.auto()  # Holds one user only, so the workers have no root.


@functools.cache
def privilege() -> Privilege:
    if os.geteuid() == 0:
        return Privilege.ROOT
    if os.environ.get("POD_SUDO") == "1":
        return Privilege.SUDO
    # Distributions forbid user namespaces in several ways; only trying tells.
    trial = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "true"]
    allowed = subprocess.run(trial, capture_output=True).returncode == 0
    return Privilege.USER_NAMESPACE if allowed else Privilege.SUDO
