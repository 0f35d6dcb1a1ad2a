"""Plays one kept job on a pod of its own and gathers the evidence."""

import dataclasses
import time

import stage
from harness import Pod
from kept_command import KeptCommand
from kept_scenario import PREEMPTIONS, SETUP, WORKERS, Cue, Fault, Kind, KeptScenario, Start
from kept_verdict import Entry, KeptEvidence

_POLL_SECONDS = 0.1
_HANG_SECONDS = 240  # From the last fault or command. A recovery is a dozen calls of gcloud on a busy machine.
_MOST_COMMANDS = 6


def play_kept(scenario: KeptScenario) -> KeptEvidence:
    # With no spare slice the pod itself would refuse a second TPU, and hide the breach.
    with Pod(WORKERS, slices=2, absent=True) as pod:
        return _Trial(pod, scenario).play()


class _Trial:
    def __init__(self, pod: Pod, scenario: KeptScenario) -> None:
        self._pod, self._scenario = pod, scenario
        self._evidence = KeptEvidence()
        self._waiting = list(scenario.faults)
        self._armed = time.time()  # When the next fault began to wait for its cue.
        self._stockout = scenario.stockout
        self._calls_before_outage = 0

    def play(self) -> KeptEvidence:
        pod, evidence = self._pod, self._evidence
        self._prepare()
        self._start_command()
        while self._goes_on():
            time.sleep(_POLL_SECONDS)
            self._observe()
            self._end_stockout()
            if self._waiting and self._is_due(self._waiting[0]):
                self._strike(self._waiting[0])
        if not self._command.invocation.hung:
            evidence.left_on_workers = stage.left_on_workers(pod)
        self._observe()
        evidence.most_alive = pod.most_alive()["together"]
        evidence.tpus, evidence.requests = pod.tpus(), pod.queued_resources()
        evidence.faults = [(moment, fault) for moment, fault in evidence.faults if self._was_felt(fault)]
        return evidence

    def _prepare(self) -> None:
        pod, scenario = self._pod, self._scenario
        (pod.cwd / "tpu-config.toml").write_text(SETUP)
        if scenario.start is not Start.ABSENT:
            labels = {"made-by": "tpu-config"} if scenario.start is Start.OURS else None
            pod.add_tpu(labels=labels, spot=True, queued_resource=pod.queued[1] if scenario.queued else None)
        pod.set_create_seconds(scenario.create_seconds)
        if scenario.stockout:
            pod.set_stockout(scenario.stockout.zone)

    def _start_command(self) -> None:
        self._command = KeptCommand(self._pod, self._scenario, len(self._evidence.invocations))
        self._evidence.invocations.append(self._command.invocation)

    def _goes_on(self) -> bool:
        command, invocation = self._command, self._command.invocation
        if command.is_running():
            if time.time() < max(self._armed, invocation.began) + _HANG_SECONDS:
                return True
            invocation.hung = True
            command.kill()
        command.conclude()
        # Exit 3 is the one that tells its user to try again.
        if invocation.outcome(self._scenario.detach) != 3 or len(self._evidence.invocations) >= _MOST_COMMANDS:
            return False
        self._start_command()
        return True

    def _observe(self) -> None:
        pod, evidence = self._pod, self._evidence
        for known, logged in ((evidence.creates, pod.creates()), (evidence.deletes, pod.deletes())):
            known += [call | {"time": time.time()} for call in logged[len(known) :]]
        ledger = pod.bucket / "ledger"
        for line in ledger.read_text().split("\n")[len(evidence.ledger) : -1] if ledger.exists() else ():
            what, run, attempt, invocation, worker, moment = line.split()
            evidence.ledger.append(Entry(what, run, int(attempt), int(invocation), int(worker), float(moment)))
        evidence.ledger.sort(key=lambda entry: entry.time)

    def _end_stockout(self) -> None:
        met = [create["time"] for create in self._evidence.creates if create["accepted"]]
        if self._stockout and met and time.time() > met[0] + self._stockout.lasts:
            self._pod.set_stockout(self._stockout.zone, False)
            self._stockout = None

    def _is_due(self, fault: Fault) -> bool:
        evidence = self._evidence
        cues = {
            Cue.NOW: [self._armed],
            Cue.CREATE: [create["time"] for create in evidence.creates],
            Cue.DELETE: [delete["time"] for delete in evidence.deletes],
            Cue.WORK: [entry.time for entry in evidence.entries("start")],
            Cue.END: [entry.time for entry in evidence.entries("end") + evidence.entries("fail")],
        }
        return any(self._armed <= moment <= time.time() - fault.delay for moment in cues[fault.cue])

    def _strike(self, fault: Fault) -> None:
        """A fault that has nothing to strike yet goes on waiting."""
        pod, moment = self._pod, time.time()
        ready = [tpu for tpu in pod.tpus() if tpu["state"] == "READY"]
        if fault.kind is Kind.KILL:
            if self._command.has_announced_end() or not self._command.is_running():
                return
            self._kill_and_repeat(fault.pause)
        elif fault.outage:
            self._calls_before_outage = len(pod.api_calls())
            pod.fail_api(**dataclasses.asdict(fault.outage))
        elif not ready:
            return
        elif fault.kind in PREEMPTIONS:
            pod.preempt(term=fault.kind is Kind.PREEMPT_AFTER_TERM, pause=fault.pause)
        else:
            address = ready[0]["networkEndpoints"][fault.worker]["ipAddress"]
            next(worker for worker in pod.workers if worker.internal_address == address).reboot()
        self._evidence.faults.append((moment, self._waiting.pop(0)))
        self._armed = time.time()

    def _kill_and_repeat(self, pause: float) -> None:
        self._command.invocation.killed = True
        self._command.kill()
        self._command.conclude()
        deadline = time.time() + pause
        while time.time() < deadline:
            time.sleep(_POLL_SECONDS)
            self._observe()
        self._start_command()

    def _was_felt(self, fault: Fault) -> bool:
        """An outage that no call met is not counted, and excuses nothing."""
        calls = self._pod.api_calls()[self._calls_before_outage :]
        return not fault.outage or any(call.startswith(fault.outage.method or "") for call in calls)
