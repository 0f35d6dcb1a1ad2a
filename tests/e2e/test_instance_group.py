"""--instance_group: finding and ranking the VMs, their states, and resizing."""

import json
import re
import signal

import pytest

from harness import wait_until
from harness.scripts import AWAIT_GO, COUNT, go, lines, starts

NAMED = ["--instance_group", "g", "--region", "r"]
KEPT = ["--name", "train", "--settle", "0", "--grace", "1s", "--restarts", "1"]
JOB = f"echo attempt $TPU_CONFIG_ATTEMPT; {AWAIT_GO}"

gcloud = pytest.mark.gcloud


@pytest.fixture
def pod(make_pod):
    return make_pod(group="regional")


def run(pod, *args, **options):
    return pod.run(*args, *pod.group.flags, **options)


def new_key(pod):
    """The flags for a key that the project does not have."""
    pod.sh("ssh-keygen -q -t ed25519 -N '' -f new-key").check_returncode()
    return ["--ssh_key_file", "new-key"]


def in_rank_order(pod):
    return [f"[{rank}] {worker.hostname}" for rank, worker in enumerate(pod.workers)]


def logins_asked(pod):
    """Only gcloud compute ssh gets a single VM."""
    return sum(bool(re.fullmatch(r"GET .*/instances/[\w-]+", call)) for call in pod.api_calls())


@gcloud
def test_one_login_serves_all_and_later_commands_call_no_gcloud(make_pod):
    pod = make_pod(3, group="regional")
    (pod.cwd / "code").write_text("sent\n")
    key = new_key(pod)
    first = run(pod, *key, "--command", "hostname")
    assert (first.returncode, lines(first), logins_asked(pod)) == (0, in_rank_order(pod), 1), first.stderr

    pod.install("gcloud", "echo called >>~/gcloud-calls; exit 1")
    pod.kill_masters()
    again = run(pod, *key, "--upload", "code", "--peers", "--worker", "2",
                "--command", "cat code; echo $TPU_CONFIG_HOSTS")
    assert again.stdout == f"[2] sent\n[2] {','.join(worker.internal_address for worker in pod.workers)}\n", again.stderr
    assert not (pod.client_home / "gcloud-calls").exists()


@gcloud
def test_the_machines_tell_their_numbers_where_the_api_does_not(make_pod):
    pod = make_pod(group="zonal")
    pod.group.set(api_shows_numbers=False)
    result = run(pod, "--command", "hostname")
    assert (lines(result), "by name" in result.stderr) == (in_rank_order(pod), False), result.stderr


@gcloud
def test_a_doubled_number_is_refused(pod):
    pod.group.set(numbers=[1, 1])
    result = run(pod, "--command", COUNT)
    assert (result.returncode, "are both worker 1" in result.stderr, starts(pod)) == (3, True, [0, 0]), result.stderr


@gcloud
def test_gpu_machines_are_ranked_by_name_and_never_resized(pod):
    pod.group.set(machine="a3-highgpu-8g", is_slice=False)
    result = run(pod, "--command", "hostname")
    by_name = [worker for _, worker in sorted(zip(pod.group.names(), pod.workers))]
    assert lines(result) == [f"[{rank}] {worker.hostname}" for rank, worker in enumerate(by_name)]
    assert "ranked by name" in result.stderr

    refused = run(pod, "delete", "--yes")
    assert (refused.returncode, "--size 0" in refused.stderr, pod.group.resizes()) == (2, True, [])


@gcloud
@pytest.mark.parametrize("traits", [{"metadata": {"block-project-ssh-keys": "TRUE"}}, {"project_is_writable": False}])
def test_each_vm_gets_the_key_where_the_project_cannot(pod, traits):
    pod.group.set(**traits)
    result = run(pod, *new_key(pod), "--command", "hostname")
    assert (lines(result), "for 1 more VM" in result.stderr) == (in_rank_order(pod), True), result.stderr


@gcloud
def test_another_machine_at_an_internal_address_runs_nothing(pod):
    pod.group.set(has_swapped_addresses=True)
    result = run(pod, "--internal_ip", "--command", COUNT)
    assert (result.returncode, "another machine answers" in result.stderr, starts(pod)) == (3, True, [0, 0]), result.stderr


@gcloud
def test_an_error_of_the_api_is_no_empty_group(pod):
    pod.fail_api(403, method="GET")  # The members are listed with a POST.
    result = run(pod, "create", "--num_tpu_hosts", "2")
    assert (result.returncode, "does not have permission" in result.stderr, pod.group.resizes()) == (3, True, [])


@gcloud
def test_a_missing_group_is_explained(pod):
    zonal = pod.run("--instance_group", "test-mig", "--tpu_zone", "us-central1-a", "--command", "true")
    assert (zonal.returncode, "use --region us-central1" in zonal.stderr) == (4, True), zonal.stderr
    other = pod.run("create", "--instance_group", "new", "--region", "us-central1", "--tpu_type", "tpu7x-16")
    assert other.returncode == 4
    assert "instance-templates create new --machine-type=tpu7x-standard-4t" in other.stderr


@gcloud
def test_a_preemption_is_exit_4_and_a_slice_that_failed_or_was_stopped_keeps_its_disks(pod):
    job = pod.start(*pod.group.flags, "--command", JOB)
    job.stdout.read_until("attempt", timeout=120)
    pod.group.preempt()
    result = job.finish()
    assert (result.returncode, "test-mig is TERMINATED" in result.stderr) == (4, True), result.stderr

    pod.group.set_status("RUNNING")
    pod.group.set(slice_state="FAILED")
    failed = run(pod, "create")
    assert (failed.returncode, "its slice is FAILED" in failed.stderr) == (4, True), failed.stderr
    pod.group.set_status("TERMINATED")
    assert (run(pod, "create").returncode, pod.group.resizes()) == (4, [])


@gcloud
def test_the_size_outlives_a_create_that_gave_up(pod):
    pod.group.preempt()
    pod.group.set(stockout=True)
    waiting = pod.start("create", *pod.group.flags)
    waiting.stderr.read_until("does not have enough resources", timeout=120)
    waiting.send_signal(signal.SIGINT)
    assert (waiting.finish().returncode, pod.group.resizes()) == (130, [0, 2, 0])

    pod.start("create", *pod.group.flags)
    wait_until(lambda: pod.group.resizes() == [0, 2, 0, 2], timeout=120)


@gcloud
def test_a_kept_job_outlasts_a_preemption_and_ends_with_no_vms(pod):
    job = pod.start(*pod.group.flags, *KEPT, "--create", "--delete_after", "success", "--command", JOB)
    job.stdout.read_until("attempt 1", timeout=120)
    pod.group.preempt("STOPPING")
    job.stderr.read_until("waiting: test-mig is STOPPING", timeout=120)
    assert pod.group.resizes() == []
    pod.group.set_status("TERMINATED")
    job.stdout.read_until("attempt 2", timeout=120)
    go(pod)
    result = job.finish(timeout=120)
    assert (result.returncode, pod.group.resizes()) == (0, [0, 2, 0]), result.stderr


@gcloud
def test_a_repair_is_waited_out(pod):
    pod.group.set_status("REPAIRING")
    job = pod.start(*pod.group.flags, "--create", "--command", COUNT)
    job.stderr.read_until("test-mig is REPAIRING", timeout=120)
    pod.group.set_status("RUNNING")
    assert (job.finish().returncode, starts(pod), pod.group.resizes()) == (0, [1, 1], [])


@gcloud
def test_list_delete_and_the_size_of_an_empty_group(pod):
    event = json.loads(pod.run("list", "--output", "json").stdout)
    wanted = {"event": "instance_group", "name": "test-mig", "zone": "us-central1", "type": "tpu7x-16", "state": "RUNNING", "spot": True}
    assert {key: event[key] for key in wanted} == wanted

    assert (run(pod, "delete", "--yes").returncode, pod.group.names()) == (0, [])
    unsized = run(pod, "create")
    assert (unsized.returncode, "--num_tpu_hosts" in unsized.stderr, pod.group.resizes()) == (2, True, [0])


def test_debug_shows_the_commands(cli):
    shown = cli(*NAMED, "--debug", "--create", "--tpu_type", "tpu7x-32", "--project", "p", "--", "ls").stdout
    assert "managed resize g --region r --project p --size 4 --quiet\n" in shown
    assert "env CLOUDSDK_COMPUTE_ALLOW_PARTIAL_ERROR=false gcloud compute instances list" in shown
    assert "gcloud compute ssh EACH_VM --zone ITS_ZONE --project p --command " in shown


def test_a_flag_for_the_place_wins_over_the_file(cli):
    (cli.cwd / "tpu-config.toml").write_text("tpu_zone = 'z'\nregion = 'r'\n")
    for flags, place in (([], "--region r"), (["--tpu_zone", "y"], "--zone y")):
        assert f"resize g {place} " in cli("delete", "--instance_group", "g", *flags, "--debug").stdout


@pytest.mark.parametrize("flags, cause", [
    (["--instance_group", "g"], "add --region"),
    ([*NAMED, "--tpu_zone", "z"], "regional or zonal"),
    ([*NAMED, "--gcloud_only"], "gcloud alone cannot"),
    (["--instance_group", "g' OR name:*", "--region", "r"], "not a valid name"),
    (["--tpu_name", "t", "--create", "--tpu_type", "tpu7x-32"], "use --instance_group"),
])
def test_mistakes_are_refused(cli, flags, cause):
    result = cli(*flags, "--command", "true")
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
