"""A kept job: its command, its script and what befalls it, all drawn from a seed."""

import enum
import random
from dataclasses import dataclass

from harness import Pod

WORKERS = 2
STEPS = 5
INVOCATION = "SOAK_INVOCATION"  # Numbers each start of the command, whose words stay the same.
SETUP = '[profile.setup]\ncommands = ["touch ~/set-up"]\n'
# How often gcloud sends a call before it passes such an error on. For a 503 that takes half a minute.
TRIES = {401: 2, 403: 1, 429: 1, 503: 5}
_STEP_SECONDS = 0.4
_SETTLE_SECONDS = 2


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


PREEMPTIONS = (Kind.PREEMPT, Kind.PREEMPT_AFTER_TERM)
_WEIGHTS = {Kind.PREEMPT: 17, Kind.PREEMPT_AFTER_TERM: 20, Kind.REBOOT: 17, Kind.API_ERROR: 18, Kind.KILL: 28}


class Cue(enum.Enum):
    """What a fault's delay counts from. By the clock alone, most would strike while gcloud starts up."""

    NOW = "the fault before it, or the command"
    CREATE = "a create"
    DELETE = "a delete"
    WORK = "a script's start"
    END = "a script's end"


_LONGEST_DELAY = {Cue.NOW: 9, Cue.CREATE: 3, Cue.DELETE: 4, Cue.WORK: STEPS * _STEP_SECONDS, Cue.END: 6}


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
    pause: float = 0  # From TERM to the power cut, or from the kill to the next command.
    worker: int = 0
    outage: Outage | None = None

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

    def flags(self) -> list[str]:
        # A second fault in the middle of a recovery may cost a restart of its own.
        words = ["--create", "--spot", "--tpu_type", f"v4-{8 * WORKERS}", "--name", "job", "--restarts", "4"]
        words += ["--retries", str(self.retries)] * (self.retries > 0) + ["--setup", "setup"] * self.setup
        words += ["--fallback_zone", Pod.ZONES[1]] * self.fallback + ["--detach"] * self.detach
        words += ["--delete_after", self.delete_after] if self.delete_after else []
        return [*words, "--settle", f"{_SETTLE_SECONDS}s", "--grace", "2s"]

    def script(self) -> str:
        """As in real training, each step waits for all workers, so one that lost its peer lives until stopped."""
        fails = {None: "false", Bug.ONCE: "mkdir failed 2>/dev/null", Bug.ALWAYS: "true"}[self.bug]
        return f"""\
cd {Pod.BUCKET}
run=$TPU_CONFIG_RUN rank=$TPU_CONFIG_RANK
note() {{ echo "$1 $run $TPU_CONFIG_ATTEMPT ${INVOCATION} $rank $EPOCHREALTIME" >>ledger; }}
trap 'note term; exit {self.status_on_term}' TERM
note start
{"[ -e ~/set-up ] || note not-set-up" * self.setup}
step=$(cat checkpoint 2>/dev/null || echo 0)
while ((step < {STEPS})); do
  step=$((step + 1))
  if ((step == 3 && rank == 1)) && {fails}; then note fail; exit 7; fi
  sleep {_STEP_SECONDS} & wait $!
  note step
  : >"$run.$step.$rank"
  until [ -e "$run.$step.$((1 - rank))" ]; do sleep 0.1 & wait $!; note waiting; done
  if ((rank == 0)); then echo $step >draft; mv draft checkpoint; fi
done
note end
"""


def _draw_outage(dice: random.Random) -> Outage:
    (code,) = dice.choices([401, 403, 429, 503], [30, 25, 35, 10])
    if code == 503 and dice.random() < 0.6:  # The reply is lost, and gcloud sends the call again.
        return Outage(code, method=dice.choice(["POST", "DELETE"]), after_effect=True)
    failures = 1 if code == 503 else dice.choice([1, 1, 2])
    return Outage(code, failures * TRIES[code], dice.choice([None, None, None, "POST", "DELETE"]))


def _draw_fault(dice: random.Random, kind: Kind, cues: list[Cue]) -> Fault:
    cue = dice.choice(cues)
    # No API could tell a keeper of a power cut that comes later than --settle after the TERM.
    longest_pause = {Kind.PREEMPT_AFTER_TERM: 0.75 * _SETTLE_SECONDS, Kind.KILL: 3}.get(kind, 0)
    delay, pause = dice.uniform(0, _LONGEST_DELAY[cue]), dice.uniform(0, longest_pause)
    outage = _draw_outage(dice) if kind is Kind.API_ERROR else None
    return Fault(kind, cue, delay, pause, dice.randrange(WORKERS), outage)


def _draw_faults(dice: random.Random, start: Start, count: int) -> list[Fault]:
    faults: list[Fault] = []
    calls_ahead = [Cue.CREATE] * 2 if start is Start.ABSENT else []
    for _ in range(count):
        # The stand-in API holds one outage at a time.
        kinds = [kind for kind in Kind if kind is not Kind.API_ERROR or not any(f.outage for f in faults)]
        (kind,) = dice.choices(kinds, [_WEIGHTS[kind] for kind in kinds])
        cues = [Cue.NOW, Cue.NOW] if faults else [Cue.NOW, Cue.WORK]
        # After a kill or an API error the same scripts go on, so there may be no other start.
        if not faults or faults[-1].kind not in (Kind.KILL, Kind.API_ERROR):
            cues += [Cue.WORK, Cue.WORK]
        if not faults or faults[-1].cue is not Cue.END:
            cues.append(Cue.END)
        faults.append(_draw_fault(dice, kind, cues + calls_ahead))
        calls_ahead = [Cue.DELETE, Cue.CREATE] * 2 if kind in PREEMPTIONS else []
    return faults


def draw_kept(seed: int, number: int) -> KeptScenario:
    dice = random.Random(f"{seed}/{number}/kept")
    (start,) = dice.choices(list(Start), [35, 45, 20])
    faults = _draw_faults(dice, start, dice.choice([1, 2]))
    fallback = dice.random() < 0.25
    stockout = None
    if (start is Start.ABSENT or faults[0].kind in PREEMPTIONS) and dice.random() < (0.7 if fallback else 0.15):
        # Where one zone stays full, the job can end only in the other.
        is_for_good = fallback and dice.random() < 0.7
        stockout = Stockout(Pod.ZONES[0], float("inf")) if is_for_good else Stockout(None, dice.uniform(3, 8))
    (bug,) = dice.choices([None, *Bug], [82, 10, 8])
    return KeptScenario(
        number,
        start,
        tuple(faults),
        stockout,
        create_seconds=dice.choice([0, 0, 2]),
        retries=1 if bug is Bug.ONCE else dice.choice([0, 0, 1]),
        setup=dice.random() < 0.3,
        queued=dice.random() < 0.3,
        fallback=fallback,
        delete_after=dice.choice([None, None, "end", "success"]),
        detach=dice.random() < 0.25,
        bug=bug,
        status_on_term=dice.choice([0, 143]),
    )
