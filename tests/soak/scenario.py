"""What one run does and what befalls it, all drawn from a seed."""

import enum
import random
from dataclasses import dataclass

WORKERS = 3
CONNECT_TIMEOUT = 5
LONG = 6.5  # Outlasts the connect timeout, and the 5 s for which a worker bears a silent client.
_GCLOUD_SHARE = 0.1


class Kind(enum.Enum):
    KILL_MASTERS = "masters killed"
    DROP = "sshd sessions killed"
    KILL_CLIENT = "client killed"
    INTERRUPT = "client terminated"
    REFUSE = "logins refused"
    STALL = "connection stalled"
    FILL_DISK = "disk filled"
    REBOOT = "worker rebooted"
    RECREATE = "pod recreated"
    ISOLATE = "worker cut off from its peers"
    KILL_RELAY = "upload relay killed"
    STRANGER = "strangers at the remembered addresses"


_WEIGHTS = {
    Kind.KILL_MASTERS: 4,
    Kind.DROP: 5,
    Kind.KILL_CLIENT: 2,
    Kind.INTERRUPT: 1,
    Kind.REFUSE: 3,
    Kind.STALL: 3,
    Kind.FILL_DISK: 3,
    Kind.REBOOT: 1,
    Kind.RECREATE: 1,
}
_ON_CLIENT = (Kind.KILL_CLIENT, Kind.INTERRUPT)
_ON_ONE_WORKER = (Kind.DROP, Kind.REFUSE, Kind.STALL, Kind.FILL_DISK, Kind.REBOOT, Kind.ISOLATE)


@dataclass(frozen=True)
class Fault:
    kind: Kind
    at: float  # Seconds after the client starts; negative is just before.
    worker: int = 0
    lasts: float = 0

    def hits(self, rank: int) -> bool:
        return self.kind not in _ON_ONE_WORKER or rank == self.worker

    def __str__(self) -> str:
        where = f" on {self.worker}" * (self.kind in _ON_ONE_WORKER)
        when = f"at {self.at:.2f} s" if self.at >= 0 else "before the start"
        return f"{self.kind.value}{where} {when}" + f" for {self.lasts:.1f} s" * (self.lasts > 0)


@dataclass(frozen=True)
class Scenario:
    number: int
    through_gcloud: bool
    bursts: int
    lines: int  # In each burst, on each stream.
    pause: float
    exit_codes: tuple[int, ...]
    faults: tuple[Fault, ...]
    disconnect_after: bool

    @property
    def ledger(self) -> str:
        """The file in which the script records its start and end; in the home, which never fills."""
        return f"ledger-{self.number}"

    def script(self) -> str:
        # Every line differs, so a repeat cannot make up for a loss. The last has no newline.
        return f"""\
echo start >> ~/{self.ledger}
for ((first = 0; first < {self.bursts * self.lines}; first += {self.lines})); do
  seq -f "$TPU_CONFIG_RANK stdout é %.0f" $first $((first + {self.lines - 1}))
  seq -f "$TPU_CONFIG_RANK stderr é %.0f" $first $((first + {self.lines - 1})) >&2
  sleep {self.pause}
done
printf last; printf last >&2
codes=({" ".join(map(str, self.exit_codes))})
echo end >> ~/{self.ledger}
exit ${{codes[TPU_CONFIG_RANK]}}
"""

    def output(self, rank: int, stream: str) -> str:
        return "".join(f"{rank} {stream} é {line}\n" for line in range(self.bursts * self.lines)) + "last"


def draw_fault(dice: random.Random, kind: Kind, span: float) -> Fault:
    # Connecting and starting are over quickly, and are where a script could start twice.
    moments = [dice.uniform(0, span), dice.uniform(0, 0.15), -1]
    (at,) = dice.choices(moments, [6, 3, 0 if kind in _ON_CLIENT else 1])
    lasts = 0.0
    if kind in (Kind.REFUSE, Kind.STALL, Kind.FILL_DISK):
        lasts = LONG if dice.random() < 0.12 else dice.uniform(0.1, 1)
    return Fault(kind, at, dice.randrange(WORKERS), lasts)


def draw(seed: int, number: int, gcloud_available: bool) -> Scenario:
    dice = random.Random(f"{seed}/{number}")
    through_gcloud = dice.random() < _GCLOUD_SHARE and gcloud_available
    bursts, pause = dice.randint(1, 8), dice.choice([0, 0.05, 0.1, 0.1, 0.15])
    span = 0.3 + bursts * pause + 2.5 * through_gcloud
    weights = _WEIGHTS | ({Kind.RECREATE: 6} if through_gcloud else {})
    kinds = dice.choices(list(weights), list(weights.values()), k=dice.choice([0, 1, 1, 1, 2, 2, 2, 3, 3, 4]))
    return Scenario(
        number=number,
        through_gcloud=through_gcloud,
        bursts=bursts,
        lines=dice.choices([1, 20, 300, 4000], [5, 8, 6, 1])[0],
        pause=pause,
        exit_codes=tuple(dice.choices([0, 1, 7, 255], [27, 1, 1, 1], k=WORKERS)),
        faults=tuple(draw_fault(dice, kind, span) for kind in kinds),
        disconnect_after=dice.random() < 0.25,
    )
