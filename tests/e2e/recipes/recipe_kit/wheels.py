"""Small real wheels, and the indexes and source trees that offer them to pip."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .host import HOME, Host

PYPI = "https://pypi.org/simple"

_PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
_BACKEND = """\
import glob, os, shutil

def build_wheel(folder, config_settings=None, metadata_directory=None):
    return os.path.basename(shutil.copy(glob.glob("*.whl")[0], folder))

build_editable = build_wheel
"""


@dataclass
class Wheel:
    """With no `files`, it holds one module that has the wheel's name and knows its version."""

    name: str
    version: str
    requires: Sequence[str] = ()
    extras: Mapping[str, Sequence[str]] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    scripts: Mapping[str, str] = field(default_factory=dict)

    @property
    def filename(self) -> str:
        return f"{self.name}-{self.version}-py3-none-any.whl"

    def build(self) -> bytes:
        stem = f"{self.name}-{self.version}"
        metadata = ["Metadata-Version: 2.1", f"Name: {self.name}", f"Version: {self.version}"]
        metadata += [f"Requires-Dist: {spec}" for spec in self.requires]
        for extra, specs in self.extras.items():
            metadata += [f"Provides-Extra: {extra}", *(f"Requires-Dist: {s}; extra == '{extra}'" for s in specs)]
        files = {
            **(self.files or {f"{self.name}.py": f"__version__ = {self.version!r}\n"}),
            **{f"{stem}.data/scripts/{name}": text for name, text in self.scripts.items()},
            f"{stem}.dist-info/METADATA": "\n".join(metadata) + "\n",
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        record = f"{stem}.dist-info/RECORD"
        files[record] = "".join(f"{path},,\n" for path in [*files, record])
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as wheel:
            for path, text in files.items():
                entry = zipfile.ZipInfo(path)
                entry.external_attr = 0o100755 << 16
                wheel.writestr(entry, text)
        return archive.getvalue()


def publish(host: Host, *wheels: Wheel, index: str = PYPI) -> None:
    """Offers the wheels at `index`: the root of an index, or an .html page for --find-links."""
    for wheel in wheels:
        host.write(f"wheels/{wheel.filename}", wheel.build())
        url = index if index.endswith(".html") else f"{index}/{wheel.name.replace('_', '-')}/index.html"
        page = host.home / url.replace("https://", "web/")
        link = f'<a href="file://{HOME}/wheels/{wheel.filename}">{wheel.filename}</a>\n'
        host.write(page, (page.read_text() if page.exists() else "<!DOCTYPE html>\n") + link)


def source_tree(wheel: Wheel) -> dict[str, str | bytes]:
    """The files of a project whose build yields this wheel."""
    return {"pyproject.toml": _PYPROJECT, "backend.py": _BACKEND, wheel.filename: wheel.build()}
