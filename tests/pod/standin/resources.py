"""The things that the Cloud TPU API knows, and its way of saying no."""

import time
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from .names import PROJECT
from .worker import Worker

Json = dict[str, Any]

_DEAD_NODE = (None, "PREEMPTED", "TERMINATED")
_CLOSED_REQUEST = (None, "SUSPENDED", "FAILED")


def location(zone: str) -> str:
    return f"projects/{PROJECT}/locations/{zone}"


def utc_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat().replace("+00:00", "Z")


def _now() -> str:
    return utc_time(time.time())


class Refusal(Exception):
    """An HTTP error."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(eq=False)
class Request:
    """A queued resource."""

    zone: str
    name: str
    specs: dict[str, Json]  # The settings of each node that it asks for, by name.
    settings: Json = field(default_factory=dict)
    state: str | None = "WAITING_FOR_RESOURCES"  # None: there is no such request.
    initiator: str | None = None
    expires: float = float("inf")
    error: Json | None = None  # Why it is FAILED, if a test has said.
    nodes: list["Node"] = field(default_factory=list)  # Empty until it is granted.
    created: str = field(default_factory=_now)

    @property
    def path(self) -> str:
        return f"{location(self.zone)}/queuedResources/{self.name}"

    @property
    def is_alive(self) -> bool:
        return self.state not in _CLOSED_REQUEST


@dataclass(eq=False)
class Node:
    """One TPU: a slice of the pod."""

    zone: str
    name: str
    settings: Json
    workers: list[Worker]
    id: int
    request: Request | None = None
    state: str | None = "CREATING"  # None: there is no such TPU.
    health: str | None = "HEALTHY"  # None: the API does not say.
    metadata: dict[str, str] = field(default_factory=dict)
    created: str = field(default_factory=_now)
    began: float = field(default_factory=time.monotonic)

    @property
    def path(self) -> str:
        return f"{location(self.zone)}/nodes/{self.name}"

    @property
    def is_alive(self) -> bool:
        return self.state not in _DEAD_NODE
