"""What `tpu-config submit` calls: Storage, Cloud Build, Artifact Registry, Vertex AI's custom jobs and Logging.

Nothing is built or run. Files in $POD/vertex say what happens, and show what did:

| File | Written by | Holds |
|---|---|---|
| build-status | a test | What an unfinished build is at the next look; without it, SUCCESS |
| job-state | a test | The same for a job, without JOB_STATE_; without it, SUCCEEDED |
| build-log, job-log | a test | A line an entry: its text, or a JSON object of its fields |
| fail-CALL | a test | An HTTP status for that call; "once" and "after" (its effect) may follow |
| hold-CALL | a test | While it exists, that call has its effect and gets no reply |
| calls | the mock | The name of each call, which is that of its method below |
| builds.json, jobs.json | the mock | What has been made |
| source/, images/ | the mock | Each upload, and a file for each image's digest, which a test may remove |
"""

import hashlib
import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from .names import PROJECT
from .plan import Plan
from .resources import Json, Refusal

_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
_LIVE_BUILD = ("QUEUED", "WORKING")
_LIVE_JOB = ("JOB_STATE_QUEUED", "JOB_STATE_PENDING", "JOB_STATE_RUNNING", "JOB_STATE_CANCELLING")
_LONGEST_HOLD = 60  # Seconds. The whole pod waits meanwhile.


def _now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


@dataclass
class Request:
    target: str  # The path and the query.
    content_type: str
    data: bytes

    def __post_init__(self) -> None:
        self.path, _, query = self.target.partition("?")
        self.query = dict(parse_qsl(query))
        self.resource = self.path.split("/", 2)[-1].removesuffix(":cancel")

    @property
    def body(self) -> Json:
        return json.loads(self.data)


class Vertex:
    def __init__(self, plan: Plan, url: str) -> None:
        self._folder, self._url, self._owner = plan.folder / "vertex", url, plan.caller
        self._builds: dict[str, Json] = {}
        self._jobs: dict[str, Json] = {}
        self._packages: dict[str, str] = {}  # By digest.
        self._log_times: dict[tuple[str, int], str] = {}
        for folder in (self._folder, self._folder / "source", self._folder / "images"):
            folder.mkdir()
            self._owner.own(folder)
        bucket, location = r"/storage/v1/b/[\w.-]+", rf"/v1/projects/{PROJECT}/locations/[\w-]+"
        self._routes: dict[str, Callable[[Request], Json]] = {
            f"GET {bucket}": self.get_bucket,
            "GET /storage/v1/b": self.list_buckets,
            f"POST /upload{bucket}/o": self.upload,
            f"POST /resumable/upload{bucket}/o": self.begin_upload,
            f"PUT /resumable/upload{bucket}/o": self.upload,
            f"POST {location}/builds": self.create_build,
            f"GET {location}/builds": self.list_builds,
            rf"GET {location}/builds/[\w-]+": self.get_build,
            rf"POST {location}/builds/[\w-]+:cancel": self.cancel_build,
            f"GET {location}/repositories/[^/]+/packages/[^/]+/versions/[^/]+": self.get_image,
            f"POST {location}/customJobs": self.create_job,
            f"GET {location}/customJobs": self.list_jobs,
            rf"GET {location}/customJobs/\d+": self.get_job,
            rf"POST {location}/customJobs/\d+:cancel": self.cancel_job,
            "POST /v2/entries:list": self.read_log,
        }

    def answer(self, method: str, request: Request) -> tuple[int, Json] | None:
        """None for a call of another service. A reply's "headers" are for HTTP."""
        for pattern, call in self._routes.items():
            if re.fullmatch(pattern, f"{method} {request.path}"):
                try:
                    return 200, self._perform(call, request)
                except Refusal as refusal:
                    code = refusal.code
                    return code, {"error": {"code": code, "status": _STATUSES[code], "message": str(refusal)}}
        return None

    def _perform(self, call: Callable[[Request], Json], request: Request) -> Json:
        name = call.__name__
        fault = self._read(f"fail-{name}").split()
        if "once" in fault:
            (self._folder / f"fail-{name}").unlink()
        try:
            reply = call(request) if not fault or "after" in fault else {}
        finally:
            self._write("builds.json", json.dumps(list(self._builds.values())))
            self._write("jobs.json", json.dumps(list(self._jobs.values())))
            self._write("calls", f"{self._read('calls')}{name}\n")
        deadline = time.monotonic() + _LONGEST_HOLD
        while (self._folder / f"hold-{name}").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        if fault:
            raise Refusal(int(fault[0]), f"{name} was staged to fail")
        return reply

    def _read(self, name: str) -> str:
        try:
            return (self._folder / name).read_text()
        except FileNotFoundError:
            return ""

    def _write(self, name: str, text: str) -> None:
        draft = self._folder / "draft"
        draft.write_text(text)
        self._owner.own(draft)
        draft.rename(self._folder / name)

    @staticmethod
    def _find(made: dict[str, Json], key: str) -> Json:
        if key not in made:
            raise Refusal(404, f"Resource '{key}' was not found")
        return made[key]

    def get_bucket(self, request: Request) -> Json:
        return dict.fromkeys(("id", "name"), Path(request.path).name)

    def list_buckets(self, request: Request) -> Json:
        return {"items": [{"id": request.query.get("prefix")}]}

    def begin_upload(self, request: Request) -> Json:
        return {"headers": {"Location": self._url + request.target[1:]}}

    def upload(self, request: Request) -> Json:
        """Takes an object in one piece, as gcloud sends it up to 100 MiB."""
        data, name = request.data, request.query["name"]
        if boundary := re.search(r"""boundary=['"]?([^'"]+)""", request.content_type):
            data = data.split(f"\n--{boundary[1]}".encode())[-2].split(b"\n\n", 1)[1]
        (self._folder / "source" / Path(name).name).write_bytes(data)
        return {"bucket": Path(request.path).parent.name, "name": name, "generation": "1", "size": str(len(data))}

    def create_build(self, request: Request) -> Json:
        """Its log is said to be in Logging alone, as gcloud would look for a bucket's copy on the internet."""
        name = f"build-{len(self._builds) + 1}"
        fields = {"id": name, "projectId": PROJECT, "status": "QUEUED", "createTime": _now()}
        self._builds[name] = request.body | fields | {"options": {"logging": "CLOUD_LOGGING_ONLY"}}
        return {"name": f"operations/{name}", "metadata": {"build": self._builds[name]}}

    def list_builds(self, request: Request) -> Json:
        wanted = re.fullmatch(r'images="([^"]+)"', request.query.get("filter", ""))
        return {"builds": [build for build in reversed(self._builds.values()) if not wanted or wanted[1] in build["images"]]}

    def get_build(self, request: Request) -> Json:
        build = self._find(self._builds, Path(request.resource).name)
        if build["status"] in _LIVE_BUILD:
            build["status"] = self._read("build-status").strip() or "SUCCESS"
            if build["status"] == "SUCCESS":
                self._push(build)
            elif build["status"] == "FAILURE":
                build["failureInfo"] = {"type": "USER_BUILD_STEP", "detail": "Build step failure: build step 0 failed"}
        return build

    def _push(self, build: Json) -> None:
        (image,) = build["images"]
        digest = "sha256:" + hashlib.sha256(build["id"].encode()).hexdigest()
        build["results"] = {"images": [{"name": image, "digest": digest}]}
        host, project, path = image.partition(":")[0].split("/", 2)
        location = host.removesuffix("-docker.pkg.dev")
        location, repository, package = ("us", host, path) if host == "gcr.io" else (location, *path.split("/", 1))
        self._packages[digest] = f"projects/{project}/locations/{location}/repositories/{repository}/packages/{package}"
        self._write(f"images/{digest}", image)

    def cancel_build(self, request: Request) -> Json:
        build = self._find(self._builds, Path(request.resource).name)
        if build["status"] not in _LIVE_BUILD:
            raise Refusal(400, "The build has finished.")
        build["status"] = "CANCELLED"
        return build

    def get_image(self, request: Request) -> Json:
        package, _, digest = unquote(request.resource).partition("/versions/")
        if self._packages.get(digest) != package or not self._read(f"images/{digest}"):
            raise Refusal(404, "Requested entity was not found.")
        return {"name": request.resource}

    def create_job(self, request: Request) -> Json:
        name = f"{request.resource}/{1001 + len(self._jobs)}"
        self._jobs[name] = request.body | {"name": name, "state": "JOB_STATE_PENDING", "createTime": _now()}
        return self._jobs[name]

    def list_jobs(self, request: Request) -> Json:
        return {"customJobs": [job for name, job in reversed(self._jobs.items()) if name.startswith(request.resource)]}

    def get_job(self, request: Request) -> Json:
        job = self._find(self._jobs, request.resource)
        if job["state"] in _LIVE_JOB:
            is_cancelled = job["state"] == "JOB_STATE_CANCELLING"
            job["state"] = "JOB_STATE_" + ("CANCELLED" if is_cancelled else self._read("job-state").strip() or "SUCCEEDED")
            job.setdefault("startTime", job["createTime"])
            if job["state"] not in _LIVE_JOB:
                job["endTime"] = _now()
            if job["state"] == "JOB_STATE_FAILED":
                job["error"] = {"code": 3, "message": "The replica workerpool0-0 exited with a non-zero status of 1."}
        return job

    def cancel_job(self, request: Request) -> Json:
        job = self._find(self._jobs, request.resource)
        if job["state"] not in _LIVE_JOB:
            raise Refusal(400, "The job has ended.")
        job["state"] = "JOB_STATE_CANCELLING"
        return {}

    def read_log(self, request: Request) -> Json:
        """Each line is stamped when first read. The filter must name a build or a job that exists."""
        wanted = request.body["filter"]
        owner = re.search(r'resource\.labels\.(build|job)_id="([^"]+)"', wanted)
        if not owner or owner[2] not in [Path(name).name for name in (*self._builds, *self._jobs)]:
            return {}
        entries = []
        for number, line in enumerate(self._read(f"{owner[1]}-log").splitlines()):
            fields = json.loads(line) if line.startswith("{") else {"textPayload": line}
            stamp = self._log_times.setdefault((owner[2], number), _now())
            resource = {"labels": {"task_name": "workerpool0-0"}}
            entries.append({"insertId": str(number), "timestamp": stamp, "severity": "INFO", "resource": resource} | fields)
        bound = re.search(r'timestamp>="([^"]+)"', wanted)
        since = datetime.fromisoformat(bound[1]) if bound else None
        return {"entries": [entry for entry in entries if not since or datetime.fromisoformat(entry["timestamp"]) >= since]}
