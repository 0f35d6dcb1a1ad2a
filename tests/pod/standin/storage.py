"""Buckets and their objects, and what tests stage there. harness/storage.py documents each method."""

import base64
import hashlib
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from .access import Caller, check_who
from .names import API_URL
from .plan import SCRATCH
from .resources import Json, Refusal, utc_time

FAILURES = {
    401: "Invalid Credentials",
    429: "The rate of requests exceeds the limit. Please reduce the rate.",
    500: "We encountered an internal error. Please try again.",
    503: "The service is currently unavailable.",
}
_MULTI_REGIONS = ("US", "EU", "ASIA")
_PAIRS = ("NAM4", "ASIA1", "EUR4", "EUR5", "EUR7", "EUR8")


@dataclass
class Object:
    fields: Json
    file: Path  # Not our own memory, which every fork of the supervisor would pay for.


@dataclass
class Bucket:
    fields: Json
    objects: dict[str, Object]


@dataclass
class Failure:
    code: int
    who: str | None
    permission: str
    times: int | None
    after_effect: bool


class Storage:
    def __init__(self) -> None:
        self.buckets: dict[str, Bucket] = {}
        self.log: list[Json] = []
        self.failure: Failure | None = None
        self._delay: tuple[float | None, str | None] = (0, None)
        self._generation = 0

    def new_file(self) -> Path:
        self._generation = max(self._generation + 1, time.time_ns() // 1000)
        file = SCRATCH / f"object-{self._generation}"
        file.touch()
        return file

    def put(self, bucket: str, name: str, file: Path, given: Json) -> Json:
        """Takes over `file`, which is from `new_file`."""
        with open(file, "rb") as content:
            digest = base64.b64encode(hashlib.file_digest(content, "md5").digest()).decode()
        if given.get("md5Hash", digest) != digest:
            raise Refusal(400, f"Provided MD5 hash \"{given['md5Hash']}\" doesn't match calculated MD5 hash \"{digest}\".")
        self._generation = max(self._generation + 1, time.time_ns() // 1000)
        fields = {"contentType": "application/octet-stream"} | given | {
            "kind": "storage#object",
            "bucket": bucket,
            "name": name,
            "generation": str(self._generation),
            "metageneration": "1",
            "size": str(file.stat().st_size),
            "md5Hash": digest,
            "mediaLink": f"{API_URL}download/storage/v1/b/{bucket}/o/{quote(name, '')}?generation={self._generation}&alt=media",
            "etag": f"etag-{self._generation}",
            "storageClass": "STANDARD",
            **dict.fromkeys(("timeCreated", "updated"), utc_time(time.time())),
        }
        self.remove(bucket, name)
        self.buckets[bucket].objects[name] = Object(fields, file)
        return fields

    def delay_for(self, caller: Caller) -> float | None:
        seconds, who = self._delay
        return seconds if caller.is_meant_by(who) else 0

    # What tests stage and inspect

    def add_bucket(self, name: str, location: str, data_locations: list[str]) -> None:
        location = location.upper()
        if data_locations or location in _PAIRS:
            kind = "dual-region"
        elif location in _MULTI_REGIONS:
            kind = "multi-region"
        else:
            kind = "zone" if location.count("-") == 2 else "region"
        fields: Json = {"kind": "storage#bucket", "id": name, "name": name, "location": location, "locationType": kind}
        fields |= {"storageClass": "STANDARD", "metageneration": "1", "timeCreated": utc_time(time.time())}
        if data_locations:
            fields["customPlacementConfig"] = {"dataLocations": [region.upper() for region in data_locations]}
        self.buckets[name] = Bucket(fields, {})

    def remove_bucket(self, bucket: str) -> None:
        for name in self.names(bucket):
            self.remove(bucket, name)
        del self.buckets[bucket]

    def names(self, bucket: str) -> list[str]:
        return sorted(self.buckets[bucket].objects)

    def read(self, bucket: str, name: str) -> str | None:
        found = self.buckets[bucket].objects.get(name)
        return found and base64.b64encode(found.file.read_bytes()).decode()

    def write(self, bucket: str, name: str, encoded: str) -> None:
        file = self.new_file()
        file.write_bytes(base64.b64decode(encoded))
        self.put(bucket, name, file, {})

    def remove(self, bucket: str, name: str) -> None:
        if old := self.buckets[bucket].objects.pop(name, None):
            old.file.unlink()

    def fail(self, code: int | None, who: str | None, permission: str, times: int | None, after_effect: bool) -> None:
        check_who(who)
        if code is not None and code not in FAILURES:
            raise ValueError(f"storage can fail with {list(FAILURES)}, not {code}")
        self.failure = Failure(code, who, permission, times, after_effect) if code else None

    def set_delay(self, seconds: float | None, who: str | None) -> None:
        check_who(who)
        self._delay = (seconds, who)

    def calls(self) -> list[Json]:
        return self.log
