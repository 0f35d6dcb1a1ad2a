"""A whole-pod run: several clients at work on one --name, and what befalls them, all drawn from a seed."""

import dataclasses
import enum
import random
from collections.abc import Sequence
from dataclasses import dataclass

from scenario import CONNECT_TIMEOUT, WORKERS, Fault, Kind, draw_fault

BEFORE = -1  # As a client's moment: it runs to its end before the clock starts.
_GCLOUD_SHARE = 0.03
_CONNECTION_FAULTS = (Kind.KILL_MASTERS, Kind.DROP, Kind.REFUSE, Kind.STALL)


class Plot(enum.Enum):
    RIVALS = "rivals"
    STOP = "stop"
    REPLACE = "replace"
    HIDDEN = "hidden"
    PREEMPT = "preempt"
    RELAY = "relay"
    STRANGER = "stranger"


_WEIGHTS = {
    Plot.RIVALS: 27,
    Plot.STOP: 29,
    Plot.REPLACE: 27,
    Plot.HIDDEN: 5,
    Plot.PREEMPT: 12,
    Plot.RELAY: 14,
    Plot.STRANGER: 2,
}
NEED_GCLOUD = (Plot.PREEMPT, Plot.STRANGER)


class Flaw(enum.Enum):
    """Why a launch cannot succeed."""

    UPLOAD = ("--upload", "payload:/proc/nowhere")
    LOG_DIR = ("--log_dir", "/proc/nowhere")


class Notice(enum.Enum):
    NONE = "preempted without TERM"
    SHUTDOWN = "preempted after TERM to every process"
    # Only the API can tell this from a job that ended, so here it shows the preemption first.
    JOB = "preempted after TERM to the job alone"


@dataclass(frozen=True)
class Launch:
    at: float
    seconds: float = 0.3  # How long its script lasts.
    workers: tuple[int, ...] = tuple(range(WORKERS))
    detach: bool = False
    replace: bool = False
    parallel: int | None = None
    upload: bool = False
    flaw: Flaw | None = None
    status_on_term: int = 143
    connect_timeout: float = CONNECT_TIMEOUT

    def arguments(self, name: str, index: int) -> list[str]:
        words = ["--name", name, "--grace", "2s", "--connect_timeout", f"{self.connect_timeout}s", *self._flags()]
        if self.upload:
            words += ["--upload", f"payload:{name}/upload-{index}"]
        return [*words, "--command", self._script(name, index)]

    def __str__(self) -> str:
        return " ".join(["launch", *self._flags(), *["--upload"] * self.upload])

    def _flags(self) -> list[str]:
        words = ["--detach"] * self.detach + ["--replace"] * self.replace + list(self.flaw.value if self.flaw else ())
        if len(self.workers) < WORKERS:
            words += ["--worker", ",".join(map(str, self.workers))]
        if self.parallel:
            words += ["--parallel", str(self.parallel)]
        return words

    def _script(self, name: str, index: int) -> str:
        # The pause after TERM stands for a checkpoint, during which no namesake may start.
        check = f"(cd ~/{name}/upload-{index} && md5sum --status -c lib/sum) || note upload-missing\n" * self.upload
        return f"""\
note() {{ echo "$1 {index} $TPU_CONFIG_RUN $$ $EPOCHREALTIME" >> ~/{name}/ledger; }}
trap 'note term; sleep 0.1; note saved; exit {self.status_on_term}' TERM
note start
{check}sleep {self.seconds:.2f} & wait $!
note end
"""


@dataclass(frozen=True)
class Ask:
    verb: str  # "stop" or "attach"
    at: float
    connect_timeout: float = CONNECT_TIMEOUT

    def arguments(self, name: str, index: int) -> list[str]:
        return [self.verb, name, "--connect_timeout", f"{self.connect_timeout}s"]

    def __str__(self) -> str:
        return self.verb


@dataclass(frozen=True)
class Preemption:
    notice: Notice
    at: float
    pause: float  # Between TERM and the power cut.

    def __str__(self) -> str:
        return f"{self.notice.value} at {self.at:.2f} s" + f", off {self.pause:.1f} s later" * (self.pause > 0)


@dataclass(frozen=True)
class PodScenario:
    number: int
    plot: Plot
    clients: tuple[Launch | Ask, ...]
    faults: tuple[Fault, ...] = ()
    preemption: Preemption | None = None
    through_gcloud: bool = False
    disconnect_after: bool = False


def _draw_launch(dice: random.Random, at: float, **fixed: object) -> Launch:
    drawn = Launch(
        at,
        seconds=dice.uniform(0.15, 0.6),
        detach=dice.random() < 0.3,
        parallel=dice.choice([None, None, None, 1, 2]),
        upload=dice.random() < 0.3,
        status_on_term=dice.choice([0, 143]),
    )
    return dataclasses.replace(drawn, **fixed)


def _span(launch: Launch) -> float:
    """About how long it takes."""
    turns = -(-WORKERS // launch.parallel) if launch.parallel and not launch.detach else 1
    return turns * (0.15 + 0.2 * launch.upload + launch.seconds)


def _draw_moment(dice: random.Random, span: float) -> float:
    # Reserving and starting are over quickly, and are where a pod could be split.
    return dice.uniform(0, dice.choice([0.2, span, span]))


def _draw_clients(dice: random.Random, plot: Plot) -> list[Launch | Ask]:
    first = _draw_launch(dice, 0)
    moment = _draw_moment(dice, _span(first))
    match plot:
        case Plot.RIVALS:
            rivals = [_draw_launch(dice, dice.choice([0, 0, 0, moment])) for _ in range(dice.choice([1, 1, 1, 2]))]
            return [first, *rivals]
        case Plot.STOP:
            if dice.random() < 0.4:  # Some workers are sure to be waiting for their turn.
                first = dataclasses.replace(first, parallel=dice.choice([1, 2]), detach=False)
                moment = dice.uniform(0, _span(first) / 2)
            return [first, Ask("stop", moment)]
        case Plot.REPLACE:
            if dice.random() < 0.4:
                first = _draw_launch(dice, BEFORE, detach=True, seconds=1.2)
            flaw = dice.choice([None, None, None, None, *Flaw])
            late_stop = [Ask("stop", moment + dice.uniform(0, 0.5))] * (dice.random() < 0.15)
            return [first, _draw_launch(dice, moment, replace=True, flaw=flaw), *late_stop]
        case Plot.RELAY:
            return [dataclasses.replace(first, upload=True)]
        case Plot.PREEMPT:
            return [dataclasses.replace(first, seconds=dice.uniform(0.8, 2), status_on_term=dice.choice([0, 0, 143]))]
    raise ValueError(plot)


def _draw_hidden(dice: random.Random, number: int) -> PodScenario:
    """The name has ended on one worker, and is live on another that cannot be reached."""
    ended, live = dice.sample(range(WORKERS), 2)
    clients = (
        Launch(BEFORE, seconds=0, workers=(ended,)),
        Launch(BEFORE, seconds=2, workers=(live,), detach=True),
        Ask(dice.choice(["stop", "attach"]), 0, connect_timeout=0.5),
    )
    faults = (Fault(Kind.REFUSE, BEFORE, live, lasts=2), Fault(Kind.DROP, BEFORE, live))
    return PodScenario(number, Plot.HIDDEN, clients, faults)


def draw_pod(seed: int, number: int, gcloud_available: bool, plots: Sequence[Plot] = tuple(Plot)) -> PodScenario:
    dice = random.Random(f"{seed}/{number}/pod")
    plots = [plot for plot in plots if gcloud_available or plot not in NEED_GCLOUD]
    (plot,) = dice.choices(plots, [_WEIGHTS[plot] for plot in plots])
    if plot is Plot.HIDDEN:
        return _draw_hidden(dice, number)
    if plot is Plot.STRANGER:
        return PodScenario(number, plot, (_draw_launch(dice, 0),), (Fault(Kind.STRANGER, BEFORE),), through_gcloud=True)
    clients = _draw_clients(dice, plot)
    span = max(max(client.at, 0) + _span(client) for client in clients if isinstance(client, Launch))
    faults = [draw_fault(dice, dice.choice(_CONNECTION_FAULTS), span) for _ in range(dice.choice([0, 0, 1, 1, 2]))]
    if plot is Plot.RELAY:
        isolated = [Fault(Kind.ISOLATE, BEFORE, rank) for rank in dice.sample(range(WORKERS), dice.randint(1, WORKERS))]
        hub_lost = [Fault(Kind.DROP, dice.uniform(0.1, 1), dice.randrange(WORKERS))]
        faults += dice.choice([isolated, hub_lost, [Fault(Kind.KILL_RELAY, dice.uniform(0, 0.6))]])
    preemption = None
    if plot is Plot.PREEMPT:
        notice = dice.choice(list(Notice))
        pause = 0 if notice is Notice.NONE else dice.choice([0.3, 0.5, 1, 3])
        preemption = Preemption(notice, dice.uniform(0, clients[0].seconds), pause)
        # A client that gave a worker up before the preemption could not be blamed for missing it.
        faults = [fault for fault in faults if fault.lasts < CONNECT_TIMEOUT]
    if dice.random() < 0.35 or (preemption and clients[0].detach):
        clients.append(Ask("attach", _draw_moment(dice, preemption.at if preemption else span)))
    through_gcloud = plot is Plot.PREEMPT or (dice.random() < _GCLOUD_SHARE and gcloud_available)
    return PodScenario(number, plot, tuple(clients), tuple(faults), preemption, through_gcloud, dice.random() < 0.1)
