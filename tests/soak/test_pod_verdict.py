"""Each check of a whole-pod run can fail, and spares what only looks like a breach."""

import pytest

from pod_scenario import Ask, Flaw, Launch, Notice, Plot, PodScenario, Preemption
from pod_verdict import Entry, PodEvidence, Report, judge_pod
from scenario import LONG, Fault, Kind
from verdict import Breach

ALL = (0, 1, 2)
PREEMPTED = dict(preemption=Preemption(Notice.JOB, 1, 1))
STRANGERS = dict(faults=[Fault(Kind.STRANGER, -1)])
SHUT_OUT = dict(faults=[Fault(Kind.REFUSE, 0, 2, LONG)])


def client(who, began, ended, status, said=(), messages=""):
    events = [dict(event="result", worker=worker, status=word) for worker, word in enumerate(said)]
    return dict(client=who, began=began, ended=ended, exit_status=status, events=events, messages=messages)


def launch(status, began=0, ended=9, said=None, **flags):
    usual = {0: ["ok"] * 3, 130: ["stopped"] * 3}.get(status, [])
    return client(Launch(0, **flags), began, ended, status, usual if said is None else said)


def stop(status, began, ended, messages=""):
    return client(Ask("stop", 0), began, ended, status, messages=messages)


def attach(status, began, ended, said=("ok",) * 3):
    return client(Ask("attach", 0), began, ended, status, said)


def ran(index, workers=ALL, **moments):
    return [Entry(what, index, worker, time, f"run-{index}") for what, time in moments.items() for worker in workers]


WHOLE = ran(0, start=1, end=5)
STOPPED = ran(0, start=1, term=3, saved=4)
IN_TURNS = ran(0, [0], start=1, term=3) + ran(0, [1], start=6, end=7)
LATE = ran(0, start=6, end=7)
SUCCESSOR = ran(1, start=5, end=6)

# The clients, the ledgers, whatever else befell the run, and the breach.
CASES = {
    "nothing wrong": ([launch(0), attach(0, 2, 6)], WHOLE, {}, None),
    "second start": ([launch(0)], WHOLE + ran(0, [1], start=2), {}, Breach.TWICE),
    "no upload": ([launch(0)], WHOLE + ran(0, [1], **{"upload-missing": 2}), {}, Breach.UNTRUE),
    "crash": ([launch(0), attach(-11, 2, 3)], WHOLE, {}, Breach.UNTRUE),
    "hang": ([launch(0), attach(-9, 2, 3) | dict(hung=True)], WHOLE, {}, Breach.HANG),
    "not JSON": ([launch(0) | dict(garbled=["{"])], WHOLE, {}, Breach.OUTPUT),
    "stray ssh": ([launch(0)], WHOLE, dict(left_on_client=["ssh"]), Breach.LEFT_ON_CLIENT),
    "stray tail": ([launch(0)], WHOLE, dict(left_on_workers=["tail"]), Breach.LEFT_ON_WORKER),
    "strangers are shunned": ([launch(4)], [], STRANGERS, None),
    "a stranger is logged in to": ([launch(4)], [], STRANGERS | dict(logins=1), Breach.STRANGER),
    "a TPU that is gone is called unreachable": ([launch(3)], [], STRANGERS, Breach.UNTRUE),
    "a clean stop": ([launch(130), stop(0, 2, 5)], STOPPED, {}, None),
    "a queued worker starts after stop": ([launch(130), stop(0, 2, 4)], IN_TURNS, {}, Breach.START_AFTER_STOP),
    "a run that stop named starts": ([launch(0), stop(0, 2, 4, "stopping run-0: ")], LATE, {}, Breach.START_AFTER_STOP),
    "a run that stop could not know starts": ([launch(0), stop(0, 2, 4, "stopped run-00 on")], LATE, {}, None),
    "a start after stop admitted failure": ([launch(130), stop(3, 2, 4)], IN_TURNS, SHUT_OUT, None),
    "stop gives up without cause": ([launch(130), stop(3, 2, 5)], STOPPED, {}, Breach.GAVE_UP),
    "stop leaves a script running": ([launch(0), stop(0, 2, 3)], WHOLE, SHUT_OUT, Breach.UNACCOUNTED),
    "stop finds no run though one is live": ([launch(0), stop(2, 2, 3)], WHOLE, {}, Breach.UNTRUE),
    "one rival wins": ([launch(0), launch(2)], WHOLE, {}, None),
    "rivals in turn": ([launch(0), launch(0)], WHOLE + ran(1, start=6, end=7), {}, None),
    "rivals overlap": ([launch(0), launch(0)], WHOLE + ran(1, start=4, end=7), {}, Breach.NAME_TWICE),
    "rivals on different workers": (
        [launch(3), launch(3)],
        ran(0, [0], start=1, end=5) + ran(1, [1], start=2, end=3),
        SHUT_OUT,
        Breach.NAME_TWICE,
    ),
    "both rivals lose": ([launch(2), launch(2)], [], {}, Breach.GAVE_UP),
    "the loser starts": ([launch(0), launch(2)], WHOLE + ran(1, [0], start=6, end=7), {}, Breach.UNTRUE),
    "the loser uploads": ([launch(0), launch(2)], WHOLE, dict(uploaded={1}), Breach.LEFT_ON_WORKER),
    "the loser had the name until its connection dropped": (
        [launch(0), launch(2)],
        WHOLE,
        dict(uploaded={1}, faults=[Fault(Kind.DROP, 0, 2)]),
        None,
    ),
    "a launch gives up without cause": ([launch(0), launch(3)], WHOLE, {}, Breach.GAVE_UP),
    "a launch cannot reach a worker": ([launch(3)], [], SHUT_OUT, None),
    "unreachable but started": ([launch(3, said=["unreachable"])], WHOLE, SHUT_OUT, Breach.UNTRUE),
    "a clean replacement": ([launch(130), launch(0, replace=True)], STOPPED + SUCCESSOR, {}, None),
    "a replacement starts during the checkpoint": (
        [launch(130), launch(0, replace=True)],
        STOPPED + ran(1, start=3.5, end=6),
        {},
        Breach.NAME_TWICE,
    ),
    "a flawed replacement spares the job": ([launch(0), launch(1, replace=True, flaw=Flaw.UPLOAD)], WHOLE, {}, None),
    "a flawed replacement stops the job": (
        [launch(0, detach=True), launch(1, replace=True, flaw=Flaw.UPLOAD)],
        STOPPED,
        {},
        Breach.STOPPED_FOR_NOTHING,
    ),
    "a flawed replacement cancels the queued workers": (
        [launch(130), launch(2, replace=True, flaw=Flaw.LOG_DIR)],
        ran(0, [0], start=1, end=2),
        {},
        Breach.STOPPED_FOR_NOTHING,
    ),
    "a replacement is itself stopped": ([launch(130), launch(130, replace=True), stop(0, 4, 5)], STOPPED, {}, None),
    "a script ends early by itself": ([launch(0, detach=True)], STOPPED, {}, Breach.CUT_SHORT),
    "exit 0 with a worker that never ran": ([launch(0)], ran(0, [0, 1], start=1, end=5), {}, Breach.UNACCOUNTED),
    "exit 0 with a result missing": ([launch(0, said=["ok"] * 2)], WHOLE, {}, Breach.UNACCOUNTED),
    "detached on too few": ([launch(0, detach=True)], ran(0, [0], start=1, end=5), {}, Breach.UNACCOUNTED),
    "attach leaves before a queued worker": ([launch(0), attach(0, 0, 2)], LATE, {}, Breach.UNACCOUNTED),
    "attach reports an older namesake": (
        [launch(0), launch(0), attach(0, 7, 8)],
        WHOLE + ran(1, start=6, end=9),
        {},
        Breach.UNACCOUNTED,
    ),
    "a preemption": ([launch(4, said=["ok"] * 3)], STOPPED, PREEMPTED, None),
    "a preemption after the end": ([launch(0)], WHOLE, PREEMPTED, None),
    "a job saves and exits 0": ([launch(0)], STOPPED, PREEMPTED, Breach.PREEMPTION_AS_SUCCESS),
    "so does a detached one": (
        [launch(0, detach=True), attach(0, 2, 5)],
        STOPPED,
        PREEMPTED,
        Breach.PREEMPTION_AS_SUCCESS,
    ),
    "attach came before the launch": ([launch(4), attach(2, 0, 0.5)], STOPPED, PREEMPTED, None),
    "a preemption read as a failure": ([launch(1)], STOPPED, PREEMPTED, Breach.UNTRUE),
    "gone with no preemption": ([launch(4)], WHOLE, SHUT_OUT, Breach.UNTRUE),
}


@pytest.mark.parametrize("clients, ledger, rest, breach", CASES.values(), ids=CASES)
def test_pod_verdict(clients, ledger, rest, breach):
    reports = [Report(index, **fields) for index, fields in enumerate(clients)]
    scenario = PodScenario(0, Plot.RIVALS, tuple(r.client for r in reports), preemption=rest.get("preemption"))
    details = {key: value for key, value in rest.items() if key != "preemption"}
    evidence = PodEvidence(reports, sorted(ledger, key=lambda entry: entry.time), **details)
    assert {found for found, _ in judge_pod(scenario, evidence)} == {breach} - {None}
