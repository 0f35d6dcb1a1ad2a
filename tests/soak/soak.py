"""Runs tpu-config many times under random faults, and checks each run from the workers' side.

Run it as ./dev soak. The seed fixes each run's script and faults; how they interleave is up to the machine.
"""

import argparse
import contextlib
import dataclasses
import shutil
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from harness import Pod
from scenario import LONG, WORKERS, Kind, Scenario, draw
from trial import Trial
from verdict import FINISHED, Breach, Evidence, Finding, judge


class Tally:
    def __init__(self) -> None:
        self.breaches: Counter[str] = Counter({breach.value: 0 for breach in Breach})
        self._runs: Counter[str] = Counter()
        self._faults: Counter[str] = Counter({kind.value: 0 for kind in Kind})
        self._workers: Counter[str] = Counter()
        self._checked: Counter[str] = Counter()
        self._lock = threading.Lock()

    def add(self, scenario: Scenario, evidence: Evidence, findings: list[Finding]) -> None:
        with self._lock:
            self._runs[_target(scenario)] += 1
            self._faults.update(f.kind.value + f" for {LONG} s" * (f.lasts == LONG) for f in evidence.faults)
            self._count_workers(scenario, evidence)
            self.breaches.update({breach.value for breach, _ in findings})
            if findings:
                _print_findings(scenario, evidence, findings)
            if self._runs.total() % 100 == 0:
                print(f"{self._runs.total()} runs done", file=sys.stderr)

    def print(self) -> None:
        sections = {
            "Runs": self._runs,
            "Faults that struck": self._faults,
            "Workers reported": self._workers,
            "Checked": self._checked,
            "Runs with": self.breaches,
        }
        for title, counts in sections.items():
            print(f"\n{title}")
            for name, count in sorted(counts.items()):
                print(f"  {count:>12,}  {name}")

    def _count_workers(self, scenario: Scenario, evidence: Evidence) -> None:
        results = evidence.of("result")
        self._workers["nothing, as the client ended first"] += WORKERS - len(results)
        self._checked["script starts"] += sum(ledger.count("start") for ledger in evidence.ledgers)
        self._checked["disconnects"] += scenario.disconnect_after
        for result in results:
            complete = result.get("output_complete") is not False
            self._workers[result["status"] + ", output incomplete" * (not complete)] += 1
            if complete and result["status"] in FINISHED:
                self._checked["lines of output"] += len(evidence.of("line", result["worker"]))


def _target(scenario: Scenario) -> str:
    return "with --tpu_name" if scenario.through_gcloud else "with --hosts"


def _print_findings(scenario: Scenario, evidence: Evidence, findings: list[Finding]) -> None:
    print(f"\nrun {scenario.number}, {_target(scenario)}")
    for fault in evidence.faults:
        print(f"  fault: {fault}")
    for breach, detail in findings:
        print(f"  BREACH: {breach.value}: {detail}")
    for line in evidence.messages.splitlines()[-15:]:
        print(f"  | {line}")
    sys.stdout.flush()


def _play_all(scenarios: list[Scenario], tally: Tally, stop: threading.Event) -> None:
    """One pod serves run after run, so that each meets the connections and records that the last left."""
    waiting = scenarios[::-1]
    while waiting and not stop.is_set():
        with Pod(WORKERS) as pod:
            findings: list[Finding] = []
            # After a breach the pod is replaced, lest its remains be blamed on later runs.
            while waiting and not findings and not stop.is_set():
                scenario = waiting.pop()
                if not waiting:
                    scenario = dataclasses.replace(scenario, disconnect_after=True)
                evidence = Trial(pod, scenario).play()
                findings = list(judge(scenario, evidence))
                tally.add(scenario, evidence, findings)


def main() -> int:
    parser = argparse.ArgumentParser("./dev soak", description=__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=1000, help="by default %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="by default %(default)s")
    parser.add_argument("--pods", type=int, default=4, help="pods at work side by side (%(default)s)")
    parser.add_argument("--only", type=int, metavar="RUN", help="play that one run, RUNS times")
    options = parser.parse_args()
    if options.runs < 1 or options.pods < 1:
        parser.error("there must be at least one run and one pod")

    gcloud_available = shutil.which("gcloud") is not None
    if not gcloud_available:
        print("gcloud is missing, so every run goes through --hosts")
    numbers = range(options.runs) if options.only is None else [options.only] * options.runs
    scenarios = [draw(options.seed, number, gcloud_available) for number in numbers]
    tally, stop, start = Tally(), threading.Event(), time.monotonic()
    with ThreadPoolExecutor(options.pods) as threads, contextlib.ExitStack() as on_exit:
        on_exit.callback(stop.set)
        shares = [scenarios[first :: options.pods] for first in range(options.pods)]
        for future in [threads.submit(_play_all, share, tally, stop) for share in shares]:
            future.result()
    print(f"\n{options.runs} runs on {WORKERS} workers, seed {options.seed}, in {time.monotonic() - start:.0f} s")
    tally.print()
    return 1 if tally.breaches.total() else 0


if __name__ == "__main__":
    sys.exit(main())
