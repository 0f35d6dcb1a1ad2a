"""The stand-in pod's TPU lifecycle, as the real gcloud sees it."""

import json

import pytest

from harness import Pod, wait_until

pytestmark = pytest.mark.gcloud

A, B, EUROPE = Pod.ZONES
CREATE = "tpu-vm create mine --accelerator-type v6e-4 --version v2-alpha-tpuv6e"
QUEUE = "queued-resources create ask --accelerator-type v6e-4 --runtime-version v2-alpha-tpuv6e"


@pytest.fixture
def pod(solo):
    return solo


@pytest.fixture
def empty(make_pod):
    return make_pod(1, absent=True)


def gcloud(pod, command, zone=A):
    return pod.sh(f"gcloud compute tpus {command} --zone {zone} --quiet")


def succeed(pod, command, zone=A):
    result = gcloud(pod, command, zone)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(pod, command, zone=A):
    result = gcloud(pod, command, zone)
    assert result.returncode == 1, result.stderr
    return result.stderr


def states(pod):
    return {node["name"].split("/")[-1]: node["state"] for node in pod.tpus()}


def request_states(pod):
    return [(r["state"]["state"], r["state"].get("stateInitiator")) for r in pod.queued_resources()]


def test_a_tpu_is_created_listed_reached_and_deleted(empty):
    assert empty.sh(f"ssh {empty.workers[0].address} true").returncode == 255
    succeed(empty, f"{CREATE} --spot --labels by=us", EUROPE)
    (node,) = json.loads(succeed(empty, "tpu-vm list --filter labels.by=us --format json", "-"))
    assert node["name"] == f"projects/test-project/locations/{EUROPE}/nodes/mine"
    assert (node["state"], node["acceleratorType"], node["schedulingConfig"]["spot"]) == ("READY", "v6e-4", True)
    assert node["createTime"].endswith("Z")
    assert succeed(empty, "tpu-vm list --format json", A) == "[]\n"
    assert succeed(empty, "tpu-vm ssh mine --command whoami", EUROPE) == "tester\n"

    succeed(empty, "tpu-vm delete mine", EUROPE)
    assert "NOT_FOUND" in refusal(empty, "tpu-vm describe mine", EUROPE)
    assert "Connection refused" in empty.sh(f"ssh {empty.workers[0].address} true").stderr
    assert [(c["zone"], c["name"], c["body"]["labels"]) for c in empty.creates()] == [(EUROPE, "mine", {"by": "us"})]
    assert [(d["name"], d["state"], d["accepted"]) for d in empty.deletes()] == [("mine", "READY", True)]
    assert empty.most_alive() == {"tpus": 1, "requests": 0, "together": 1}


def test_a_create_meets_a_taken_name_the_quota_and_a_stockout(make_pod):
    pod = make_pod(1, slices=2, absent=True)
    pod.add_tpu("mine")
    assert "ALREADY_EXISTS" in refusal(pod, CREATE)
    pod.set_quota(0, B)
    assert f"has been exceeded. Limit: 0 in zone {B}" in refusal(pod, CREATE, B)
    pod.set_stockout(EUROPE)
    assert "There is no more capacity" in refusal(pod, CREATE, EUROPE)
    assert len(pod.tpus()) == 1
    assert [(c["http_status"], c["accepted"]) for c in pod.creates()] == [(409, False), (429, False), (200, True)]
    assert pod.most_alive()["tpus"] == 2


def test_a_multislice_request_waits_for_capacity_and_needs_force_once_active(make_pod):
    pod = make_pod(1, slices=2, absent=True)
    pod.set_stockout()
    pod.set_create_seconds(None)
    succeed(pod, f"{QUEUE} --node-count 2 --spot --labels by=us", B)
    assert (request_states(pod), states(pod)) == ([("WAITING_FOR_RESOURCES", None)], {})
    pod.set_stockout(B, on=False)
    assert (request_states(pod), states(pod)) == ([("PROVISIONING", None)], {"ask-0": "CREATING", "ask-1": "CREATING"})
    assert "when state is PROVISIONING" in refusal(pod, "queued-resources delete ask --force", B)
    pod.set_create_seconds(0)
    assert (request_states(pod), states(pod)) == ([("ACTIVE", None)], {"ask-0": "READY", "ask-1": "READY"})
    assert [node["schedulingConfig"] for node in pod.tpus()] == [{"spot": True}] * 2
    ours = "queued-resources list --filter 'tpu.nodeSpec[0].node.labels.by=us' --format 'value(name)'"
    assert succeed(pod, ours, "-") == "ask\n"

    assert "when state is ACTIVE" in refusal(pod, "queued-resources delete ask", B)
    succeed(pod, "queued-resources delete ask --force", B)
    assert (pod.queued_resources(), pod.tpus()) == ([], [])
    log = [(d["force"], d["accepted"], d["node_states"][0]) for d in pod.deletes()]
    assert log == [(True, False, "CREATING"), (False, False, "READY"), (True, True, "READY")]
    assert pod.most_alive() == {"tpus": 1, "requests": 1, "together": 1}


def test_a_request_expires_by_itself_or_when_told(empty):
    empty.set_stockout()
    succeed(empty, f"{QUEUE} --node-id mine --valid-until-duration 1h", A)
    succeed(empty, f"{QUEUE} --node-id mine --valid-until-duration 1s", B)
    wait_until(lambda: request_states(empty) == [("WAITING_FOR_RESOURCES", None), ("FAILED", "SERVICE")])
    empty.expire_requests()
    empty.set_stockout(on=False)
    assert (request_states(empty), empty.tpus()) == ([("FAILED", "SERVICE")] * 2, [])
    assert empty.most_alive()["tpus"] == 0


@pytest.mark.parametrize("term", [False, True])
def test_a_preemption_gives_notice_or_none_and_spares_the_bucket(pod, term):
    worker = pod.workers[0]
    save = f"echo saved >{pod.BUCKET}/checkpoint; exit"
    worker.write("job", f"trap '{save}' TERM; touch up; while :; do sleep 0.05; done")
    worker.sh("setsid bash job &>/dev/null &")
    wait_until((worker.home / "up").exists)
    if term:
        pod.announce_preemption()
        wait_until(lambda: not worker.processes())
        assert states(pod) == {"test-tpu": "READY"}
    pod.preempt()
    assert (states(pod), request_states(pod)) == ({"test-tpu": "PREEMPTED"}, [("SUSPENDED", "SERVICE")])
    assert "Connection refused" in pod.sh(f"ssh {worker.address} true").stderr
    pod.recreate()
    assert (states(pod), request_states(pod)) == ({"test-tpu": "READY"}, [("ACTIVE", None)])
    assert worker.sh(f"ls; cat {pod.BUCKET}/checkpoint").stdout == "saved\n" * term


def test_a_preempted_tpu_holds_its_zones_quota_but_not_the_workers(pod):
    pod.preempt()
    assert "Quota limit" in refusal(pod, CREATE, A)
    succeed(pod, CREATE, B)
    succeed(pod, "queued-resources delete test-qr")
    assert [(d["state"], d["node_states"]) for d in pod.deletes()] == [("SUSPENDED", ["PREEMPTED"])]
    assert states(pod) == {"mine": "READY"} and pod.workers[0].sh("true").returncode == 0
    assert pod.most_alive()["together"] == 1


def test_deleting_a_node_suspends_its_request(pod):
    pod.delete_tpu()
    assert (states(pod), request_states(pod), pod.deletes()) == ({}, [("SUSPENDED", "USER")], [])


@pytest.mark.parametrize("code, said", [(401, "UNAUTHENTICATED"), (403, "PERMISSION_DENIED"), (429, "quota metric")])
def test_an_api_error_changes_nothing(pod, code, said):
    pod.fail_api(code)
    assert said in refusal(pod, "tpu-vm delete test-tpu")
    assert states(pod) == {"test-tpu": "READY"}
    assert {(d["http_status"], d["accepted"]) for d in pod.deletes()} == {(code, False)}


def test_gcloud_resends_a_create_whose_reply_was_lost(empty):
    empty.fail_api(503, method="POST", times=1, after_effect=True)
    assert "ALREADY_EXISTS" in refusal(empty, CREATE)
    assert [(c["http_status"], c["accepted"]) for c in empty.creates()] == [(503, True), (409, False)]
    assert states(empty) == {"mine": "READY"}
