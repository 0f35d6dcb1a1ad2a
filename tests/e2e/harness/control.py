"""The test's end of the pod's control socket."""

import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from standin import wire


class Control:
    """Calls the methods of one object in the pod: "cloud", "client" or a worker's rank."""

    def __init__(self, folder: Path, target: str | int) -> None:
        self._socket, self._target = folder / "control", target

    def __call__(self, method: str, *args: Any) -> Any:
        connection, result, _ = self.open(method, *args)
        connection.close()
        return result

    def open(self, method: str, *args: Any, files: Sequence[int] = ()) -> tuple[socket.socket, Any, list[int]]:
        """Returns the connection, still open, with the result and the files that came with it."""
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(self._socket))
        wire.send(connection, {"to": self._target, "call": method, "args": args}, files)
        reply, returned = wire.receive(connection)
        if "error" in reply:
            connection.close()
            raise RuntimeError(f"{method} on {self._target}: {reply['error']}")
        return connection, reply["result"], returned
