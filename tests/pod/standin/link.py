"""A home connection between the client and the workers: one delay, and one rate that all share.

It listens at each external address and carries to the internal one, which the workers use among themselves.
$POD/link has the bytes carried up, the bytes carried down and the connections made.
"""

import asyncio
import os
import signal
import socket
import time
from pathlib import Path

from .plan import Link, Plan

_PORT = 22


class _Direction:
    """Bytes queue for the shared rate, then travel for the delay."""

    def __init__(self, link: Link) -> None:
        self._delay, self._bytes_a_second = link.milliseconds / 2000, link.megabits * 125_000
        self._free_at = 0.0
        self.carried = 0

    async def carry(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
        delivery = asyncio.create_task(_deliver(in_flight, sink))
        while True:
            try:
                data = await source.read(65536)
            except OSError:
                data = b""
            self.carried += len(data)
            self._free_at = max(self._free_at, time.monotonic()) + len(data) / self._bytes_a_second
            in_flight.put_nowait((self._free_at + self._delay, data))
            if not data:
                return await delivery
            await asyncio.sleep(self._free_at - time.monotonic() - 0.02)


async def _deliver(in_flight: "asyncio.Queue[tuple[float, bytes]]", sink: asyncio.StreamWriter) -> None:
    while True:
        due, data = await in_flight.get()
        await asyncio.sleep(due - time.monotonic())
        if not data or sink.is_closing():
            return sink.close()
        sink.write(data)


async def _serve(link: Link, listeners: dict[socket.socket, str], counts: Path) -> None:
    up, down = _Direction(link), _Direction(link)
    connections = 0
    far_ends = {listener.getsockname(): far_end for listener, far_end in listeners.items()}

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal connections
        connections += 1
        await asyncio.sleep(link.milliseconds / 1000)  # TCP's handshake.
        try:
            far_reader, far_writer = await asyncio.open_connection(far_ends[writer.get_extra_info("sockname")], _PORT)
        except OSError:
            return writer.close()
        await asyncio.gather(up.carry(reader, far_writer), down.carry(far_reader, writer))

    for listener in listeners:
        await asyncio.start_server(connect, sock=listener)
    while True:
        draft = counts.with_suffix(".new")
        draft.write_text(f"{up.carried} {down.carried} {connections}\n")
        draft.replace(counts)
        await asyncio.sleep(0.05)


def start(plan: Plan, link: Link) -> None:
    """Leaves a process that ends with the pod."""
    listeners = {socket.create_server((place.address, _PORT)): place.internal_address for place in plan.places}
    (plan.folder / "link").write_text("0 0 0\n")
    if os.fork() == 0:
        try:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            asyncio.run(_serve(link, listeners, plan.folder / "link"))
        finally:
            os._exit(1)
    for listener in listeners:
        listener.close()
