"""Each check of a kept job can fail, and spares what only looks like a breach."""

import pytest

from kept_scenario import TRIES, Fault, KeptScenario, Kind, Outage, Start
from kept_verdict import Entry, Invocation, KeptBreach, KeptEvidence, Stop, judge_kept


def command(status, began=0, ended=20, said=None, **more):
    said = [status] if said is None else said
    return Invocation(began, ended, status, events=[dict(event="end", exit_status=code) for code in said], **more)


def killed(ended):
    return command(-9, ended=ended, said=[], killed=True)


def ran(attempt, workers=(0, 1), by=0, run=None, **moments):
    run = run or f"run-{attempt}"
    return [Entry(what, run, attempt, by, worker, time) for what, time in moments.items() for worker in workers]


def deleted(time, state="READY", accepted=True):
    return dict(deletes=[dict(name="tpu", zone="a", time=time, accepted=accepted, node_states=[state])])


def outage(code, time=0):
    return dict(faults=[(time, Fault(Kind.API_ERROR, outage=Outage(code, TRIES[code])))])


def struck(kind, time):
    return dict(faults=[(time, Fault(kind))])


def stop(status=0, began=2.5, ended=4):
    return dict(stops=[Stop(began, ended, status)])


def beside(ledger, status=0):
    return dict(neighbour=KeptEvidence([command(status)], sorted(ledger, key=lambda entry: entry.time)))


def request(name, state):
    return dict(name=name, state=dict(state=state))


WHOLE = ran(1, start=1, end=5)
CUT = ran(1, start=1, term=3)
FAILED = ran(1, start=1) + ran(1, [1], fail=2)
TPU = dict(tpus=[dict(name="tpu", state="READY", queuedResource="a/qr")])
MADE = dict(creates=[dict(accepted=True, name="tpu", time=0.5)])
PREEMPTED = struck(Kind.PREEMPT, 3)
FETCHED = dict(fetched={"run-1.0", "run-1.1"})
STOPPED = [command(130)]
FETCH = dict(fetch=True)
DONE = [command(0)]
AT_END, AT_SUCCESS, DETACH = dict(delete_after="end"), dict(delete_after="success"), dict(detach=True)
FOREIGN = AT_END | dict(start=Start.FOREIGN)
B = KeptBreach

# The scenario, the commands, the ledger, the other evidence, and the breach.
CASES = {
    "nothing wrong": ({}, DONE, WHOLE, TPU, None),
    "resumed": ({}, DONE, CUT + ran(2, start=6, end=7), PREEMPTED, None),
    "a survivor beside the next attempt": (
        {}, DONE, ran(1, start=1) + ran(1, [0], waiting=6.5) + ran(2, start=6, end=7), PREEMPTED, B.TWO_ATTEMPTS
    ),
    "one attempt started twice": ({}, DONE, WHOLE + ran(1, [0], start=2), {}, B.TWO_ATTEMPTS),
    "a number used again": ({}, [killed(4), command(0, 5)], CUT + ran(1, by=1, run="b", start=6, end=7), PREEMPTED, B.UNTRUE),
    "a new job counts anew": ({}, [killed(6), command(0, 7)], FAILED + ran(1, by=1, run="b", start=8, end=9), {}, None),
    "a finished attempt run again": ({}, [killed(6), command(0, 7)], WHOLE + ran(2, by=1, start=8, end=9), {}, B.RUN_AGAIN),
    "an end that a preemption put in doubt": ({}, DONE, WHOLE + ran(2, start=8, end=9), struck(Kind.PREEMPT, 6), None),
    "TERM to the keeper ends the attempt": ({}, DONE, CUT + ran(2, start=6, end=7), struck(Kind.TERM, 2), B.RUN_AGAIN),
    "one preemption for two restarts": (
        {}, DONE, CUT + ran(2, start=10, term=11) + ran(3, start=12, end=13), PREEMPTED, B.RUN_AGAIN
    ),
    "half a launch made again": ({}, DONE, ran(1, [0], start=1, term=2) + ran(2, start=6, end=7), {}, None),
    "no setup": ({}, DONE, WHOLE + ran(1, [0], **{"not-set-up": 2}), {}, B.UNTRUE),
    "two TPUs": ({}, DONE, WHOLE, dict(most_alive=2), B.TWO_TPUS),
    "exit 0 on TERM believed": ({}, DONE, CUT, {}, B.UNFINISHED),
    "done with no attempt": ({}, DONE, [], {}, B.UNFINISHED),
    "done on one worker": ({}, DONE, ran(1, start=1) + ran(1, [0], end=5), {}, B.UNFINISHED),
    "done too soon": ({}, [command(0, ended=4)], WHOLE, {}, B.UNFINISHED),
    "done, says the background": (DETACH, DONE, CUT, {}, B.UNFINISHED),
    "adopted": ({}, [killed(2), command(0, 3)], WHOLE, {}, None),
    "refused by a dead keeper's lock": ({}, [killed(2), command(2, 3)], WHOLE, {}, B.GAVE_UP),
    "hang": ({}, [command(-9, said=[], hung=True)], CUT, {}, B.HANG),
    "preemption not survived": ({}, [command(4)], CUT, {}, B.GAVE_UP),
    "preemption taken for a failure": ({}, [command(1)], CUT, {}, B.GAVE_UP),
    "failed": ({}, [command(1)], FAILED, {}, None),
    "failed in the background": (DETACH, [command(0, said=[1])], FAILED, {}, None),
    "a retry unused": (dict(retries=1), [command(1)], FAILED, {}, B.GAVE_UP),
    "a keeper that vanished": (DETACH, [command(0, said=[])], WHOLE, {}, B.GAVE_UP),
    "no end event": ({}, [command(0, said=[])], WHOLE, {}, B.UNTRUE),
    "another status in the end event": ({}, [command(0, said=[1])], WHOLE, {}, B.UNTRUE),
    "401 before the launch": ({}, [command(3, said=[])], [], outage(401), None),
    "401 after the launch": ({}, [command(3)], CUT, outage(401), B.GAVE_UP),
    "401 after the exit": ({}, [command(3)], [], outage(401, time=21), B.GAVE_UP),
    "one 401 for two exits": ({}, [command(3), command(3)], [], outage(401), B.GAVE_UP),
    "429": ({}, [command(3)], [], outage(429), B.GAVE_UP),
    "a dead TPU deleted": ({}, DONE, WHOLE, deleted(0.5, "PREEMPTED"), None),
    "a refused delete": ({}, DONE, WHOLE, deleted(0.5, "CREATING", accepted=False), None),
    "deleted unasked": ({}, DONE, WHOLE, deleted(6), B.DELETED),
    "deleted as asked": (AT_SUCCESS, DONE, WHOLE, deleted(6), None),
    "deleted before the end": (AT_END, DONE, WHOLE, deleted(4), B.DELETED),
    "deleted after a failure, as asked": (AT_END, [command(1)], FAILED, deleted(6), None),
    "deleted after a failure": (AT_SUCCESS, [command(1)], FAILED, deleted(6), B.DELETED),
    "someone else's deleted": (FOREIGN, DONE, WHOLE, deleted(6), B.DELETED),
    "someone else's spared": (FOREIGN, DONE, WHOLE, TPU, None),
    "its replacement deleted": (FOREIGN, DONE, WHOLE, deleted(6) | MADE, None),
    "not deleted": (AT_END, DONE, WHOLE, TPU, B.TPU_LEFT),
    "the TPU's own request": ({}, DONE, WHOLE, TPU | dict(requests=[request("a/qr", "ACTIVE")]), None),
    "a request in another zone": ({}, DONE, WHOLE, TPU | dict(requests=[request("b/qr", "FAILED")]), B.REQUEST_LEFT),
    "a request that failed after the end": (
        {}, DONE, WHOLE, struck(Kind.FAILED_REQUEST, 6) | dict(requests=[request("a/qr", "FAILED")]), None
    ),
    "a failed request that was to be deleted": (
        AT_END, DONE, WHOLE, struck(Kind.FAILED_REQUEST, 6) | dict(requests=[request("a/qr", "FAILED")]), B.REQUEST_LEFT
    ),
    "deleted after exit 3": (AT_END, [command(3)], [], outage(401) | deleted(6), None),
    "deleted after exit 3, unasked": (AT_SUCCESS, [command(3)], [], outage(401) | deleted(6), B.DELETED),
    "left in silence": ({}, DONE, WHOLE, TPU | MADE, B.UNTOLD),
    "left, and said so": ({}, [command(0, messages="tpu is still running and billing")], WHOLE, TPU | MADE, None),
    "fetched, then deleted": (FETCH | AT_END, DONE, WHOLE, FETCHED | deleted(6), None),
    "one worker's results missing": (FETCH, DONE, WHOLE, dict(fetched={"run-1.0"}), B.UNFETCHED),
    "a failure's results deleted": (FETCH | AT_END, [command(1)], FAILED, deleted(6), B.UNFETCHED),
    "preempted before the fetch": (FETCH, [command(4)], WHOLE, struck(Kind.PREEMPT, 8), None),
    "out of reach at the fetch": (FETCH, [command(4)], WHOLE, struck(Kind.OUT_OF_REACH, 8), B.GAVE_UP),
    "stopped": (AT_END, STOPPED, CUT, stop() | TPU, None),
    "stopped by nobody": ({}, STOPPED, CUT, {}, B.GAVE_UP),
    "a script after a stop": ({}, STOPPED, CUT + ran(1, [0], waiting=5), stop(), B.AFTER_STOP),
    "a create after a stop": ({}, STOPPED, [], stop(began=0.1, ended=0.2) | MADE, B.AFTER_STOP),
    "a dead TPU deleted after a stop": ({}, STOPPED, CUT, stop() | deleted(6, "PREEMPTED"), B.AFTER_STOP),
    "a stop that fails": ({}, DONE, WHOLE, stop(3), B.AFTER_STOP),
    "a request waits after a stop": (
        {}, STOPPED, [], stop() | dict(requests=[request("a/qr", "WAITING_FOR_RESOURCES")]), B.REQUEST_LEFT
    ),
    "deleted after both jobs": (AT_END, DONE, WHOLE, beside(ran(1, start=1, end=8)) | deleted(9), None),
    "deleted under the neighbour": (AT_END, DONE, WHOLE, beside(ran(1, start=1, end=8)) | deleted(6), B.DELETED),
    "each job leaves the delete to the other": (AT_END, DONE, WHOLE, beside(WHOLE) | TPU, B.TPU_LEFT),
    "deleted for the neighbour's success": (AT_SUCCESS, [command(1)], FAILED, beside(WHOLE) | deleted(6), None),
    "the neighbour's results deleted": (FETCH | AT_END, DONE, WHOLE, FETCHED | beside(WHOLE) | deleted(6), B.UNFETCHED),
    "the neighbour given up": ({}, DONE, WHOLE, beside(CUT, 4), B.GAVE_UP),
    "a script left": ({}, DONE, WHOLE, dict(left_on_workers=["sleep 0.1"]), B.SCRIPT_LEFT),
}


@pytest.mark.parametrize("case", CASES)
def test_verdict(case):
    scenario, commands, ledger, other, breach = CASES[case]
    evidence = KeptEvidence(commands, sorted(ledger, key=lambda entry: entry.time), **other)
    found = {breach for breach, _ in judge_kept(KeptScenario(0, **scenario), evidence)}
    assert found == ({breach} if breach else set())


def test_every_breach_has_a_case():
    assert {case[-1] for case in CASES.values()} == {None, *KeptBreach}
