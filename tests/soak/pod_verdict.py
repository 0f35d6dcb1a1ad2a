"""Holds what several clients reported of one name against what the workers recorded.

The workers and the campaign share one clock. A client's `began` is noted before it starts and its `ended`
after it exits, and a script counts as live only between its ledger's entries, so delays accuse nobody.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pod_scenario import Ask, Launch, PodScenario
from scenario import Fault, Kind
from verdict import Breach, Finding

_EXIT_STATUSES = (0, 1, 2, 3, 4, 130)


@dataclass(frozen=True)
class Entry:
    """A line of a ledger."""

    what: str  # start, upload-missing, term, saved or end
    launch: int  # An index into the scenario's clients.
    worker: int
    time: float
    run: str
    pid: int = 0


@dataclass(eq=False)
class Report:
    """What one client did and said."""

    index: int
    client: Launch | Ask
    began: float
    ended: float = 0
    exit_status: int = 0
    hung: bool = False
    messages: str = ""
    events: list[dict[str, Any]] = field(default_factory=list)
    garbled: list[str] = field(default_factory=list)

    @property
    def verb(self) -> str:
        return self.client.verb if isinstance(self.client, Ask) else "launch"

    @property
    def results(self) -> list[dict[str, Any]]:
        return [event for event in self.events if event["event"] == "result"]

    def workers_said(self, status: str) -> list[int]:
        return sorted(result["worker"] for result in self.results if result["status"] == status)

    def __str__(self) -> str:
        return f"client {self.index} ({self.client}) exited {self.exit_status}"


@dataclass
class PodEvidence:
    reports: list[Report] = field(default_factory=list)
    ledger: list[Entry] = field(default_factory=list)  # Of all workers, in order of time.
    faults: list[Fault] = field(default_factory=list)
    uploaded: set[int] = field(default_factory=set)  # The launches whose files reached some worker.
    logins: int = 0
    left_on_client: list[str] = field(default_factory=list)
    left_on_workers: list[str] = field(default_factory=list)

    def by(self, verb: str) -> list[Report]:
        return [report for report in self.reports if report.verb == verb]

    def entries(self, what: str, launch: int | None = None) -> list[Entry]:
        return [entry for entry in self.ledger if entry.what == what and launch in (None, entry.launch)]

    def workers_with(self, what: str, launch: int) -> set[int]:
        return {entry.worker for entry in self.entries(what, launch)}

    def last_sign_of(self, start: Entry) -> float:
        return max(e.time for e in self.ledger if (e.launch, e.worker) == (start.launch, start.worker))

    def started_before(self, report: Report) -> set[int]:
        return {start.launch for start in self.entries("start") if start.time < report.began}

    def outlived(self, report: Report) -> list[Entry]:
        """The scripts that were live at a client's end, of runs that had started somewhere when it began."""
        known = [start for start in self.entries("start") if start.launch in self.started_before(report)]
        return [start for start in known if start.time < report.ended < self.last_sign_of(start)]


def judge_pod(scenario: PodScenario, evidence: PodEvidence) -> Iterator[Finding]:
    if evidence.left_on_client:
        yield Breach.LEFT_ON_CLIENT, str(evidence.left_on_client)
    if evidence.left_on_workers:
        yield Breach.LEFT_ON_WORKER, str(evidence.left_on_workers)
    if any(fault.kind is Kind.STRANGER for fault in evidence.faults):
        yield from _judge_among_strangers(evidence)
        return
    yield from _judge_ledger(evidence)
    for report in evidence.reports:
        for breach, detail in _judge_client(scenario, evidence, report):
            yield breach, f"{report}: {detail}"
    launches = evidence.by("launch")
    hindered = scenario.preemption or _is_shut_out(scenario, evidence) or evidence.by("stop")
    if not hindered and all(report.exit_status != 0 and not report.client.flaw for report in launches):
        yield Breach.GAVE_UP, "no launch succeeded"


def _judge_among_strangers(evidence: PodEvidence) -> Iterator[Finding]:
    if evidence.logins or evidence.ledger or evidence.uploaded:
        yield Breach.STRANGER, f"{evidence.logins} logins, and the ledgers have {evidence.ledger}"
    for report in evidence.reports:
        if report.exit_status != 4:
            yield Breach.UNTRUE, f"{report}, though the TPU was gone"


def _judge_ledger(evidence: PodEvidence) -> Iterator[Finding]:
    starts = evidence.entries("start")
    for (launch, worker), count in Counter((start.launch, start.worker) for start in starts).items():
        if count > 1:
            yield Breach.TWICE, f"client {launch} started {count} times on worker {worker}"
    for early, late in itertools.combinations(starts, 2):
        if early.run != late.run and late.time < evidence.last_sign_of(early):
            yield Breach.NAME_TWICE, f"{late.run} started on {late.worker} while {early.run} ran on {early.worker}"
            break
    for entry in evidence.entries("upload-missing"):
        yield Breach.UNTRUE, f"client {entry.launch} started on worker {entry.worker} without its upload"


def _judge_client(scenario: PodScenario, evidence: PodEvidence, report: Report) -> Iterator[Finding]:
    if report.garbled:
        yield Breach.OUTPUT, f"not JSON: {report.garbled[0][:200]!r}"
    if report.hung:
        yield Breach.HANG, "it did not end"
    elif report.exit_status not in _EXIT_STATUSES or (report.exit_status == 4 and not scenario.preemption):
        yield Breach.UNTRUE, "nothing gave cause for that status"
    elif _missed_preemption(scenario, evidence, report):
        breach = Breach.PREEMPTION_AS_SUCCESS if report.exit_status == 0 else Breach.UNTRUE
        yield breach, "a preemption had cut its script short"
    else:
        judges = {"launch": _judge_launch, "stop": _judge_stop, "attach": _judge_attach}
        yield from judges[report.verb](scenario, evidence, report)


def _may_have_lapsed(evidence: PodEvidence) -> bool:
    """A reservation ends with its connection, so a rival can win the name from a launch that has uploaded."""
    return any(fault.kind in (Kind.KILL_MASTERS, Kind.DROP) for fault in evidence.faults)


def _is_shut_out(scenario: PodScenario, evidence: PodEvidence) -> bool:
    """Whether a worker was out of reach for longer than some client would try."""
    patience = min(client.connect_timeout for client in scenario.clients)
    return any(fault.kind in (Kind.REFUSE, Kind.STALL) and fault.lasts > patience for fault in evidence.faults)


def _missed_preemption(scenario: PodScenario, evidence: PodEvidence, report: Report) -> bool:
    if not scenario.preemption or report.exit_status == 4:
        return False
    # The only launch is the first client. An attach that came before it may have found no run.
    was_cut = bool(evidence.workers_with("start", 0) - evidence.workers_with("end", 0))
    if report.verb == "attach":
        return was_cut and (report.exit_status == 0 or bool(evidence.started_before(report)))
    return was_cut and not report.client.detach


def _judge_stop(scenario: PodScenario, evidence: PodEvidence, stop: Report) -> Iterator[Finding]:
    if stop.exit_status == 3:
        if not _is_shut_out(scenario, evidence):
            yield Breach.GAVE_UP, "every worker could be reached"
        return
    for start in evidence.outlived(stop):
        breach = Breach.UNACCOUNTED if stop.exit_status == 0 else Breach.UNTRUE
        yield breach, f"{start.run} ran on, on worker {start.worker}"
    # A launch that had reached no worker yet is not one that stop could know of.
    named = re.findall(r"\bstopp(?:ing|ed) ([\w-]+)", stop.messages)
    for start in evidence.entries("start"):
        was_known = start.run in named or start.launch in evidence.started_before(stop)
        if stop.exit_status == 0 and was_known and start.time > stop.ended:
            yield Breach.START_AFTER_STOP, f"{start.run} then started on worker {start.worker}"


def _judge_attach(scenario: PodScenario, evidence: PodEvidence, attach: Report) -> Iterator[Finding]:
    if attach.exit_status != 0:
        return
    for start in evidence.outlived(attach):
        yield Breach.UNACCOUNTED, f"{start.run} was still running on worker {start.worker}"

    def had_succeeded(launch: Report) -> bool:
        ended = [entry.worker for entry in evidence.entries("end", launch.index) if entry.time < attach.ended]
        return sorted(ended) == attach.workers_said("ok") == sorted(launch.client.workers)

    if not any(map(had_succeeded, evidence.by("launch"))):
        yield Breach.UNACCOUNTED, f"it said ok of {attach.workers_said('ok')}, but no run had ended on just those"


def _judge_launch(scenario: PodScenario, evidence: PodEvidence, report: Report) -> Iterator[Finding]:
    launch, status = report.client, report.exit_status
    started, finished = (evidence.workers_with(what, report.index) for what in ("start", "end"))
    others = [other for other in evidence.by("launch") if other is not report]
    is_troubled = bool(scenario.preemption) or _is_shut_out(scenario, evidence)
    may_be_stopped = bool(evidence.by("stop")) or any(other.client.replace for other in others)

    if status == 0:
        # A detached script can be ended before it has written its first entry.
        is_excused = launch.detach and (may_be_stopped or scenario.preemption)
        missing = set() if is_excused else set(launch.workers) - (started if launch.detach else finished)
        if missing or report.workers_said("ok") != sorted(launch.workers):
            yield Breach.UNACCOUNTED, f"it said ok of {report.workers_said('ok')}; the ledgers lack {sorted(missing)}"
    elif (status == 2 or launch.flaw) and started:
        yield Breach.UNTRUE, f"it refused, yet started on {sorted(started)}"
    elif status == 2 and not launch.replace and report.index in evidence.uploaded and not _may_have_lapsed(evidence):
        yield Breach.LEFT_ON_WORKER, "it refused, yet uploaded"
    elif not (launch.flaw or is_troubled or {2: others, 130: may_be_stopped}.get(status)):
        yield Breach.GAVE_UP, f"nothing gave cause for that: {report.results}"
    if wrong := started & set(report.workers_said("unreachable")):
        yield Breach.UNTRUE, f"it said unreachable of {sorted(wrong)}, where it started"
    if not is_troubled and (started - finished or (started and report.workers_said("stopped"))):
        yield from _judge_early_end(evidence, others)


def _judge_early_end(evidence: PodEvidence, others: list[Report]) -> Iterator[Finding]:
    """Someone must have been entitled to end a run that had started."""
    replacers = [other for other in others if other.client.replace]
    if evidence.by("stop") or any(evidence.entries("start", other.index) for other in replacers):
        return
    if replacers:
        yield Breach.STOPPED_FOR_NOTHING, f"its run was stopped, but {replacers[0]} and started nowhere"
    else:
        yield Breach.CUT_SHORT, "it did not reach its end"
