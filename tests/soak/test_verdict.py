"""Each check of the fault campaign can fail."""

import pytest

from scenario import WORKERS, Fault, Kind, Scenario
from verdict import STREAMS, Breach, Evidence, judge

SCENARIO = Scenario(0, False, bursts=2, lines=2, pause=0, exit_codes=(0,) * WORKERS, faults=(), disconnect_after=False)


def faultless():
    evidence = Evidence(ledgers=[["start", "end"] for _ in range(WORKERS)])
    for rank in range(WORKERS):
        for stream in STREAMS:
            evidence.logs[rank, stream] = text = SCENARIO.output(rank, stream)
            evidence.events += [dict(event="line", worker=rank, stream=stream, text=t) for t in text.split("\n")]
        evidence.events.append(dict(event="result", worker=rank, status="ok", exit_code=0))
    return evidence


def report_last_worker(evidence, status, *faults):
    evidence.events[-1]["status"], evidence.exit_status = status, 3
    evidence.faults += faults


def kill_client_and_script(evidence):
    evidence.faults.append(Fault(Kind.KILL_CLIENT, 0.1))
    evidence.exit_status, evidence.events, evidence.ledgers[0] = -9, [], ["start"]


CASES = {
    "nothing wrong": (lambda e: None, None),
    "second start": (lambda e: e.ledgers[1].append("start"), Breach.TWICE),
    "ok with no start": (lambda e: e.ledgers[1].clear(), Breach.UNTRUE),
    "no result": (lambda e: e.events.pop(), Breach.UNTRUE),
    "crash": (lambda e: setattr(e, "exit_status", -11), Breach.UNTRUE),
    "unreachable but started": (lambda e: report_last_worker(e, "unreachable"), Breach.UNTRUE),
    "an event of no worker": (lambda e: e.events.append(dict(event="error")), None),
    "lost line": (lambda e: e.events.pop(0), Breach.OUTPUT),
    "doubled line": (lambda e: e.events.insert(0, e.events[0]), Breach.OUTPUT),
    "missing log": (lambda e: e.logs.popitem(), Breach.OUTPUT),
    "incomplete with room": (lambda e: e.events[-1].update(output_complete=False), Breach.OUTPUT),
    "hang": (lambda e: setattr(e, "hung", True), Breach.HANG),
    "lost after a drop": (lambda e: report_last_worker(e, "lost", Fault(Kind.DROP, 0.1, 2)), Breach.GAVE_UP),
    "lost after a reboot": (lambda e: report_last_worker(e, "lost", Fault(Kind.REBOOT, 0.1, 2)), None),
    "script died with its client": (kill_client_and_script, Breach.CUT_SHORT),
    "stray ssh": (lambda e: e.left_on_client.append("ssh"), Breach.LEFT_ON_CLIENT),
    "stray tail": (lambda e: e.left_on_workers.append("tail"), Breach.LEFT_ON_WORKER),
}


@pytest.mark.parametrize("spoil, breach", CASES.values(), ids=CASES)
def test_verdict(spoil, breach):
    evidence = faultless()
    spoil(evidence)
    assert {found for found, _ in judge(SCENARIO, evidence)} == {breach} - {None}
