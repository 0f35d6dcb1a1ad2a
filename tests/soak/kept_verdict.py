"""Holds what a keeper said and did against the scripts' ledger and the API's logs.

All share one clock. A script counts as live only between its ledger's entries, and a call of the API is
dated when the trial noticed it, so delays accuse nobody.
"""

import enum
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kept_scenario import TRIES, WORKERS, Fault, KeptScenario, Start

Json = dict[str, Any]
_DEAD = {"PREEMPTED", "TERMINATED"}


class KeptBreach(enum.Enum):
    TWO_ATTEMPTS = "two attempts live at once"
    TWO_TPUS = "two TPUs"
    DELETED = "a healthy TPU deleted unasked"
    REQUEST_LEFT = "a request left behind"
    TPU_LEFT = "a TPU left that was to be deleted"
    SCRIPT_LEFT = "something left on a worker"
    UNFINISHED = "unfinished work called done"
    HANG = "a hang"
    GAVE_UP = "a job given up without cause"
    UNTRUE = "a report or a start that was not as promised"


KeptFinding = tuple[KeptBreach, str]


@dataclass(frozen=True)
class Entry:
    """A line of the ledger."""

    what: str  # start, not-set-up, step, waiting, term, fail or end
    run: str
    attempt: int
    invocation: int  # The one that launched it.
    worker: int
    time: float


@dataclass
class Invocation:
    """One start of the command, with the keeper that it may have left in the background."""

    began: float
    ended: float = 0
    exit_status: int | None = None  # The command's own.
    killed: bool = False
    hung: bool = False
    events: list[Json] = field(default_factory=list)  # What --on_event got.
    messages: str = ""

    @property
    def announced(self) -> list[int]:
        return [event.get("exit_status") for event in self.events if event["event"] == "end"]

    def outcome(self, detach: bool) -> int | None:
        """The job's exit status; None for a background keeper that ended without a word."""
        if detach and self.exit_status == 0:
            return self.announced[-1] if self.announced else None
        return self.exit_status


@dataclass
class KeptEvidence:
    invocations: list[Invocation] = field(default_factory=list)
    ledger: list[Entry] = field(default_factory=list)  # In order of time.
    faults: list[tuple[float, Fault]] = field(default_factory=list)
    creates: list[Json] = field(default_factory=list)  # As the pod logs them, and with a "time".
    deletes: list[Json] = field(default_factory=list)
    most_alive: int = 1  # TPUs and requests together.
    tpus: list[Json] = field(default_factory=list)  # At the end.
    requests: list[Json] = field(default_factory=list)
    left_on_workers: list[str] = field(default_factory=list)

    def entries(self, what: str, before: float = float("inf")) -> list[Entry]:
        return [entry for entry in self.ledger if entry.what == what and entry.time < before]

    def is_finished(self, moment: float) -> bool:
        """Whether the latest attempt had reached its end on every worker."""
        latest = [start.run for start in self.entries("start", moment)][-1:]
        return len({end.worker for end in self.entries("end", moment) if end.run in latest}) == WORKERS

    def failures(self, moment: float) -> int:
        return len({entry.run for entry in self.entries("fail", moment)})


def judge_kept(scenario: KeptScenario, evidence: KeptEvidence) -> Iterator[KeptFinding]:
    yield from _judge_ledger(evidence)
    for index, invocation in enumerate(evidence.invocations):
        for breach, detail in _judge_invocation(scenario, evidence, index, invocation):
            yield breach, f"command {index}: {detail}"
    if evidence.most_alive > 1:
        yield KeptBreach.TWO_TPUS, f"{evidence.most_alive} TPUs or requests were alive at once"
    for delete in evidence.deletes:
        was_healthy = set(delete["node_states"]) - _DEAD
        if delete["accepted"] and was_healthy and not _is_deletion_due(scenario, evidence, delete["time"]):
            yield KeptBreach.DELETED, f"{delete['name']} in {delete['zone']} was {delete['node_states']}"
    if not evidence.invocations[-1].hung:
        yield from _judge_remains(scenario, evidence)


def _judge_ledger(evidence: KeptEvidence) -> Iterator[KeptFinding]:
    starts = evidence.entries("start")
    for (run, worker), count in Counter((start.run, start.worker) for start in starts).items():
        if count > 1:
            yield KeptBreach.TWO_ATTEMPTS, f"{run} started {count} times on worker {worker}"
    firsts = sorted({start.run: start for start in reversed(starts)}.values(), key=lambda start: start.time)
    last_signs = {entry.run: entry.time for entry in evidence.ledger}
    for early, late in itertools.pairwise(firsts):
        if late.time < last_signs[early.run]:
            yield KeptBreach.TWO_ATTEMPTS, f"{late.run} started while {early.run} ran"
        # After a job that is over, the same command starts another, which counts from 1.
        is_over = evidence.is_finished(late.time) or any(fail.run == early.run for fail in evidence.entries("fail"))
        if late.attempt <= early.attempt and not (is_over and late.invocation != early.invocation):
            yield KeptBreach.UNTRUE, f"attempt {late.attempt} came after attempt {early.attempt}"
    for entry in evidence.entries("not-set-up"):
        yield KeptBreach.UNTRUE, f"attempt {entry.attempt} started on worker {entry.worker} without its setup"


def _judge_invocation(
    scenario: KeptScenario, evidence: KeptEvidence, index: int, invocation: Invocation
) -> Iterator[KeptFinding]:
    status = invocation.outcome(scenario.detach)
    if (status == 0 or 0 in invocation.announced) and not evidence.is_finished(invocation.ended):
        yield KeptBreach.UNFINISHED, "the last attempt had not reached its end on every worker"
    if invocation.hung:
        yield KeptBreach.HANG, "it did not end"
    elif invocation.killed:
        return
    elif status is None:
        yield KeptBreach.GAVE_UP, "its keeper ended without an end event"
    elif status != 0 and not _has_cause(scenario, evidence, index, status):
        yield KeptBreach.GAVE_UP, f"nothing gave cause for exit {status}"
    # A command that was refused had no job whose end it could announce.
    elif invocation.announced != [status] and (invocation.announced or status != 3):
        yield KeptBreach.UNTRUE, f"it ended with {status}, and its end events said {invocation.announced}"


def _has_cause(scenario: KeptScenario, evidence: KeptEvidence, index: int, status: int) -> bool:
    ended = evidence.invocations[index].ended
    if status == 1:
        return evidence.failures(ended) > scenario.retries
    outages = [fault.outage for moment, fault in evidence.faults if fault.outage and moment < ended]
    refusals = sum(outage.times // TRIES[outage.code] for outage in outages if outage.code in (401, 403))
    used = sum(earlier.outcome(scenario.detach) == 3 for earlier in evidence.invocations[:index])
    has_launched = any(start.invocation == index for start in evidence.entries("start"))
    return status == 3 and used < refusals and not has_launched


def _is_deletion_due(scenario: KeptScenario, evidence: KeptEvidence, moment: float) -> bool:
    has_made_one = any(create["accepted"] and create["time"] < moment for create in evidence.creates)
    if not scenario.delete_after or (scenario.start is Start.FOREIGN and not has_made_one):
        return False
    has_failed = evidence.failures(moment) > scenario.retries
    return evidence.is_finished(moment) or (has_failed and scenario.delete_after == "end")


def _judge_remains(scenario: KeptScenario, evidence: KeptEvidence) -> Iterator[KeptFinding]:
    if evidence.left_on_workers:
        yield KeptBreach.SCRIPT_LEFT, str(evidence.left_on_workers)
    last = evidence.invocations[-1]
    if last.outcome(scenario.detach) in (0, 1) and _is_deletion_due(scenario, evidence, last.ended):
        for tpu in evidence.tpus:
            yield KeptBreach.TPU_LEFT, f"{tpu['name']} is {tpu['state']}"
    in_use = {tpu.get("queuedResource") for tpu in evidence.tpus}
    for request in evidence.requests:
        if request["name"] not in in_use:
            yield KeptBreach.REQUEST_LEFT, f"{request['name']} is {request['state']['state']}"
