"""Tags the wheel. Its static binary needs one kind of processor, but no particular Python or libc."""

import platform
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PlatformTag(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build_data.update(pure_python=False, tag=f"py3-none-manylinux_2_17_{platform.machine()}")
