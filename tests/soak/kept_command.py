"""One start of a kept job's command, followed into the background under --detach."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

from harness import BINARY, Pod, wait_until
from kept_scenario import INVOCATION, KeptScenario
from kept_verdict import Invocation, Json

_HOOK_SECONDS = 5


class KeptCommand:
    def __init__(self, pod: Pod, scenario: KeptScenario, name: str, index: int) -> None:
        self.invocation = Invocation(began=time.time())
        self._events, self._log = pod.cwd / f"events-{name}-{index}", pod.cwd / f"log-{name}-{index}"
        self._jobs, self._name = pod.client_home / ".local/state/tpu-config/jobs", name
        self._events.touch()
        hook = pod.bin / f"note-event-{name}"
        if not hook.exists():
            pod.install(hook.name, f'printf "%s\\n" "$(cat)" >>"{pod.cwd}/events-{name}-${INVOCATION}"')
        argv = [str(BINARY), *(pod.queued if scenario.queued else pod.tpu), *scenario.flags(name)]
        argv += ["--on_event", str(hook), "--command", scenario.script(name)]
        # The hook's path is this pod's alone, so no other process has this command line.
        self._command_line = os.fsencode("\0".join(argv) + "\0")
        self._keepers: list[int] = []
        self._detaches = scenario.detach
        # A file, since what a killed keeper leaves running would keep a pipe open.
        to_log = ["sh", "-c", 'exec "$@" >"$0" 2>&1', self._log]
        self._process = pod.spawn([*to_log, *argv], env={INVOCATION: str(index)})

    def is_running(self) -> bool:
        if self._process.poll() is None:
            return True
        self._keepers = [pid for pid in self._keepers if self._is_ours(pid)] or self._find_keepers()
        return bool(self._keepers)

    def has_announced(self, event: str) -> bool:
        return any(announced["event"] == event for announced in self._read_events())

    def has_keeper_alone(self) -> bool:
        """Until --detach returns, a signal may also reach the process that waits for the keeper."""
        return self.is_running() and (not self._detaches or self._process.poll() is not None)

    def has_stored_end(self) -> bool:
        """Whether the job is over, so that the same command would start another."""
        states = sorted((folder / "state.json" for folder in self._folders()), key=lambda path: path.stat().st_mtime)
        return bool(states) and "ended" in json.loads(states[-1].read_text())

    def send(self, number: int) -> None:
        for pid in self._find_keepers():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        while self.is_running():
            self.send(signal.SIGKILL)

    def conclude(self) -> None:
        invocation = self.invocation
        invocation.ended, invocation.exit_status = time.time(), self._process.wait()
        if invocation.exit_status in (0, 1) and not (invocation.killed or invocation.hung):
            with contextlib.suppress(TimeoutError):  # A hook may outlast its keeper.
                wait_until(lambda: self.has_announced("end"), _HOOK_SECONDS)
        invocation.events = self._read_events()
        logs = [self._log, *(folder / "keeper.log" for folder in self._folders() if self._detaches)]
        invocation.messages = "".join(log.read_text(errors="replace") for log in logs if log.exists())

    def _folders(self) -> list[Path]:
        """This job's, known by a word of its script."""
        folders = [stored.parent for stored in self._jobs.glob("*/*/format")]
        return [folder for folder in folders if f"results-{self._name}".encode() in (folder / "plans").read_bytes()]

    def _read_events(self) -> list[Json]:
        return [json.loads(line) for line in self._events.read_text().split("\n")[:-1] if line]

    def _find_keepers(self) -> list[int]:
        return [int(name) for name in os.listdir("/proc") if name.isdigit() and self._is_ours(int(name))]

    def _is_ours(self, pid: int) -> bool:
        try:
            return Path(f"/proc/{pid}/cmdline").read_bytes() == self._command_line
        except OSError:
            return False
