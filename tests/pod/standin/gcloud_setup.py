"""What sends gcloud to the mock API, on the client and on the other machines."""

import functools
import shutil
from pathlib import Path

from .names import API_URL

_ENDPOINTS = dict.fromkeys(("aiplatform", "artifactregistry", "cloudbuild", "logging", "oslogin", "tpu"), API_URL) | {
    "compute": f"{API_URL}compute/v1/",
    "storage": f"{API_URL}storage/v1/",
}
_PROPERTIES = {f"api_endpoint_overrides/{name}": url for name, url in _ENDPOINTS.items()} | {
    # gcloud's own errands, for which there is no network.
    "component_manager/disable_update_check": "1",
    "core/disable_usage_reporting": "1",
    "survey/disable_prompts": "1",
}


def variables() -> dict[str, str]:
    return {f"CLOUDSDK_{name.replace('/', '_').upper()}": value for name, value in _PROPERTIES.items()}


def properties(more: dict[str, str]) -> str:
    """The same as the installation's own file, which holds for every user and whatever the environment."""
    sections: dict[str, str] = {}
    for name, value in (_PROPERTIES | more).items():
        section, key = name.split("/")
        sections[section] = sections.get(section, f"[{section}]\n") + f"{key} = {value}\n"
    return "".join(sections.values())


@functools.cache
def properties_path() -> Path | None:
    gcloud = shutil.which("gcloud")
    root = Path(gcloud).resolve().parents[1] if gcloud else None
    return root / "properties" if root and (root / "lib/googlecloudsdk").is_dir() else None
