"""Counts what the campaign did and found, and prints each run that had a breach."""

import sys
import threading
from collections import Counter

from pod_scenario import PodScenario
from pod_verdict import PodEvidence
from scenario import LONG, WORKERS, Fault, Kind, Scenario
from verdict import FINISHED, Breach, Evidence, Finding


class Tally:
    def __init__(self) -> None:
        self.breaches: Counter[str] = Counter({breach.value: 0 for breach in Breach})
        self._runs: Counter[str] = Counter()
        self._faults: Counter[str] = Counter({kind.value: 0 for kind in Kind})
        self._workers: Counter[str] = Counter()
        self._clients: Counter[str] = Counter()
        self._checked: Counter[str] = Counter()
        self._lock = threading.Lock()

    def add_single(self, scenario: Scenario, evidence: Evidence, findings: list[Finding]) -> None:
        with self._lock:
            self._count_workers(scenario, evidence)
            self._add("single", scenario, evidence.faults, findings, _last_words(evidence.messages))

    def add_whole_pod(self, scenario: PodScenario, evidence: PodEvidence, findings: list[Finding]) -> None:
        with self._lock:
            self._clients.update(f"{report.verb} exited {report.exit_status}" for report in evidence.reports)
            self._checked["script starts"] += len(evidence.entries("start"))
            if scenario.preemption:
                self._faults[scenario.preemption.notice.value] += 1
            kind = f"whole pod, {scenario.plot.value}"
            self._add(kind, scenario, evidence.faults, findings, _story(scenario, evidence))

    def print(self) -> None:
        sections = {
            "Runs": self._runs,
            "Faults that struck": self._faults,
            "Workers reported, in single runs": self._workers,
            "Clients, in whole-pod runs": self._clients,
            "Checked": self._checked,
            "Runs with": self.breaches,
        }
        print_sections(sections)

    def _add(
        self,
        kind: str,
        scenario: Scenario | PodScenario,
        faults: list[Fault],
        findings: list[Finding],
        story: list[str],
    ) -> None:
        kind += ", with --tpu_name" if scenario.through_gcloud else ", with --hosts"
        self._runs[kind] += 1
        self._faults.update(f.kind.value + f" for {LONG} s" * (f.lasts == LONG) for f in faults)
        self._checked["disconnects"] += scenario.disconnect_after
        self.breaches.update({breach.value for breach, _ in findings})
        if findings:
            lines = [f"fault: {fault}" for fault in faults]
            lines += [f"BREACH: {breach.value}: {detail}" for breach, detail in findings]
            print(f"\nrun {scenario.number}: {kind}", *lines, *story, sep="\n  ", flush=True)
        if self._runs.total() % 100 == 0:
            print(f"{self._runs.total()} runs done", file=sys.stderr)

    def _count_workers(self, scenario: Scenario, evidence: Evidence) -> None:
        results = evidence.of("result")
        self._workers["nothing, as the client ended first"] += WORKERS - len(results)
        self._checked["script starts"] += sum(ledger.count("start") for ledger in evidence.ledgers)
        for result in results:
            complete = result.get("output_complete") is not False
            self._workers[result["status"] + ", output incomplete" * (not complete)] += 1
            if complete and result["status"] in FINISHED:
                self._checked["lines of output"] += len(evidence.of("line", result["worker"]))


def print_sections(sections: dict[str, Counter[str]]) -> None:
    for title, counts in sections.items():
        print(f"\n{title}")
        for name, count in sorted(counts.items()):
            print(f"  {count:>12,}  {name}")


def _last_words(messages: str) -> list[str]:
    return [f"| {line}" for line in messages.splitlines()[-15:]]


def _story(scenario: PodScenario, evidence: PodEvidence) -> list[str]:
    """The clients and the ledgers, in seconds from the first client's start."""
    zero = evidence.reports[0].began
    lines = [f"fault: {scenario.preemption}"] if scenario.preemption else []
    for report in evidence.reports:
        lines += [f"{report.began - zero:.3f} to {report.ended - zero:.3f} {report}", *_last_words(report.messages)]
    return lines + [f"{e.time - zero:.3f} worker {e.worker}: {e.what} of client {e.launch}" for e in evidence.ledger]
