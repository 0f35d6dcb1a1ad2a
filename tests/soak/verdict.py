"""Holds what tpu-config reported against what the workers recorded."""

import enum
import signal
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from scenario import LONG, WORKERS, Fault, Kind, Scenario

STREAMS = {"stdout": "out", "stderr": "err"}
FINISHED = ("ok", "failed")


class Breach(enum.Enum):
    TWICE = "a script started twice"
    UNTRUE = "a report that was not true"
    OUTPUT = "output lost or doubled"
    HANG = "a hang"
    GAVE_UP = "a worker given up without cause"
    CUT_SHORT = "a script cut short without cause"
    LEFT_ON_CLIENT = "something left on the client"
    LEFT_ON_WORKER = "something left on a worker"
    START_AFTER_STOP = "a start after stop exited 0"
    NAME_TWICE = "one name live in two runs"
    STOPPED_FOR_NOTHING = "a job stopped by a launch that then refused"
    UNACCOUNTED = "exit 0 with a worker unaccounted for"
    PREEMPTION_AS_SUCCESS = "a preemption read as success"
    STRANGER = "a login at a stranger's"


Finding = tuple[Breach, str]


@dataclass
class Evidence:
    faults: list[Fault] = field(default_factory=list)  # Those that struck before the client ended.
    ledgers: list[list[str]] = field(default_factory=lambda: [[] for _ in range(WORKERS)])
    exit_status: int = 0
    hung: bool = False
    messages: str = ""
    events: list[dict[str, Any]] = field(default_factory=list)
    garbled: list[str] = field(default_factory=list)
    logs: dict[tuple[int, str], str] = field(default_factory=dict)
    left_on_client: list[str] = field(default_factory=list)
    left_on_workers: list[str] = field(default_factory=list)

    def of(self, event: str, rank: int | None = None) -> list[dict[str, Any]]:
        return [e for e in self.events if e["event"] == event and rank in (None, e["worker"])]

    def suffered(self, *kinds: Kind, rank: int | None = None) -> bool:
        return any(f.kind in kinds and (rank is None or f.hits(rank)) for f in self.faults)

    @property
    def client_died(self) -> bool:
        """By our hand. SIGTERM can do it only in the moment before tpu-config sets up its handler."""
        kind = {-signal.SIGKILL: Kind.KILL_CLIENT, -signal.SIGTERM: Kind.INTERRUPT}.get(self.exit_status)
        return self.hung or self.suffered(kind)


def judge(scenario: Scenario, evidence: Evidence) -> Iterator[Finding]:
    if evidence.hung:
        yield Breach.HANG, "the client did not end, or something kept its output open"
    if evidence.garbled:
        yield Breach.OUTPUT, f"not JSON: {evidence.garbled[0][:200]!r}"
    if evidence.left_on_client:
        yield Breach.LEFT_ON_CLIENT, str(evidence.left_on_client)
    if evidence.left_on_workers:
        yield Breach.LEFT_ON_WORKER, str(evidence.left_on_workers)
    if not evidence.client_died and evidence.exit_status not in _fitting_exit_statuses(scenario, evidence):
        yield Breach.UNTRUE, f"exit status {evidence.exit_status} after {evidence.of('result')}"
    for rank in range(WORKERS):
        for breach, detail in _judge_worker(scenario, evidence, rank):
            yield breach, f"worker {rank}: {detail}"


def _fitting_exit_statuses(scenario: Scenario, evidence: Evidence) -> set[int]:
    statuses = [result["status"] for result in evidence.of("result")]
    usual = 1 if "failed" in statuses else 0 if statuses == ["ok"] * WORKERS else 3
    fitting = {usual, 130} if evidence.suffered(Kind.INTERRUPT) else {usual}
    # The TPU that the run was aimed at is gone, which gcloud can tell once a connection is lost.
    moments = [fault.at for fault in evidence.faults if fault.kind is Kind.RECREATE]
    if scenario.through_gcloud and moments and (max(moments) >= 0 or {"lost", "unreachable"} & set(statuses)):
        fitting.add(4)
    return fitting


def _was_ended(evidence: Evidence, rank: int) -> bool:
    """Whether something was entitled to end the script."""
    enders = (Kind.INTERRUPT, Kind.REBOOT, Kind.RECREATE)
    return any(f.kind in enders and f.at >= 0 and f.hits(rank) for f in evidence.faults)


def _may_give_up(evidence: Evidence, rank: int) -> bool:
    shut_out = any(f.kind in (Kind.REFUSE, Kind.STALL) and f.lasts == LONG and f.hits(rank) for f in evidence.faults)
    return shut_out or _was_ended(evidence, rank)


def _judge_worker(scenario: Scenario, evidence: Evidence, rank: int) -> Iterator[Finding]:
    ledger, results = evidence.ledgers[rank], evidence.of("result", rank)
    if ledger.count("start") > 1:
        yield Breach.TWICE, f"its ledger has {ledger}"
    if ledger == ["start"] and not _was_ended(evidence, rank):
        yield Breach.CUT_SHORT, f"it never reached its end; reported as {results}"
    if not results and (evidence.client_died or (evidence.suffered(Kind.INTERRUPT) and not ledger)):
        return
    if len(results) != 1:
        yield Breach.UNTRUE, f"{len(results)} results"
        return

    (result,) = results
    if result["status"] in FINISHED:
        code = scenario.exit_codes[rank]
        if "end" not in ledger or (result["status"], result["exit_code"]) != ("failed" if code else "ok", code):
            yield Breach.UNTRUE, f"{result}, but its ledger has {ledger} and its script exits {code}"
        yield from _judge_output(scenario, evidence, rank, result)
    elif result["status"] == "unreachable" and ledger:
        yield Breach.UNTRUE, "reported unreachable, but the script started"
    elif not _may_give_up(evidence, rank):
        yield Breach.GAVE_UP, str(result)


def _judge_output(scenario: Scenario, evidence: Evidence, rank: int, result: dict[str, Any]) -> Iterator[Finding]:
    if result.get("output_complete") is False:
        if not evidence.suffered(Kind.FILL_DISK, Kind.REBOOT, Kind.RECREATE, rank=rank):
            yield Breach.OUTPUT, "reported incomplete, though its disk had room"
        return
    lines = evidence.of("line", rank)
    for stream in STREAMS:
        expected = scenario.output(rank, stream)
        copies = {"JSON": "\n".join(line["text"] for line in lines if line["stream"] == stream)}
        if not evidence.client_died:
            copies["log"] = evidence.logs.get((rank, stream), "")
        for name, copy in copies.items():
            if copy != expected:
                yield Breach.OUTPUT, f"{stream} in the {name}: {_first_difference(copy, expected)}"


def _first_difference(got: str, expected: str) -> str:
    at = next((i for i, (a, b) in enumerate(zip(got, expected)) if a != b), min(len(got), len(expected)))
    return f"{len(got)} characters of {len(expected)}; at {at}, {got[at : at + 60]!r} for {expected[at : at + 60]!r}"
