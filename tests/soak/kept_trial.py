"""Plays one kept job on a pod of its own: each fault at its cue, until every keeper has ended."""

import threading
import time

from harness import Pod
from kept_faults import KeptFaults
from kept_scenario import WORKERS, Cue, Fault, KeptScenario
from kept_stage import HANG_SECONDS, Abandoned, KeptStage
from kept_verdict import KeptEvidence
from stage import left_on_workers

_MOST_COMMANDS = 6


def play_kept(scenario: KeptScenario, abandon: threading.Event, forks: bool) -> KeptEvidence | None:
    """None if it was abandoned."""
    # With no spare slice the pod itself would refuse a second TPU, and hide the breach.
    with Pod(WORKERS, slices=2, absent=True) as pod:
        try:
            return _Trial(KeptStage(pod, scenario, abandon, forks)).play()
        except Abandoned:
            return None


class _Trial:
    def __init__(self, stage: KeptStage) -> None:
        self._stage, self._faults = stage, KeptFaults(stage)
        self._armed = time.time()  # When the next fault began to wait for its cue.

    def play(self) -> KeptEvidence:
        stage, waiting = self._stage, list(self._stage.scenario.faults)
        for name in stage.jobs:
            stage.start_command(name)
        while stage.commands:
            if waiting and self._is_due(waiting[0]) and self._faults.strike(waiting[0]):
                waiting.pop(0)
                self._armed = time.time()
            stage.wait()
            for name in list(stage.commands):
                self._look_after(name)
        return self._gather()

    def _look_after(self, name: str) -> None:
        stage = self._stage
        command, job = stage.commands[name], stage.jobs[name]
        if command.is_running():
            if time.time() < max(self._armed, command.invocation.began) + HANG_SECONDS:
                return
            command.invocation.hung = True
            command.kill()
        stage.conclude(name)
        # Exit 3 before a launch is the one that tells its user to try again.
        is_refused = command.invocation.outcome(stage.scenario.detach) == 3 and not command.has_announced("start")
        if is_refused and not job.stops and len(job.invocations) < _MOST_COMMANDS:
            stage.start_command(name)

    def _is_due(self, fault: Fault) -> bool:
        evidence = self._stage.evidence
        cues = {
            Cue.NOW: [self._armed],
            Cue.CREATE: [create["time"] for create in evidence.creates],
            Cue.DELETE: [delete["time"] for delete in evidence.deletes],
            Cue.WORK: [entry.time for entry in evidence.entries("start")],
            Cue.END: [entry.time for entry in evidence.entries("end") + evidence.entries("fail")],
        }
        return any(self._armed <= moment <= time.time() - fault.delay for moment in cues[fault.cue])

    def _gather(self) -> KeptEvidence:
        stage, pod, evidence = self._stage, self._stage.pod, self._stage.evidence
        if not any(job.invocations[-1].hung for job in evidence.jobs):
            evidence.left_on_workers = left_on_workers(pod)
        stage.observe()
        evidence.most_alive = pod.most_alive()["together"]
        evidence.tpus, evidence.requests = pod.tpus(), pod.queued_resources()
        evidence.faults[:] = [(moment, fault) for moment, fault in evidence.faults if self._faults.was_felt(fault)]
        for name, job in stage.jobs.items():
            job.fetched = {path.name for path in pod.cwd.glob(f"fetched-{name}/**/*")}
        return evidence
