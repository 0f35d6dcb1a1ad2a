"""--bucket on the user's side: the checks, the folder that a job gets, and reading it from another computer.

The ways to break that: a bucket that is missing, closed or far away; two launches at once; a launch that is turned
away; a folder of the user's own; a keeper that dies, and one that takes over; a secret in a flag; and a later release.
The choice of a folder is tried in full in tests/unit/bucket_test.cpp, and the workers' side in test_companion.py.
"""

import json
from pathlib import Path

import pytest

from harness import wait_until
from harness.kept import JOB, KEPT, MADE, kill, start
from harness.scripts import AWAIT_GO, events, go

pytestmark = pytest.mark.gcloud

URL = "gs://test-bucket/runs"
BUCKET = ["--bucket", URL]
SLOW = {"timeout": 180}
SAMPLE = Path(__file__).parent / "data/bucket-1"


def stored_state(bucket, number=1):
    return json.loads(bucket.read(f"runs/train/{number}/.tpu-config/state.json") or "{}").get("state", {})


def homes(bucket):
    return sorted({name.split("/")[2] for name in bucket.names("runs/train/")} - {".tpu-config"})


@pytest.mark.parametrize(
    "flags, said",
    [
        (["--name", "a", "--bucket", "my-bucket"], "write gs://BUCKET"),
        (["--name", "a", "--bucket", "gs://bkt/run[1]"], "cannot be a folder of the prefix"),
        (["--name", "..", *BUCKET], "cannot be the name of a job in a bucket"),
        (BUCKET, "add --name"),
        (["--name", "a", "--resume"], "nothing to resume without --bucket or --sweep"),
        (["--name", "a", "--keeper_timeout", "1m"], "--keeper_timeout has no effect without --bucket"),
    ],
)
def test_bad_input_is_refused_at_once(cli, flags, said):
    result = cli("--tpu_name", "t", "--debug", "--command", "true", *flags)
    assert (result.returncode, said in result.stderr) == (2, True), result.stderr


def test_nothing_is_created_for_a_bucket_that_cannot_serve(make_pod):
    pod = make_pod(1, absent=True)
    launch = [*KEPT, *pod.tpu, *MADE, *BUCKET, "--command", "true"]

    def refusal(*flags):
        result = pod.run(*launch, *flags, **SLOW)
        assert result.returncode == 2, result.stderr
        return result.stderr

    assert "there is no bucket gs://test-bucket" in refusal()
    bucket = pod.storage.add_bucket(location="US")
    said = refusal("--fallback_zone", "europe-west4-a")
    assert "europe-west4-a is outside it" in said and "--cross_region" in said
    assert homes(bucket) == []

    plan = pod.run(*launch, "--fallback_zone", "europe-west4-a", "--cross_region", "--debug", **SLOW)
    assert f"TPU_CONFIG_DIR is {URL}/train/1, a new folder" in plan.stderr and "bills every read" in plan.stderr
    assert f"{URL}/train/N/.tpu-config/job.json --print-created-message --if-generation-match=0" in plan.stdout
    pod.deny("user", "storage.buckets.get")
    plan = pod.run(*launch, "--fallback_zone", "europe-west4-a", "--debug", **SLOW)
    assert (plan.returncode, "could not be read, so the zones are not checked" in plan.stderr) == (0, True)

    for permission in ("storage.objects.delete", "storage.objects.create"):
        pod.deny("user", permission)
        said = refusal()
        assert f"{pod.USER_ACCOUNT} lacks {permission}" in said and "roles/storage.objectUser" in said
    assert (pod.creates(), homes(bucket)) == ([], [])


def test_a_job_is_read_from_another_computer_while_it_runs_and_when_its_tpu_is_gone(make_pod):
    pod = make_pod(2, absent=True)
    bucket = pod.storage.add_bucket()
    bucket.write("runs/train/4/", "")
    bucket.write("runs/train/4/by hand", "weights")
    pod.set_stockout(pod.ZONES[0])
    where = "$TPU_CONFIG_DIR $TPU_CONFIG_ZONE $TPU_CONFIG_REGION"
    (pod.cwd / "tpu-config.toml").write_text(f"[profile.s]\ncommands = ['echo setup {where}']\n")
    place = [*pod.tpu, "--fallback_zone", pod.ZONES[1]]
    job = f"cd; echo {where}; mkdir out; echo $TPU_CONFIG_RANK >'out/a[1]#2'; {JOB}; echo last; : script-secret; exit 1"
    secrets = ["--env", "TOKEN=value-secret", "--on_event", "true hook-secret", "--create_flag=--description=flag-secret"]
    flags = [*place, "--create", "--spot", "--tpu_type", "v4-16", *BUCKET, "--setup", "s", "--fetch", "out:here", "--delete_after", "end", "--linger", "0"]
    run = start(pod, *flags, *secrets, command=job)
    seen = f"{URL}/train/5 us-central1-b us-central1\n"
    assert f"] setup {seen}" in run.stdout.seen and f"] {seen}" in run.stdout.seen
    wait_until(lambda: "following" in stored_state(bucket, 5) and stored_state(bucket, 5)["attempt"] == 1, **SLOW)

    other = pod.add_computer()
    refused = other.run(*KEPT, *place, *BUCKET, "--command", "echo another job", **SLOW)
    assert (refused.returncode, homes(bucket)) == (2, ["4", "5"]), refused.stderr
    status = other.run("status", "train", *BUCKET, **SLOW)
    assert status.stdout.startswith("train: attempt 1 is running") and "was last heard at" in status.stdout
    assert other.run("attach", "train", *BUCKET, "--timeout", "1s", **SLOW).returncode == 124
    following = other.start("logs", "train", *BUCKET, "--follow", "--worker", "1")
    following.stderr.read_until("/train/5", **SLOW)

    go(pod)
    assert (run.finish(**SLOW).returncode, pod.tpus()) == (1, [])
    assert following.finish(**SLOW).stdout == f"[1] {seen}[1] attempt 1\n[1] last\n"
    assert [name for name in bucket.names() if b"-secret" in bucket.read(name)] == []

    # With only a config file, the TPU is asked first.
    (other.cwd / "job.toml").write_text(f"bucket = '{URL}'\n")
    configured = [*place, "--config_file", "job.toml"]
    status = other.run("status", "train", *configured, "--output", "json", **SLOW)
    [job] = events(status, "job")
    assert (job["outcome"], job["exit_status"], job["tpu"], job["home"]) == ("failed", 1, "deleted", f"{URL}/train/5")
    assert [worker["last_line"] for worker in events(status, "status")] == ["last", "last"]
    assert other.run("logs", *BUCKET, "--tail", "1", "--worker", "0", **SLOW).stdout == "[0] last\n"
    fetched = other.run("fetch", "--name", "train", *configured, "out", "to [here]", "--output", "json", **SLOW)
    assert (fetched.returncode, [event["files"] for event in events(fetched, "fetch")]) == (0, [1, 1]), fetched.stderr
    assert [path.read_text() for path in sorted((other.cwd / "to [here]").glob("*/out/a*"))] == ["0\n", "1\n"]


def test_launches_at_once_get_different_folders_and_a_job_keeps_its_own_on_another_computer(pod):
    bucket = pod.storage.add_bucket()
    other = pod.add_computer()
    hosts = (pod.folder / "hosts").read_text().split()
    launches = [[*KEPT, *BUCKET, "--hosts", host, "--retries", "1", "--command"] for host in hosts]
    job = f"echo in $TPU_CONFIG_DIR; {AWAIT_GO}; [ $TPU_CONFIG_ATTEMPT = 2 ]"
    runs = [pod.start(*launch, job) for launch in launches]
    numbers = [run.stdout.readline(**SLOW).strip()[-1] for run in runs]
    assert sorted(numbers) == ["1", "2"]
    wait_until(lambda: all("following" in stored_state(bucket, number) for number in numbers), **SLOW)

    # A keeper that is at hand answers, and the bucket is not asked.
    (pod.cwd / "job.toml").write_text(f"bucket = '{URL}'\n")
    status = pod.run("status", "train", "--hosts", hosts[0], "--config_file", "job.toml", "--verbose")
    assert "its keeper runs on this computer" in status.stdout and "gcloud storage" not in status.stderr

    for run in runs:
        kill(run)
    other.trust_host_keys()
    taken_over = other.start(*launches[0], job)
    taken_over.stderr.read_until(f"TPU_CONFIG_DIR is {URL}/train/{numbers[0]}, as before", **SLOW)
    go(pod)
    result = taken_over.finish(**SLOW)
    assert (result.returncode, homes(bucket)) == (0, ["1", "2"]), result.stderr
    assert result.stdout.endswith(f"in {URL}/train/{numbers[0]}\n")
    assert stored_state(bucket, numbers[0])["ended"]["end"]["kind"] == "succeeded"


def test_the_outcome_that_the_pod_wrote_shows_through_a_dead_keepers_state(make_pod):
    pod = make_pod(1, absent=True)
    bucket = pod.storage.add_bucket()
    bucket.write("runs/train/1/checkpoint", "weights")
    flags = [*pod.tpu, *MADE, *BUCKET, "--resume", "--delete_after", "end", "--keeper_timeout", "5s"]
    run = start(pod, *flags, command=f"{JOB}; echo done in $TPU_CONFIG_DIR")
    wait_until(lambda: "following" in stored_state(bucket), **SLOW)
    kill(run)
    go(pod)
    wait_until(lambda: not pod.tpus(), **SLOW)
    for computer, words in ((pod, pod.tpu), (pod.add_computer(), BUCKET)):
        status = computer.run("status", "train", *words, **SLOW)
        assert status.stdout.startswith("train: succeeded at") and "test-tpu was deleted at" in status.stdout, status
    assert pod.run("logs", "train", *pod.tpu, "--tail", "1", **SLOW).stdout == f"[0] done in {URL}/train/1\n"


def test_the_first_format_of_a_jobs_folder_opens_and_a_later_one_is_refused(make_pod):
    pod = make_pod(1, absent=True)
    bucket = pod.storage.add_bucket()
    for path in filter(Path.is_file, SAMPLE.rglob("*")):
        bucket.write(f"runs/train/5/.tpu-config/{path.relative_to(SAMPLE)}", path.read_bytes())
    [job] = events(pod.run("status", "train", *BUCKET, "--output", "json", **SLOW), "job")
    assert (job["outcome"], job["attempt"], job["tpu"], job["exit_status"]) == ("failed", 1, "deleted", 1)
    assert job["fetch"].startswith(f"saved out in {URL}/train/5")
    logs = pod.run("logs", "train", *BUCKET, **SLOW)
    assert (logs.stdout, "[0] diverged\n" in logs.stderr) == ("[0] step 1\n", True)
    assert pod.run("fetch", "--name", "train", *BUCKET, "out", "here", **SLOW).returncode == 0
    assert (pod.cwd / "here/0/out/loss [1]").read_text() == "0.25\n"

    bucket.write("runs/train/6/.tpu-config/job.json", '{"format": 2}\n')
    result = pod.run("status", "train", *BUCKET, **SLOW)
    assert (result.returncode, "a later release" in result.stderr) == (2, True)
