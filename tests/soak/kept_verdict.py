"""Holds what a keeper said and did against the scripts' ledger and the API's logs, by five rules:

1. Never two attempts live, or two TPUs.
2. Nothing unfinished is called done, and nothing finished is run again.
3. Nothing is deleted that holds the only copy of what the user asked to keep, or another live run.
4. After a stop nothing is started or created and no TPU is deleted; a waiting request is withdrawn.
5. Once the faults stop the job ends, and what it made is gone, or the user has been told what is left.

All share one clock. A script counts as live only between its ledger's entries, and a call of the API is
dated when the trial noticed it, so delays accuse nobody.
"""

import enum
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kept_scenario import REQUEST_LOSSES, RUN_LOSSES, TPU_LOSSES, TRIES, WORKERS, Fault, KeptScenario, Kind, Start

Json = dict[str, Any]
_DEAD = {"PREEMPTED", "TERMINATED"}
_STOPPED = 130
_STRIKE_SECONDS = 5  # How long the pod may take to bring a fault about.


class KeptBreach(enum.Enum):
    TWO_ATTEMPTS = "two attempts live at once"
    TWO_TPUS = "two TPUs"
    DELETED = "a healthy TPU deleted unasked"
    REQUEST_LEFT = "a request left behind"
    TPU_LEFT = "a TPU left that was to be deleted"
    SCRIPT_LEFT = "something left on a worker"
    UNFINISHED = "unfinished work called done"
    RUN_AGAIN = "a finished or healthy attempt run again"
    UNFETCHED = "results not fetched"
    AFTER_STOP = "a stop that did not hold"
    UNTOLD = "a TPU left without a word"
    HANG = "a hang"
    GAVE_UP = "a job given up without cause"
    UNTRUE = "a report or a start that was not as promised"


KeptFinding = tuple[KeptBreach, str]


@dataclass(frozen=True)
class Entry:
    """A line of the ledger."""

    what: str  # start, not-set-up, step, waiting, leaving, term, fail or end
    run: str
    attempt: int
    invocation: int  # The latest to have begun.
    worker: int
    time: float


@dataclass
class Invocation:
    """One start of the command, with the keeper that it may have left in the background."""

    began: float
    ended: float = 0
    exit_status: int | None = None  # The command's own.
    killed: bool = False  # By KILL or TERM.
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


@dataclass(frozen=True)
class Stop:
    """One tpu-config stop."""

    began: float
    ended: float
    exit_status: int
    messages: str = ""


@dataclass
class KeptEvidence:
    """Of one job. Two jobs on one TPU have the same faults, calls and remains."""

    invocations: list[Invocation] = field(default_factory=list)
    ledger: list[Entry] = field(default_factory=list)  # In order of time.
    faults: list[tuple[float, Fault]] = field(default_factory=list)
    creates: list[Json] = field(default_factory=list)  # As the pod logs them, and with a "time".
    deletes: list[Json] = field(default_factory=list)
    most_alive: int = 1  # TPUs and requests together.
    tpus: list[Json] = field(default_factory=list)  # At the end.
    requests: list[Json] = field(default_factory=list)
    left_on_workers: list[str] = field(default_factory=list)
    fetched: set[str] = field(default_factory=set)  # Each script that ends or fails leaves a file RUN.WORKER.
    stops: list[Stop] = field(default_factory=list)
    neighbour: "KeptEvidence | None" = None

    @property
    def jobs(self) -> list["KeptEvidence"]:
        return [self, self.neighbour] if self.neighbour else [self]

    @property
    def stopped_at(self) -> float | None:
        return next((stop.ended for stop in self.stops if stop.exit_status == 0), None)

    def has_struck(self, kinds: tuple[Kind, ...], after: float, before: float) -> bool:
        return any(f.kind in kinds and after - f.pause - _STRIKE_SECONDS < at < before for at, f in self.faults)

    def unfetched(self, moment: float) -> set[str]:
        """What the latest attempt had written by then, and has never arrived."""
        latest = [start.run for start in self.entries("start", moment)][-1:]
        written = [e for e in self.entries("end", moment) + self.entries("fail", moment) if e.run in latest]
        return {f"{entry.run}.{entry.worker}" for entry in written} - self.fetched

    def entries(self, what: str, before: float = float("inf")) -> list[Entry]:
        return [entry for entry in self.ledger if entry.what == what and entry.time < before]

    def is_finished(self, moment: float) -> bool:
        """Whether the latest attempt had reached its end on every worker."""
        latest = [start.run for start in self.entries("start", moment)][-1:]
        return len({end.worker for end in self.entries("end", moment) if end.run in latest}) == WORKERS

    def failures(self, moment: float) -> int:
        return len({entry.run for entry in self.entries("fail", moment)})


def judge_kept(scenario: KeptScenario, evidence: KeptEvidence) -> Iterator[KeptFinding]:
    for job in evidence.jobs:
        whose = "" if job is evidence else "the neighbour: "
        yield from ((breach, whose + detail) for breach, detail in _judge_job(scenario, job))
    if evidence.most_alive > 1:
        yield KeptBreach.TWO_TPUS, f"{evidence.most_alive} TPUs or requests were alive at once"
    for delete in evidence.deletes:
        if delete["accepted"] and set(delete["node_states"]) - _DEAD:
            yield from _judge_delete(scenario, evidence, delete)
    yield from _judge_stop(evidence)
    if not any(job.invocations[-1].hung for job in evidence.jobs):
        yield from _judge_remains(scenario, evidence)


def _judge_job(scenario: KeptScenario, evidence: KeptEvidence) -> Iterator[KeptFinding]:
    yield from _judge_ledger(evidence)
    for index, invocation in enumerate(evidence.invocations):
        for breach, detail in _judge_invocation(scenario, evidence, index, invocation):
            yield breach, f"command {index}: {detail}"


def _judge_delete(scenario: KeptScenario, evidence: KeptEvidence, delete: Json) -> Iterator[KeptFinding]:
    moment = delete["time"]
    if not _is_deletion_due(scenario, evidence, moment) and not _follows_refusal(scenario, evidence, moment):
        yield KeptBreach.DELETED, f"{delete['name']} in {delete['zone']} was {delete['node_states']}"
        return
    for job in evidence.jobs if scenario.fetch else ():
        last_start = max((start.time for start in job.entries("start", moment)), default=moment)
        if job.unfetched(moment) and not job.has_struck(TPU_LOSSES, last_start, moment):
            yield KeptBreach.UNFETCHED, f"{sorted(job.unfetched(moment))} went with the TPU"


def _judge_stop(evidence: KeptEvidence) -> Iterator[KeptFinding]:
    stopped = evidence.stopped_at
    if stopped is None:
        if evidence.stops and evidence.invocations[-1].ended > evidence.stops[-1].ended:
            yield KeptBreach.AFTER_STOP, f"stop only ever gave {[stop.exit_status for stop in evidence.stops]}"
        return
    if late := [entry for entry in evidence.ledger if entry.time > stopped]:
        yield KeptBreach.AFTER_STOP, f"worker {late[0].worker} went on with attempt {late[0].attempt}"
    for verb, calls in (("created", evidence.creates), ("deleted", evidence.deletes)):
        for call in calls:
            if call["accepted"] and call["time"] > stopped and call.get("node_states") != []:
                yield KeptBreach.AFTER_STOP, f"{call['name']} was {verb}"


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
        has_failed = any(fail.run == early.run for fail in evidence.entries("fail"))
        # After a job that has failed, the same command starts another, which counts from 1.
        if late.attempt <= early.attempt and not (has_failed and late.invocation != early.invocation):
            yield KeptBreach.UNTRUE, f"attempt {late.attempt} came after attempt {early.attempt}"
        was_whole = sum(start.run == early.run for start in starts) >= WORKERS
        if was_whole and not has_failed and not evidence.has_struck(RUN_LOSSES, early.time, late.time):
            yield KeptBreach.RUN_AGAIN, f"nothing had befallen {early.run}, and {late.run} followed"
    for entry in evidence.entries("not-set-up"):
        yield KeptBreach.UNTRUE, f"attempt {entry.attempt} started on worker {entry.worker} without its setup"


def _judge_invocation(
    scenario: KeptScenario, evidence: KeptEvidence, index: int, invocation: Invocation
) -> Iterator[KeptFinding]:
    status = invocation.outcome(scenario.detach)
    if (status == 0 or 0 in invocation.announced) and not evidence.is_finished(invocation.ended):
        yield KeptBreach.UNFINISHED, "the last attempt had not reached its end on every worker"
    elif status == 0 and scenario.fetch and (missing := evidence.unfetched(invocation.ended)):
        yield KeptBreach.UNFETCHED, f"it succeeded without {sorted(missing)}"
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
    if status == _STOPPED:
        return any(stop.began < ended for stop in evidence.stops)
    if status == 4:  # The TPU went between the job's end and its fetch.
        last_start = max((start.time for start in evidence.entries("start", ended)), default=ended)
        is_owed = scenario.fetch and evidence.is_finished(ended) and bool(evidence.unfetched(ended))
        return is_owed and evidence.has_struck(TPU_LOSSES, last_start, ended)
    outages = [fault.outage for moment, fault in evidence.faults if fault.outage and moment < ended]
    refusals = sum(outage.times // TRIES[outage.code] for outage in outages if outage.code in (401, 403))
    used = sum(earlier.outcome(scenario.detach) == 3 for earlier in evidence.invocations[:index])
    has_launched = any(start.invocation == index for start in evidence.entries("start"))
    return status == 3 and used < refusals and not has_launched


def _may_be_deleted(scenario: KeptScenario, evidence: KeptEvidence, moment: float) -> bool:
    has_made_one = any(create["accepted"] and create["time"] < moment for create in evidence.creates)
    return scenario.delete_after is not None and (scenario.start is not Start.FOREIGN or has_made_one)


def _is_deletion_due(scenario: KeptScenario, evidence: KeptEvidence, moment: float) -> bool:
    """Whether one job's end asks for it, and no other job goes on."""
    finished = [job.is_finished(moment) for job in evidence.jobs]
    is_over = all(done or job.failures(moment) > scenario.retries for done, job in zip(finished, evidence.jobs))
    return _may_be_deleted(scenario, evidence, moment) and is_over and (any(finished) or scenario.delete_after == "end")


def _follows_refusal(scenario: KeptScenario, evidence: KeptEvidence, moment: float) -> bool:
    """Exit 3 is an end too, where nothing has run."""
    commands = [command for command in evidence.invocations if command.began < moment <= command.ended]
    is_refused = any(command.outcome(scenario.detach) == 3 for command in commands)
    has_run = any(job.entries("start", moment) for job in evidence.jobs)
    return _may_be_deleted(scenario, evidence, moment) and scenario.delete_after == "end" and is_refused and not has_run


def _judge_remains(scenario: KeptScenario, evidence: KeptEvidence) -> Iterator[KeptFinding]:
    if evidence.left_on_workers:
        yield KeptBreach.SCRIPT_LEFT, str(evidence.left_on_workers)
    lasts = [job.invocations[-1] for job in evidence.jobs]
    ended = max(last.ended for last in lasts)
    is_due = not evidence.stops and _is_deletion_due(scenario, evidence, ended)
    words = "".join(said.messages for said in (*lasts, *evidence.stops))
    for tpu in evidence.tpus:
        if is_due:
            yield KeptBreach.TPU_LEFT, f"{tpu['name']} is {tpu['state']}"
        elif tpu["state"] not in _DEAD and evidence.creates and "billing" not in words:
            yield KeptBreach.UNTOLD, f"{tpu['name']} is {tpu['state']}"
    # A keeper that is to delete nothing need not look again after its job's end, or after a stop.
    last_start = max((start.time for job in evidence.jobs for start in job.entries("start")), default=0)
    is_unseen = not is_due and evidence.has_struck(REQUEST_LOSSES, last_start, ended)
    in_use = {tpu.get("queuedResource") for tpu in evidence.tpus}
    for request in evidence.requests:
        state = request["state"]["state"]
        if request["name"] not in in_use and not (is_unseen and state in ("ACTIVE", "FAILED")):
            yield KeptBreach.REQUEST_LEFT, f"{request['name']} is {state}"
