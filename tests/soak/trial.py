"""Plays one scenario on a pod and gathers the evidence."""

import contextlib
import json
import shutil
import subprocess
import time
from collections.abc import Callable
from functools import partial

from harness import Pod, Process, wait_until
from scenario import CONNECT_TIMEOUT, WORKERS, Fault, Kind, Scenario
from verdict import STREAMS, Evidence

_HANG_SECONDS = 90
_SETTLE_SECONDS = 30


def _remaining(look: Callable[[], list[str]]) -> list[str]:
    """What is still there once it has had time to go."""
    with contextlib.suppress(TimeoutError):
        wait_until(lambda: not look(), _SETTLE_SECONDS)
        return []
    return look()


class Trial:
    def __init__(self, pod: Pod, scenario: Scenario) -> None:
        self._pod, self._scenario = pod, scenario
        self._logs = pod.cwd / "logs"
        self._state = pod.runtime_dir / "tpu-config"
        self._evidence = Evidence()
        self._client: Process | None = None

    def play(self) -> Evidence:
        tmp_before = self._client_tmp()
        self._run_client()
        for fault in self._evidence.faults:
            self._heal(fault)
        self._evidence.left_on_workers = _remaining(lambda: [p for w in self._pod.workers for p in w.processes()])
        self._collect_ledgers()
        self._collect_output()
        self._inspect_client()
        self._evidence.left_on_client += [f"/tmp/{name}" for name in self._client_tmp() - tmp_before]
        return self._evidence

    def _run_client(self) -> None:
        scenario = self._scenario
        agenda = [(max(f.at, 0) + f.lasts, partial(self._heal, f)) for f in scenario.faults if f.lasts]
        for fault in scenario.faults:
            if fault.at < 0:
                self._strike(fault)
            else:
                agenda.append((fault.at, partial(self._strike, fault)))
        self._client = self._pod.start(
            *(self._pod.tpu if scenario.through_gcloud else self._pod.hosts),
            *("--output", "json", "--log_dir", self._logs),
            *("--connect_timeout", f"{CONNECT_TIMEOUT}s", "--grace", "2s"),
            *("--command", scenario.script()),
        )
        start = time.monotonic()
        for moment, act in sorted(agenda, key=lambda entry: entry[0]):
            if self._ends_within(start + moment - time.monotonic()):
                return
            act()
        if not self._ends_within(_HANG_SECONDS):
            self._evidence.hung = True
            self._client.kill()
            self._client.wait()

    def _ends_within(self, seconds: float) -> bool:
        try:
            self._client.communicate(timeout=max(seconds, 0.001))
        except subprocess.TimeoutExpired:
            return False
        return True

    def _strike(self, fault: Fault) -> None:
        worker = self._pod.workers[fault.worker]
        acts = {
            Kind.KILL_MASTERS: self._pod.kill_masters,
            Kind.DROP: worker.drop_connections,
            Kind.KILL_CLIENT: lambda: self._client.kill(),
            Kind.INTERRUPT: lambda: self._client.terminate(),
            Kind.REFUSE: worker.refuse_logins,
            Kind.STALL: worker.freeze_connections,
            Kind.FILL_DISK: worker.fill_disk,
            Kind.REBOOT: worker.reboot,
            Kind.RECREATE: self._recreate,
        }
        # Those that signal processes say how many they found; a fault that found none is not counted.
        if acts[fault.kind]() != 0:
            self._evidence.faults.append(fault)

    def _heal(self, fault: Fault) -> None:
        worker = self._pod.workers[fault.worker]
        match fault.kind:
            case Kind.REFUSE:
                worker.refuse_logins(False)
            case Kind.STALL:
                worker.thaw_connections()
            case Kind.FILL_DISK:
                worker.free_disk()

    def _recreate(self) -> None:
        # The ledgers go with the disks, so they are read at the last moment.
        for worker in self._pod.workers:
            worker.power_off()
        self._collect_ledgers()
        self._pod.recreate()
        # With the new keys trusted, only tpu-config's own care stands before a second start.
        self._pod.trust_host_keys()

    def _collect_ledgers(self) -> None:
        for entries, worker in zip(self._evidence.ledgers, self._pod.workers):
            ledger = worker.home / self._scenario.ledger
            if ledger.exists():
                entries += ledger.read_text().split()
                ledger.unlink()

    def _collect_output(self) -> None:
        evidence = self._evidence
        evidence.exit_status, evidence.messages = self._client.returncode, self._client.stderr.seen
        # A killed client may leave half a line.
        for line in self._client.stdout.seen.split("\n")[:-1]:
            try:
                evidence.events.append(json.loads(line))
            except ValueError:
                evidence.garbled.append(line)
        for rank in range(WORKERS):
            for stream, suffix in STREAMS.items():
                if (log := self._logs / f"{rank}.{suffix}").exists():
                    evidence.logs[rank, stream] = log.read_bytes().decode(errors="replace")
        if self._logs.exists():
            shutil.rmtree(self._logs)

    def _inspect_client(self) -> None:
        pod, left = self._pod, self._evidence.left_on_client
        left += _remaining(lambda: [line for line in pod.client_processes() if "[mux]" not in line])
        if self._client.returncode >= 0:
            left += [path.name for path in self._state.glob("tmp-*")]
        if self._scenario.disconnect_after and not left:
            if (result := pod.run("disconnect")).returncode != 0:
                left.append(f"disconnect exited {result.returncode}: {result.stderr}")
            left += _remaining(pod.client_processes)
            left += [path.name for path in self._state.glob("*")]

    def _client_tmp(self) -> set[str]:
        return set(self._pod.sh("ls -A /tmp").stdout.splitlines())
