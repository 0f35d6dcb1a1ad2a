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
    def __init__(self, pod: Pod, scenario: KeptScenario, index: int) -> None:
        self.invocation = Invocation(began=time.time())
        self._events, self._log = pod.cwd / f"events-{index}", pod.cwd / f"log-{index}"
        self._home = pod.client_home
        self._events.touch()
        hook = pod.bin / "note-event"
        if not hook.exists():
            pod.install(hook.name, f'printf "%s\\n" "$(cat)" >>"{pod.cwd}/events-${INVOCATION}"')
        argv = [str(BINARY), *(pod.queued if scenario.queued else pod.tpu), *scenario.flags()]
        argv += ["--on_event", str(hook), "--env", INVOCATION, "--command", scenario.script()]
        # The hook's path is this pod's alone, so no other process has this command line.
        self._command_line = os.fsencode("\0".join(argv) + "\0")
        self._keepers: list[int] = []
        # A file, since what a killed keeper leaves running would keep a pipe open.
        to_log = ["sh", "-c", 'exec "$@" >"$0" 2>&1', self._log]
        self._process = pod.spawn([*to_log, *argv], env={INVOCATION: str(index)})

    def is_running(self) -> bool:
        if self._process.poll() is None:
            return True
        self._keepers = [pid for pid in self._keepers if self._is_ours(pid)] or self._find_keepers()
        return bool(self._keepers)

    def has_announced_end(self) -> bool:
        return any(event["event"] == "end" for event in self._read_events())

    def kill(self) -> None:
        """Its gcloud and ssh children go on, as they would after a real kill."""
        self._process.kill()
        self._process.wait()
        while self.is_running():
            for pid in self._keepers:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def conclude(self) -> None:
        invocation = self.invocation
        invocation.ended, invocation.exit_status = time.time(), self._process.wait()
        if invocation.exit_status in (0, 1) and not (invocation.killed or invocation.hung):
            with contextlib.suppress(TimeoutError):  # A hook may outlast its keeper.
                wait_until(self.has_announced_end, _HOOK_SECONDS)
        invocation.events = self._read_events()
        logs = [self._log, *self._home.glob(".local/state/tpu-config/*/*/keeper.log")]
        invocation.messages = "".join(log.read_text(errors="replace") for log in logs if log.exists())

    def _read_events(self) -> list[Json]:
        return [json.loads(line) for line in self._events.read_text().split("\n")[:-1] if line]

    def _find_keepers(self) -> list[int]:
        return [int(name) for name in os.listdir("/proc") if name.isdigit() and self._is_ours(int(name))]

    def _is_ours(self, pid: int) -> bool:
        try:
            return Path(f"/proc/{pid}/cmdline").read_bytes() == self._command_line
        except OSError:
            return False
