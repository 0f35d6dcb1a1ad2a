"""Counts what the campaign of kept jobs did and found, and prints each run that had a breach."""

import sys
import threading
from collections import Counter

from kept_scenario import JOB, NEIGHBOUR, KeptScenario
from kept_verdict import KeptBreach, KeptEvidence, KeptFinding
from tally import print_sections

_UNEVENTFUL = ("step", "waiting", "leaving")


class KeptTally:
    def __init__(self, tell_all: bool) -> None:
        self.breaches: Counter[str] = Counter({breach.value: 0 for breach in KeptBreach})
        self._tell_all = tell_all
        self._runs: Counter[str] = Counter()
        self._faults: Counter[str] = Counter()
        self._commands: Counter[str] = Counter()
        self._checked: Counter[str] = Counter()
        self._breached: list[int] = []
        self._lock = threading.Lock()

    def add(self, scenario: KeptScenario, evidence: KeptEvidence, findings: list[KeptFinding]) -> None:
        kind = f"from {scenario.start.value}" + ", queued" * scenario.queued
        with self._lock:
            self._runs[kind] += 1
            self._faults.update(f.kind.value + (f" {f.outage.code}" if f.outage else "") for _, f in evidence.faults)
            self._faults["stockout"] += bool(scenario.stockout and evidence.creates)
            for invocation in (invocation for job in evidence.jobs for invocation in job.invocations):
                outcome = invocation.outcome(scenario.detach)
                self._commands["killed" if invocation.killed else f"ended with {outcome}"] += 1
            self._checked["attempts"] += len({start.run for start in evidence.entries("start")})
            self._checked["jobs with a neighbour"] += evidence.neighbour is not None
            self._checked["jobs that fetched"] += bool(evidence.fetched)
            self._checked["creates"] += len(evidence.creates)
            self._checked["deletes"] += len(evidence.deletes)
            self.breaches.update({breach.value for breach, _ in findings})
            if findings or self._tell_all:
                lines = [f"BREACH: {breach.value}: {detail}" for breach, detail in findings]
                print(f"\nrun {scenario.number}: {kind}", *lines, *_story(scenario, evidence), sep="\n  ", flush=True)
            if findings:
                self._breached.append(scenario.number)
            if self.done % 10 == 0:
                print(f"{self.done} done; with a breach: {self._breached or 'none'}", file=sys.stderr)

    @property
    def done(self) -> int:
        return self._runs.total()

    def print(self) -> None:
        print_sections(
            {
                "Kept jobs": self._runs,
                "Faults that struck": self._faults,
                "Commands": self._commands,
                "Checked": self._checked,
                "Runs with": self.breaches,
            }
        )


def _story(scenario: KeptScenario, evidence: KeptEvidence) -> list[str]:
    """All that happened, in seconds from the first command, and then what each command said."""
    moments = [(moment, f"fault: {fault}") for moment, fault in evidence.faults]
    said = []
    for name, job in zip((JOB, NEIGHBOUR), evidence.jobs):
        for entry in job.ledger:
            if entry.what not in _UNEVENTFUL:
                moments.append((entry.time, f"worker {entry.worker}: {entry.what} of attempt {entry.attempt}, {entry.run}"))
        for index, invocation in enumerate(job.invocations):
            moments.append((invocation.began, f"command {index} of {name} starts"))
            moments.append((invocation.ended, f"command {index} of {name} ends with {invocation.outcome(scenario.detach)}"))
            said += [f"{name} {index} | {line}" for line in invocation.messages.splitlines()[-40:]]
            said += [f"{name} {index} event: {event}" for event in invocation.events]
    for stop in evidence.stops:
        moments.append((stop.ended, f"stop ends with {stop.exit_status}"))
        said += [f"stop | {line}" for line in stop.messages.splitlines()]
    for verb, calls in (("create", evidence.creates), ("delete", evidence.deletes)):
        for call in calls:
            answer = f"HTTP {call['http_status']}, {'accepted' if call['accepted'] else 'refused'}"
            met = f", met {call['state']} {call['node_states']}" if verb == "delete" else ""
            moments.append((call["time"], f"API: {verb} {call['kind']} in {call['zone']}: {answer}{met}"))
    zero = evidence.invocations[0].began
    bug = f"{scenario.bug.value} and " if scenario.bug else ""
    return [
        " ".join(scenario.flags()),
        f"the script {bug}exits {scenario.status_on_term} on TERM; a create takes {scenario.create_seconds} s",
        *[str(scenario.stockout)] * bool(scenario.stockout),
        *(f"{moment - zero:6.2f} {what}" for moment, what in sorted(moments)),
        *said,
    ]
