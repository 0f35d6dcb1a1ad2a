"""What was asked for, in the form that every part of the pod reads."""

import os
from dataclasses import dataclass
from pathlib import Path

from .names import Place

# A tmpfs of the pod's own, so whatever is kept here ends with it.
SCRATCH = Path("/run/pod-scratch")


@dataclass(frozen=True)
class Account:
    uid: int
    gid: int

    def own(self, *paths: Path) -> None:
        for path in paths:
            os.chown(path, self.uid, self.gid)


ROOT = Account(0, 0)


@dataclass(frozen=True)
class Link:
    milliseconds: float  # A round trip.
    megabits: float  # A second, each way.


@dataclass(frozen=True)
class Plan:
    places: list[Place]
    folder: Path  # $POD
    shares: list[Path]  # Real paths that every machine sees.
    caller: Account  # Runs the client side.
    has_root: bool
    has_tpu: bool  # At the start.
    link: Link | None = None  # Between the client and the external addresses.
    group: str | None = None  # "regional" or "zonal": the workers are an instance group, in place of a TPU.

    @property
    def bucket(self) -> Path:
        """Storage that all workers share, and that outlives them."""
        return self.folder / "bucket"

    @property
    def login(self) -> Account:
        """The workers' user: the caller, who can then read its files, unless that is root."""
        return Account(4242, 4242) if self.caller.uid == 0 else self.caller
