"""A kept job: its command, its script and what befalls it, all drawn from a seed."""

import enum
import random
from dataclasses import dataclass, replace

from harness import Pod

WORKERS = 2
STEPS = 5
INVOCATION = "SOAK_INVOCATION"  # Numbers each start of the command, for its hook. The job must stay the same.
JOB, NEIGHBOUR = "job", "neighbour"
# In the bucket. Each mirror-down file fails one setup, and while `hold` is there no script ends by itself.
MIRROR_DOWN, HOLD = "mirror-down", "hold"
SETUP = f"""\
[profile.setup]
commands = [
  'for down in {Pod.BUCKET}/{MIRROR_DOWN}.$TPU_CONFIG_RANK.*; do if rm "$down" 2>/dev/null; then exit 9; fi; done',
  "touch ~/set-up",
]
"""
# How often gcloud sends a call before it passes such an error on. For a 503 that takes half a minute.
TRIES = {401: 2, 403: 1, 429: 1, 503: 5}
_STEP_SECONDS = 0.4
_SETTLE_SECONDS = 2
_CONNECT_SECONDS = 8  # Short enough that a keeper gives up on its workers within a fault, and asks the API.


class Start(enum.Enum):
    ABSENT = "no TPU"
    OURS = "a TPU made by tpu-config"
    FOREIGN = "someone else's TPU"


class Bug(enum.Enum):
    ONCE = "fails once"
    ALWAYS = "always fails"


class Kind(enum.Enum):
    PREEMPT = "preempted without TERM"
    PREEMPT_AFTER_TERM = "preempted after TERM"
    REBOOT = "a worker rebooted"
    API_ERROR = "API error"
    KILL = "keeper killed"
    TERM = "TERM to the keeper"
    FREEZE = "keeper frozen"
    ILL = "bad health that heals"
    ILL_THEN_PREEMPT = "bad health, then preempted"
    NO_NODE = "an ACTIVE request with no node"
    FAILED_REQUEST = "a FAILED request"
    MIRROR_DOWN = "preempted, and the setup then fails"
    OUT_OF_REACH = "workers out of reach"
    NO_NETWORK = "gcloud without a network"
    UNKNOWN_REFUSAL = "a refusal in unknown words"
    LOGOUT = "a logout"
    OTHER_PROJECT = "gcloud pointed at another project"
    STOP = "stop from this computer"
    STOP_ELSEWHERE = "stop from another computer"


PREEMPTIONS = (Kind.PREEMPT, Kind.PREEMPT_AFTER_TERM, Kind.ILL_THEN_PREEMPT, Kind.MIRROR_DOWN)
REQUEST_LOSSES = (Kind.NO_NODE, Kind.FAILED_REQUEST)
TPU_LOSSES = (*PREEMPTIONS, *REQUEST_LOSSES)
RUN_LOSSES = (*TPU_LOSSES, Kind.REBOOT)
STOPS = (Kind.STOP, Kind.STOP_ELSEWHERE)
# These hold the scripts back from their end. An end under bad health would be believed only after 15 minutes,
# and a stop from elsewhere cannot overtake a delete that is on its way.
HOLDING = (Kind.ILL, Kind.ILL_THEN_PREEMPT, Kind.STOP_ELSEWHERE)
_ONLY_ONCE = (Kind.API_ERROR, Kind.OTHER_PROJECT, Kind.NO_NETWORK, Kind.UNKNOWN_REFUSAL, Kind.MIRROR_DOWN)
# Those that only some jobs can have weigh more.
_WEIGHTS = dict.fromkeys(Kind, 6) | dict.fromkeys((*REQUEST_LOSSES, Kind.MIRROR_DOWN), 16)
_WEIGHTS |= {Kind.KILL: 12, Kind.OUT_OF_REACH: 10, Kind.API_ERROR: 9, Kind.PREEMPT_AFTER_TERM: 9}
# No API could tell a keeper of a power cut that comes later than --settle after the TERM.
_PAUSES = {Kind.PREEMPT_AFTER_TERM: (0, 0.75 * _SETTLE_SECONDS), Kind.KILL: (0, 6), Kind.TERM: (0, 6)}
_PAUSES |= dict.fromkeys((Kind.FREEZE, Kind.ILL, Kind.ILL_THEN_PREEMPT, Kind.OUT_OF_REACH), (3, 20))


class Cue(enum.Enum):
    """What a fault's delay counts from. By the clock alone, most would strike while gcloud starts up."""

    NOW = "the fault before it, or the command"
    CREATE = "a create"
    DELETE = "a delete"
    WORK = "a script's start"
    END = "a script's end"


_LONGEST_DELAY = {Cue.NOW: 5, Cue.CREATE: 2, Cue.DELETE: 2, Cue.WORK: STEPS * _STEP_SECONDS, Cue.END: 3.5}


@dataclass(frozen=True)
class Outage:
    code: int
    times: int = 1
    method: str | None = None
    after_effect: bool = False

    def __str__(self) -> str:
        return f"{self.code} to {self.times} {self.method or 'calls'}" + ", carried out" * self.after_effect


@dataclass(frozen=True)
class Fault:
    kind: Kind
    cue: Cue = Cue.NOW
    delay: float = 0
    pause: float = 0  # From TERM to the power cut, from the kill to the next command, or how long it lasts.
    worker: int = 0
    outage: Outage | None = None
    times: int = 1  # How many calls or setups fail.
    variant: int = 0  # Picks the words.

    def __str__(self) -> str:
        detail = f" ({self.outage})" if self.outage else f" (pause {self.pause:.1f} s)" * (self.pause > 0)
        return f"{self.kind.value}{detail}, {self.delay:.1f} s after {self.cue.value}"


@dataclass(frozen=True)
class Stockout:
    zone: str | None  # None is every zone.
    lasts: float  # From the first create that meets it.


@dataclass(frozen=True)
class KeptScenario:
    number: int
    start: Start = Start.ABSENT
    faults: tuple[Fault, ...] = ()  # Each waits for the one before it.
    stockout: Stockout | None = None
    create_seconds: float = 0
    retries: int = 0
    setup: bool = False
    queued: bool = False
    fallback: bool = False
    delete_after: str | None = None
    detach: bool = False
    bug: Bug | None = None
    status_on_term: int = 143
    fetch: bool = False
    neighbour_steps: int = 0  # Of a second job on the same TPU, if there is one. It has no bug and no setup.

    def flags(self, name: str = JOB) -> list[str]:
        # A fault in the middle of a recovery may cost a restart of its own, and so does each failed setup.
        words = ["--create", "--spot", "--tpu_type", f"v4-{8 * WORKERS}", "--name", name, "--restarts", "8"]
        words += ["--retries", str(self.retries)] * (self.retries > 0)
        words += ["--setup", "setup"] * (self.setup and name == JOB)
        words += ["--fallback_zone", Pod.ZONES[1]] * self.fallback + ["--detach"] * self.detach
        words += ["--delete_after", self.delete_after] if self.delete_after else []
        words += ["--fetch", f"results-{name}:fetched-{name}"] * self.fetch
        return [*words, "--settle", f"{_SETTLE_SECONDS}s", "--grace", "2s", "--connect_timeout", f"{_CONNECT_SECONDS}s"]

    def script(self, name: str = JOB) -> str:
        """As in real training, each step waits for all workers, so one that lost its peer lives until stopped."""
        bug, steps = (self.bug, STEPS) if name == JOB else (None, self.neighbour_steps)
        fails = {None: "false", Bug.ONCE: "mkdir failed 2>/dev/null", Bug.ALWAYS: "true"}[bug]
        return f"""\
mkdir -p {Pod.BUCKET}/{name} ~/results-{name}
cd {Pod.BUCKET}/{name}
run=$TPU_CONFIG_RUN rank=$TPU_CONFIG_RANK
note() {{ echo "$1 $run $TPU_CONFIG_ATTEMPT $rank $EPOCHREALTIME" >>ledger; }}
idle() {{ sleep {_STEP_SECONDS} & wait $!; note "$1"; }}
leave() {{
  note leaving
  while [ -e ../{HOLD} ]; do idle waiting; done
  : >~/results-{name}/"$run.$rank"
  note "$1"
  exit "$2"
}}
trap 'note term; exit {self.status_on_term}' TERM
note start
{"[ -e ~/set-up ] || note not-set-up" * (self.setup and name == JOB)}
step=$(cat checkpoint 2>/dev/null || echo 0)
while ((step < {steps})); do
  step=$((step + 1))
  if ((step == 3 && rank == 1)) && {fails}; then leave fail 7; fi
  idle step
  : >"$run.$step.$rank"
  until [ -e "$run.$step.$((1 - rank))" ]; do idle waiting; done
  if ((rank == 0)); then echo $step >draft; mv draft checkpoint; fi
done
leave end 0
"""


def _draw_outage(dice: random.Random, has_neighbour: bool) -> Outage:
    # Of two commands, nobody could tell which had met a refusal that is cause for exit 3.
    (code,) = dice.choices([401, 403, 429, 503], [0, 0, 35, 10] if has_neighbour else [30, 25, 35, 10])
    if code == 503 and dice.random() < 0.6:  # The reply is lost, and gcloud sends the call again.
        return Outage(code, method=dice.choice(["POST", "DELETE"]), after_effect=True)
    failures = 1 if code == 503 else dice.choice([1, 1, 2])
    return Outage(code, failures * TRIES[code], dice.choice([None, None, None, "POST", "DELETE"]))


def _may_follow(kind: Kind, job: KeptScenario, earlier: list[Kind]) -> bool:
    if kind in STOPS:
        return not job.neighbour_steps
    if kind in REQUEST_LOSSES:
        return job.queued
    return not (kind in _ONLY_ONCE and kind in earlier) and (job.setup or kind is not Kind.MIRROR_DOWN)


def _cues_for(kind: Kind, job: KeptScenario, earlier: list[Fault]) -> list[Cue]:
    if kind in HOLDING:
        return [Cue.NOW]
    if kind is Kind.OUT_OF_REACH and job.fetch:
        return [Cue.END, Cue.END, Cue.NOW]
    cues = [Cue.NOW, Cue.NOW]
    # After most faults the same scripts go on, so there may be no other start.
    if not earlier or earlier[-1].kind in RUN_LOSSES:
        cues += [Cue.WORK] * 3
    if not earlier or earlier[-1].cue is not Cue.END:
        cues.append(Cue.END)
    if earlier and earlier[-1].kind in TPU_LOSSES:
        cues += [Cue.DELETE, Cue.CREATE] * 2
    return cues + [Cue.CREATE] * 2 * (not earlier and job.start is Start.ABSENT)


def _draw_faults(dice: random.Random, job: KeptScenario) -> tuple[Fault, ...]:
    faults: list[Fault] = []
    for _ in range(dice.choice([1, 2, 2, 3])):
        kinds = [kind for kind in Kind if _may_follow(kind, job, [fault.kind for fault in faults])]
        (kind,) = dice.choices(kinds, [_WEIGHTS[kind] for kind in kinds])
        cue = dice.choice(_cues_for(kind, job, faults))
        delay = 0 if kind in HOLDING else dice.uniform(0, _LONGEST_DELAY[cue])
        pause = dice.uniform(*_PAUSES.get(kind, (0, 0)))
        outage = _draw_outage(dice, job.neighbour_steps > 0) if kind is Kind.API_ERROR else None
        times = dice.randint(1, 2 if kind is Kind.MIRROR_DOWN else 4)
        faults.append(Fault(kind, cue, delay, pause, dice.randrange(WORKERS), outage, times, dice.randrange(6)))
        if kind in STOPS:
            break
    return tuple(faults)


def draw_kept(seed: int, number: int) -> KeptScenario:
    dice = random.Random(f"{seed}/{number}/kept")
    (start,) = dice.choices(list(Start), [40, 45, 15])
    (bug,) = dice.choices([None, *Bug], [82, 10, 8])
    job = KeptScenario(
        number,
        start,
        create_seconds=dice.choice([0, 0, 2]),
        retries=1 if bug is Bug.ONCE else dice.choice([0, 0, 1]),
        setup=dice.random() < 0.3,
        queued=dice.random() < 0.35,
        fallback=dice.random() < 0.25,
        delete_after=dice.choice([None, "end", "end", "success"]),
        detach=dice.random() < 0.3,
        bug=bug,
        status_on_term=dice.choice([0, 143]),
        fetch=dice.random() < 0.45,
        neighbour_steps=dice.choice([2, STEPS, STEPS, 3 * STEPS]) if dice.random() < 0.2 else 0,
    )
    faults, stockout = _draw_faults(dice, job), None
    if (start is Start.ABSENT or faults[0].kind in TPU_LOSSES) and dice.random() < (0.7 if job.fallback else 0.15):
        # Where one zone stays full, the job can end only in the other. A request's turn in a zone is ten minutes.
        is_for_good = job.fallback and not job.queued and dice.random() < 0.7
        stockout = Stockout(Pod.ZONES[0], float("inf")) if is_for_good else Stockout(None, dice.uniform(3, 8))
    return replace(job, faults=faults, stockout=stockout)
