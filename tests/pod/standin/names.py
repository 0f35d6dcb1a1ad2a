"""The names and addresses in the pod."""

from dataclasses import dataclass

PROJECT = "test-project"
PROJECT_NUMBER = "123456789012"
ZONE = "us-central1-a"
ZONES = (ZONE, "us-central1-b", "europe-west4-a")
REGION = "us-central1"
TPU = "test-tpu"
GROUP = "test-mig"
QUEUED_RESOURCE = "test-qr"
USER = "tester"
HOME = f"/home/{USER}"
BUCKET = "/run/bucket"  # Where the workers see $POD/bucket.
HOST_USER = "lab"
USER_ACCOUNT = f"{USER}@example.com"
DEFAULT_ACCOUNT = f"{PROJECT_NUMBER}-compute@developer.gserviceaccount.com"  # Of a TPU or a VM that names none.
API_ADDRESS = ("127.0.0.1", 61080)  # Above the ports that the kernel hands out.
API_URL = "http://{}:{}/".format(*API_ADDRESS)

MAX_SLICES = 100
MAX_WORKERS = 4096


@dataclass(frozen=True)
class Place:
    """Where a worker sits in the pod."""

    node: str
    slice: int
    index: int

    @property
    def label(self) -> str:
        return f"{self.slice}-{self.index}"

    @property
    def home(self) -> str:
        """Its login's, below $POD."""
        return f"workers/{self.label}"

    @property
    def hostname(self) -> str:
        return f"{self.node}-w-{self.index}"

    @property
    def address(self) -> str:
        return self._address_in(1 + self.slice)

    @property
    def internal_address(self) -> str:
        return self._address_in(1 + MAX_SLICES + self.slice)

    def _address_in(self, network: int) -> str:
        high, low = divmod(self.index, 254)
        return f"127.{network}.{high}.{low + 1}"


@dataclass(frozen=True)
class SidePlace(Place):
    """Of a machine that is no worker; `node` is its name."""

    @property
    def label(self) -> str:
        return f"machine-{self.index}"

    @property
    def home(self) -> str:
        return self.label

    @property
    def hostname(self) -> str:
        return self.node

    @property
    def address(self) -> str:
        return self._address_in(1 + 2 * MAX_SLICES)

    @property
    def internal_address(self) -> str:
        return self._address_in(2 + 2 * MAX_SLICES)


def places(workers: int, slices: int) -> list[Place]:
    """Every worker, in rank order."""
    return [
        Place(TPU if slices == 1 else f"{TPU}-{slice_index}", slice_index, index)
        for slice_index in range(slices)
        for index in range(workers)
    ]


def is_master(command_line: str) -> bool:
    """Whether it is of an ssh that keeps a connection for tpu-config."""
    return command_line.startswith("ssh ") and " ControlPersist=" in command_line
