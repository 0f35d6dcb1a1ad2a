"""Cloud Build and Vertex AI of a stand-in pod, and a real build of what they were sent."""

import json
import shlex
import subprocess
import tarfile
from collections.abc import Mapping
from typing import Any

from .pod import Pod

# The base image holds little but links into /usr, which is mounted, so it is made in a moment.
_BASE = """
base=$(buildah from scratch); top=$(buildah mount "$base")
mkdir -p "$top"/{etc,root,tmp}; chmod 1777 "$top/tmp"
cp -P /{bin,lib*} "$top"; cp /etc/{passwd,group} "$top/etc"
buildah config --env PATH=/usr/bin --user nobody --cmd python3 "$base"
buildah commit --quiet "$base" localhost/base
"""
_MOUNTS = "--volume /usr:/usr:ro --volume /var/lib/dpkg:/var/lib/dpkg:ro"


class Vertex:
    """`stage` writes the files that standin/vertex.py lists. `BASE` is a --base_image that `build` has."""

    BASE = "localhost/base"

    def __init__(self, pod: Pod) -> None:
        self.pod, self.folder = pod, pod.folder / "vertex"

    def stage(self, name: str, *lines: str | Mapping[str, Any]) -> None:
        draft = self.folder / "staged"
        draft.write_text("".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines))
        draft.rename(self.folder / name)

    def calls(self) -> list[str]:
        return self._read("calls", "").split()

    def builds(self) -> list[dict[str, Any]]:
        return json.loads(self._read("builds.json", "[]"))

    def jobs(self) -> list[dict[str, Any]]:
        return json.loads(self._read("jobs.json", "[]"))

    def container(self) -> dict[str, Any]:
        """The last job's containerSpec."""
        return self.jobs()[-1]["jobSpec"]["workerPoolSpecs"][0]["containerSpec"]

    def build(self) -> subprocess.CompletedProcess:
        """Builds the one upload with buildah, as root on the first worker."""
        (source,) = (self.folder / "source").iterdir()
        with tarfile.open(source) as archive:
            archive.extractall(self.pod.workers[0].home / "source")
        return self._buildah(f"{{ {_BASE} }} >/dev/null; buildah build --pull-never {_MOUNTS} --tag built source")

    def run(self) -> subprocess.CompletedProcess:
        """Runs that image's entry point as the last job's spec says."""
        config = json.loads(self._buildah("buildah inspect --type image built").stdout)["OCIv1"]["config"]
        spec = self.container()
        variables = [f"--env={entry['name']}={entry['value']}" for entry in spec["env"]]
        argv = [*config["Entrypoint"], *(spec.get("args") or config.get("Cmd") or [])]
        return self._buildah(f"buildah run {_MOUNTS} {shlex.join(variables)} $(buildah from built) {shlex.join(argv)}")

    def _buildah(self, script: str) -> subprocess.CompletedProcess:
        setting = "export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs"
        own_storage = 'buildah() { command buildah --root "$PWD/images" --runroot "$PWD/state" "$@"; }'
        return self.pod.workers[0].sh(f"set -e; {setting}; {own_storage}\n{script}", root=True, timeout=240)

    def _read(self, name: str, default: str) -> str:
        path = self.folder / name
        return path.read_text() if path.exists() else default
