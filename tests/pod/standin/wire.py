"""Messages on the control socket: a length with any open files attached, then JSON."""

import json
import os
import socket
import struct
from collections.abc import Sequence
from typing import Any

_LENGTH = struct.Struct("I")


def send(connection: socket.socket, message: Any, files: Sequence[int] = ()) -> None:
    body = json.dumps(message).encode()
    socket.send_fds(connection, [_LENGTH.pack(len(body))], files)
    connection.sendall(body)


def receive(connection: socket.socket) -> tuple[Any, list[int]]:
    header, files, _, _ = socket.recv_fds(connection, _LENGTH.size, 3)
    if not header:
        raise ConnectionError("the other end of the pod's control socket has gone")
    for file in files:
        os.set_inheritable(file, False)
    return json.loads(connection.recv(*_LENGTH.unpack(header), socket.MSG_WAITALL)), files
