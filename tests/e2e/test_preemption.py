"""A TPU that is gone is exit 4, however the script ended."""

import json

import pytest

from harness.scripts import start_until_ready

pytestmark = pytest.mark.gcloud

SAVES = "trap 'echo saved; exit 0' TERM; echo ready; sleep 600 & wait"


def test_a_lost_connection_is_not_waited_out(pod):
    run = start_until_ready(pod, *pod.tpu, "--connect_timeout", "1h", "--command", SAVES)
    pod.preempt(term=False)
    result = run.finish()
    assert result.returncode == 4 and "PREEMPTED" in result.stderr


def test_a_script_that_saves_and_exits_0_before_the_api_knows(pod):
    run = start_until_ready(pod, *pod.tpu, "--command", SAVES)
    pod.preempt(term=True, pause=6)
    result = run.finish()
    assert result.returncode == 4 and result.stdout.count("saved") == 2


def test_a_named_run_whose_script_alone_was_told(make_pod):
    pod = make_pod(1)
    run = start_until_ready(pod, *pod.tpu, "--name", "train", "--command", f"echo $$ >~/pid; {SAVES}")
    pod.set_state("PREEMPTED")
    pod.workers[0].sh("kill -- -$(cat pid)").check_returncode()
    assert run.finish().returncode == 4


def test_attach_doubts_an_end_only_while_it_is_recent(make_pod):
    pod = make_pod(1)
    pod.run(*pod.tpu, "--name", "train", "--command", "true").check_returncode()
    pod.set_state("PREEMPTED")
    recent = pod.run("attach", "train", *pod.tpu)
    assert recent.returncode == 4 and "PREEMPTED" in recent.stderr
    pod.workers[0].sh("echo ended 1000 >>$(echo /var/tmp/tpu-config*/*/*/state)").check_returncode()
    assert pod.run("attach", "train", *pod.tpu).returncode == 0


def test_json_has_an_event_for_a_tpu_that_is_not_found(pod):
    pod.set_state(None)
    result = pod.run(*pod.tpu, "--output", "json", "--command", "true")
    event = json.loads(result.stdout)
    assert (result.returncode, event["event"], event["exit_status"]) == (4, "error", 4) and "not found" in event["message"]


def test_a_tpu_that_is_still_being_made_gets_the_hint(pod):
    pod.set_state("CREATING")
    for worker in pod.workers:
        worker.power_off()
    result = pod.run(*pod.tpu, "--connect_timeout", "1", "--command", "true")
    assert result.returncode == 3 and "--wait" in result.stderr.splitlines()[-1]
