"""Cloud Storage of a stand-in pod, seen from a test. `who` is as in `Pod.deny`; None is everyone."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from standin import names

from .control import Control


class Bucket:
    """`url` is gs://`name`. These methods are no API calls: nothing logs, denies or delays them."""

    def __init__(self, control: Control, name: str) -> None:
        self.name, self.url = name, f"gs://{name}"
        self._control = control

    def names(self, prefix: str = "") -> list[str]:
        """Of its objects, sorted."""
        return [name for name in self._control("names", self.name) if name.startswith(prefix)]

    def read(self, name: str) -> bytes | None:
        """None if there is no such object."""
        encoded = self._control("read", self.name, name)
        return None if encoded is None else base64.b64decode(encoded)

    def write(self, name: str, content: str | bytes) -> None:
        self._control("write", self.name, name, base64.b64encode(os.fsencode(content)).decode())

    def remove(self, name: str) -> None:
        self._control("remove", self.name, name)

    def delete(self) -> None:
        """Someone deletes the bucket, with all that is in it."""
        self._control("remove_bucket", self.name)


class Storage:
    """What `gcloud storage` reaches from every machine. At first it has no bucket."""

    def __init__(self, folder: Path) -> None:
        self._control = Control(folder, "storage")

    def add_bucket(
        self, name: str = "test-bucket", location: str = names.REGION, data_locations: Sequence[str] = ()
    ) -> Bucket:
        """`location` is a region, a zone, "US", "EU", "ASIA" or a pair such as "NAM4", and gives the type.

        A custom pair is a multi-region with two `data_locations`.
        """
        self._control("add_bucket", name, location, list(data_locations))
        return Bucket(self._control, name)

    def fail(
        self,
        code: int | None,
        who: str | None = None,
        permission: str = "*",
        times: int | None = None,
        after_effect: bool = False,
    ) -> None:
        """Calls that need `permission` get 401, 429, 500 or 503; None ends that. See `Pod.fail_api`.

        gcloud retries all four for minutes, unless $CLOUDSDK_STORAGE_MAX_RETRIES is small.
        """
        self._control("fail", code, who, permission, times, after_effect)

    def set_delay(self, seconds: float | None, who: str | None = None) -> None:
        """Each call waits this long before it is served, at first 0. None holds them until the next `set_delay`."""
        self._control("set_delay", seconds, who)

    def calls(self) -> list[dict[str, Any]]:
        """Each HTTP request that has been served; one gcloud command makes several.

        The keys are `who`, `account`, `permission`, `bucket`, `name` (a listing's prefix), `http_status`,
        `time`, and `bytes_in` and `bytes_out`, which count the content of objects alone.
        """
        return self._control("calls")

    def bytes_received(self, who: str | None = None) -> int:
        """The content of all uploads so far."""
        return sum(call["bytes_in"] for call in self.calls() if who in (None, call["who"], call["account"]))
