"""What Google's side knows about the pod, and the changes that a test can make to it."""

from dataclasses import dataclass, field

from .client import Client
from .names import USER
from .worker import Worker


@dataclass
class Node:
    """One TPU: a slice of the pod."""

    name: str
    workers: list[Worker]
    id: int = 0
    state: str | None = None  # None: there is no such TPU.
    metadata: dict[str, str] = field(default_factory=dict)


class Cloud:
    def __init__(self, workers: list[Worker], client: Client) -> None:
        self.nodes: dict[str, Node] = {}
        for worker in workers:
            self.nodes.setdefault(worker.place.node, Node(worker.place.node, [])).workers.append(worker)
        self.queued_state: str | None = "ACTIVE"
        self.queued_by_count = False
        self.login_expired = False
        self.calls: list[str] = []
        self._workers, self._client = workers, client
        self._last_id = 7000

    def delete(self) -> None:
        for worker in self._workers:
            worker.power_off()
        for worker in self._workers:
            worker.wipe()
        self.set_state(None, None)

    def recreate(self) -> None:
        self.delete()
        for node in self.nodes.values():
            self._last_id += 1
            node.id, node.state = self._last_id, "READY"
            for worker in node.workers:
                worker.provision()
            # gcloud finds its default key in place, which spares every test the upload.
            self.set_metadata(node, {"ssh-keys": f"{USER}:{self._client.gcloud_key} {USER}"})
            for worker in node.workers:
                worker.power_on()
        for worker in self._workers:
            worker.await_sshd()

    def set_metadata(self, node: Node, metadata: dict[str, str]) -> None:
        """Also installs the keys in it, which on a real VM is the guest agent's job."""
        node.metadata = metadata
        uploaded = [line.partition(":")[2] for line in metadata.get("ssh-keys", "").splitlines()]
        for worker in node.workers:
            worker.authorize([self._client.plain_key, *uploaded])

    def trust_host_keys(self) -> None:
        self._client.trust(
            "".join(
                f"{w.place.address},{w.place.internal_address},{w.place.hostname} {w.host_key}\n"
                for w in self._workers
            )
        )

    def set_state(self, state: str | None, slice_index: int | None) -> None:
        nodes = list(self.nodes.values())
        for node in nodes if slice_index is None else [nodes[slice_index]]:
            node.state = state

    def set_queued_state(self, state: str | None) -> None:
        self.queued_state = state

    def set_queued_by_count(self, on: bool) -> None:
        self.queued_by_count = on

    def expire_login(self, on: bool) -> None:
        self.login_expired = on

    def api_calls(self) -> list[str]:
        return self.calls
