"""create, --create, delete and list, through the real gcloud."""

import json
import signal

import pytest
from standin import names

from harness import wait_until

pytestmark = pytest.mark.gcloud

A, B = names.ZONE, "us-central1-b"
TYPE = ["--tpu_type", "v4-8", "--spot"]


@pytest.fixture
def empty(make_pod):
    return make_pod(1, absent=True)


def changes(pod):
    return len(pod.creates()), len(pod.deletes())


def test_from_no_tpu_to_a_run_and_back(empty):
    flags = [*empty.tpu, "--tpu_type", "v5e-4", "--spot", "--create_flag=--labels team=a"]
    result = empty.run(*flags, "--create", "--", "echo", "hi")
    assert (result.returncode, result.stdout) == (0, "[0] hi\n"), result.stderr
    body = empty.creates()[0]["body"]
    assert (body["acceleratorType"], body["runtimeVersion"], body["schedulingConfig"]["spot"]) == ("v5litepod-4", "v2-alpha-tpuv5-lite", True)
    assert body["labels"] == {"team": "a", "made-by": "tpu-config"}
    assert (empty.run("create", *flags).returncode, changes(empty)) == (0, (1, 0))

    empty.run(*empty.tpu, "--name", "train", "--detach", "--command", "sleep 600")
    event = json.loads(empty.run("list", "--output", "json").stdout)
    assert [event[key] for key in ("name", "zone", "type", "state", "spot", "runs")] == [names.TPU, A, "v5litepod-4", "READY", True, ["train"]]

    assert empty.run("delete", *empty.tpu).returncode == 2
    for answer, status, left in (("n", 130, 1), ("y", 0, 0)):
        asking = empty.start("delete", *empty.tpu, terminal=True)
        assert "live on it: train" in asking.stdout.read_until("[y/N]")
        asking.write(answer + "\n")
        assert (asking.finish().returncode, len(empty.tpus())) == (status, left)
    assert empty.run("delete", *empty.tpu, "--yes").returncode == 4


def test_a_dead_tpu_is_replaced_only_by_its_like(empty):
    empty.add_tpu(spot=True)
    empty.preempt()
    for flags in (["--tpu_type", "v4-8"], ["--tpu_type", "v3-8", "--spot"], ["--spot"]):
        assert (empty.run("create", *empty.tpu, *flags).returncode, changes(empty)) == (2, (0, 0))
    assert empty.run("create", *empty.tpu, *TYPE).returncode == 0
    assert [tpu["state"] for tpu in empty.tpus()] == ["READY"]


@pytest.mark.parametrize("stage, status", [
    (lambda pod: pod.set_state("STOPPED"), 4), (lambda pod: pod.fail_api(401), 3), (lambda pod: pod.fail_api(403), 3),
], ids=["stopped", "login", "permission"])
def test_what_is_not_surely_dead_or_absent_is_left_alone(solo, stage, status):
    stage(solo)
    assert (solo.run("create", *solo.tpu, *TYPE, "--wait", "1h").returncode, changes(solo)) == (status, (0, 0))


def test_quota_and_stockout_each_have_their_remedy(empty):
    empty.set_stockout()
    stockout = empty.run("create", *empty.tpu, *TYPE)
    empty.set_quota(0)
    quota = empty.run("create", *empty.tpu, *TYPE)
    assert (stockout.returncode, quota.returncode) == (3, 3)
    assert "--fallback_zone" in stockout.stderr and "quota" not in stockout.stderr and "tpu-config list" in quota.stderr


def test_a_fallback_zone_is_tried_and_every_verb_finds_the_tpu_there(empty):
    empty.set_stockout(A)
    flags = [*empty.tpu, "--fallback_zone", B]
    assert empty.run("create", *flags, *TYPE).returncode == 0
    assert empty.run(*flags, "--", "true").returncode == 0
    calls = empty.api_calls()
    assert (empty.run("runs", *flags).returncode, empty.api_calls()) == (0, calls)
    assert (empty.run("delete", *flags, "--yes").returncode, empty.tpus()) == (0, [])
    assert [create["zone"] for create in empty.creates()] == [A, B]


def test_a_multislice_is_queued_with_an_expiry_that_is_renewed(make_pod):
    pod = make_pod(1, slices=2, absent=True)
    pod.set_stockout()
    run = pod.start(*pod.queued, *TYPE, "--create", "--slices", "2", "--command", "echo $TPU_CONFIG_SLICE")
    wait_until(pod.queued_resources)
    pod.expire_requests()
    wait_until(lambda: len(pod.creates()) == 2)
    pod.set_stockout(on=False)
    result = run.finish(timeout=120)
    assert sorted(result.stdout.splitlines()) == ["[0:0] 0", "[1:0] 1"], result.stderr
    assert all("validUntilDuration" in create["body"]["queueingPolicy"] for create in pod.creates())
    assert pod.most_alive()["together"] == 1


@pytest.mark.parametrize("wait, status", [("1s", 3), ("1h", 130)])
def test_a_request_is_withdrawn_when_we_give_up(empty, wait, status):
    empty.set_stockout()
    run = empty.start("create", *empty.queued, *TYPE, "--wait", wait)
    wait_until(empty.creates)
    if status == 130:
        run.send_signal(signal.SIGINT)
    assert (run.finish().returncode, empty.queued_resources()) == (status, [])


def test_a_flex_start_tpu_with_a_topology_is_not_replaced_at_full_price(empty):
    flags = [*empty.queued, "--tpu_type", "v5e-4", "--topology", "2x2"]
    result = empty.run("create", *flags, "--create_flag=--provisioning-model=flex-start")
    assert result.returncode == 0, result.stderr
    assert empty.tpus()[0]["acceleratorConfig"] == {"type": "V5LITE_POD", "topology": "2x2"}
    empty.preempt()
    result = empty.run("create", *flags)
    assert (result.returncode, "it was a flex-start TPU" in result.stderr, changes(empty)) == (2, True, (1, 0)), result.stderr


def test_list_does_not_call_a_zone_empty_that_did_not_answer(empty):
    empty.install("gcloud", 'case "$*" in *"--zone far"*) echo "ERROR: (gcloud.x) UNAVAILABLE" >&2; exit 1;; esac; echo []')
    (empty.cwd / "tpu-config.toml").write_text("tpu_zone = 'far'")
    result = empty.run("list")
    assert (result.returncode, "what is in far is not known: UNAVAILABLE" in result.stderr) == (3, True), result.stderr


def test_debug_shows_each_command_and_calls_nothing(cli):
    flags = ["--tpu_name", "t", "--tpu_zone", "z", "--debug"]
    create = "gcloud compute tpus tpu-vm create t --zone z --accelerator-type v4-8 --version tpu-ubuntu2204-base --spot"
    delete = "gcloud compute tpus tpu-vm delete t --zone z --quiet\n"
    assert f"\n{create} " in cli("create", *flags, *TYPE).stdout
    assert cli("delete", *flags).stdout == delete
    whole = cli(*flags, *TYPE, "--create", "--delete_after", "end", "--", "ls").stdout
    assert whole.index(create) < whole.index(" ssh t ") and whole.endswith(delete)
    assert cli("list", "--debug").stdout.count(" list --zone - ") == 2


@pytest.mark.parametrize("line, in_profile", [
    ("on_event = 'id'", False), ("create_flag = ['--network=a']", False), ("yes = true", False), ("create = true", True),
    ("restarts = 1", True), ("retries = 1", True), ("delete_after = 'end'", True), ("fetch = ['a:b']", True),
])
def test_a_cloned_repository_cannot_spend_or_delete(cli, line, in_profile):
    config = cli.cwd / "tpu-config.toml"
    config.write_text(line)
    assert "a discovered file may" in cli("--show_config").stderr
    config.write_text(f"[profile.a]\n{line}")
    assert (cli("--show_config").returncode == 0) == in_profile


def test_delete_waits_for_a_request_that_google_is_provisioning(empty):
    empty.set_create_seconds(None)
    assert empty.run("create", *empty.queued, *TYPE, "--wait", "1s", timeout=120).returncode == 3
    deleting = empty.start("delete", *empty.queued, "--yes")
    deleting.stderr.read_until("waiting until it can be deleted", timeout=120)
    empty.set_create_seconds(0)
    assert (deleting.finish(timeout=120).returncode, empty.tpus(), empty.queued_resources()) == (0, [], [])


def test_delete_names_a_tpu_of_the_same_name_in_another_zone(make_pod):
    pod = make_pod(1, 2, absent=True)
    for zone in (A, B):
        pod.add_tpu(zone=zone)
    delete = ["delete", *pod.tpu, "--fallback_zone", B, "--yes"]
    first = pod.run(*delete)
    assert (first.returncode, len(pod.tpus())) == (3, 1) and f"{B} is READY" in first.stderr, first.stderr
    assert (pod.run(*delete).returncode, pod.tpus()) == (0, [])
