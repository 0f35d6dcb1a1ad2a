"""What status, logs, runs and attach say of a kept job is true, or says that it is not known.

The ways to break that: an earlier job or a setup shown as the job; a keeper that has died; a pod that is gone or
silent; a job between two runs, in its setup or under --replace; several jobs; and another computer. The words
themselves are in tests/unit/job_store_test.cpp.
"""

import re
import signal

import pytest

from harness import wait_until
from harness.kept import JOB, KEPT, MADE, OURS, elsewhere, job_status, kill, start
from harness.scripts import AWAIT_GO, go


@pytest.fixture
def pod(solo):
    return solo


def status(pod, *words, **options):
    return pod.run("status", *words, *pod.hosts, **options).stdout


def test_a_failed_setup_is_not_taken_for_an_earlier_success(pod):
    launch = [*KEPT, *pod.hosts, "--setup", "s", "--restarts", "5", "--detach", "--command", "echo trained"]
    (pod.cwd / "tpu-config.toml").write_text("[profile.s]\ncommands = ['true']\n")
    assert pod.run(*launch).returncode == 0
    assert pod.run("attach", "train", *pod.hosts).returncode == 0
    (pod.cwd / "tpu-config.toml").write_text("[profile.s]\ncommands = ['echo no such package; false']\n")
    assert pod.run(*launch).returncode == 1
    first, second = status(pod, "train").splitlines()[:2]
    assert re.match(r"train: failed at \d\d:\d\d, in the setup of attempt 1", first) and "no such package" in second
    assert pod.run("logs", "train", *pod.hosts).stdout == "[0] no such package\n"
    assert pod.run("attach", "train", *pod.hosts).returncode == 1


def test_a_dead_keeper_comes_first_with_a_live_job_and_with_a_finished_one(pod):
    run = start(pod, *pod.hosts, "--restarts", "1")
    assert status(pod, "train").startswith("train: attempt 1 is running")
    assert "its keeper, that of" in status(pod, "train", env=elsewhere(pod))
    kill(run)
    first, second = status(pod, "train").splitlines()[:2]
    assert "has died" in first and second == "train: attempt 1 is still running"
    go(pod)
    wait_until(lambda: "attempt 1 has finished (succeeded), and is not wound up" in status(pod, "train"))
    assert pod.run("stop", "train", *pod.hosts).returncode == 0
    assert job_status(pod, *pod.hosts)["outcome"] == "stopped"


def test_status_tells_how_long_the_old_run_has_left_under_replace(pod):
    flags = [*pod.hosts, "--name", "train", "--grace", "1m", "--restarts", "5", "--command"]
    pod.start(*flags, f"trap '' TERM; {JOB}").stdout.read_until("attempt 1")
    new = pod.start(*flags, "true", "--replace")
    new.stderr.read_until("--replace: stopping")
    assert re.match(r"train: stopping the old run, for at most \S+ more\n", status(pod, "train"))
    go(pod)
    assert new.finish().returncode == 0


def test_with_no_name_each_job_gets_one_line(pod):
    pod.run(*pod.hosts, "--name", "eval", "--retries", "1", "--command", "false")
    pod.run(*pod.hosts, "--name", "plain", "--detach", "--command", JOB)
    start(pod, *pod.hosts, "--restarts", "1")
    assert [line.split(",")[0].split(" at ")[0] for line in status(pod).splitlines()] == [
        "eval: failed", "train: attempt 1 is running", "plain: running"]


@pytest.mark.parametrize("verb, exit_status", [(["attach"], 1), (["logs", "--follow"], 0)], ids=str)
def test_following_goes_through_the_setup_and_every_attempt(pod, verb, exit_status):
    (pod.cwd / "tpu-config.toml").write_text(f"[profile.s]\ncommands = ['echo setup; {AWAIT_GO}']\n")
    pod.start(*KEPT, *pod.hosts, "--setup", "s", "--retries", "2", "--command", f"{JOB}; false").stdout.read_until("setup")
    follower = pod.start(*verb, "train", *pod.hosts)
    follower.stdout.read_until("setup")
    go(pod)
    result = follower.finish()
    assert (result.returncode, result.stdout) == (exit_status, "[0] setup\n[0] attempt 1\n[0] attempt 2\n[0] attempt 3\n")


def test_attach_from_another_computer_goes_on_to_the_next_attempt(pod):
    start(pod, *pod.hosts, "--retries", "1", command=f"{JOB}; ((TPU_CONFIG_ATTEMPT > 1))")
    follower = pod.start("attach", "train", *pod.hosts, env=elsewhere(pod))
    follower.stdout.read_until("attempt 1")
    go(pod)
    result = follower.finish()
    assert (result.returncode, result.stdout) == (0, "[0] attempt 1\n[0] attempt 2\n")


def test_the_keepers_log_has_its_messages_with_times(pod):
    pod.run(*KEPT, *pod.hosts, "--retries", "1", "--command", "false")
    log = pod.run("logs", "train", *pod.hosts, "--keeper_log").stdout
    assert re.search(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d train: .*retry 1 of 1$", log, re.M)
    assert len(pod.run("logs", "train", *pod.hosts, "--keeper_log", "--grep", "started", "--tail", "1").stdout.splitlines()) == 1
    assert pod.run("logs", "other", *pod.hosts, "--keeper_log").returncode == 2


def test_the_rest_is_answered_for_when_a_worker_is_off(make_pod):
    pod = make_pod(2)
    start(pod, *pod.hosts, "--restarts", "1")
    pod.workers[1].power_off()
    asking = [pod.start(*verb, *pod.hosts) for verb in (["status", "train"], ["logs", "train"], ["runs"])]
    for result in (run.finish(timeout=45) for run in asking):  # The usual wait for a worker is a minute.
        assert result.returncode == 3 and "attempt" in result.stdout


@pytest.mark.gcloud
def test_from_the_wait_for_capacity_to_the_morning_after(make_pod):
    pod = make_pod(1, absent=True)
    pod.set_stockout()
    flags = [*KEPT, *pod.tpu, *MADE, "--restarts", "unlimited", "--delete_after", "end", "--fetch", "loss:out"]
    assert pod.run(*flags, "--detach", "--command", "echo 1 | tee ~/loss").returncode == 0
    assert pod.run("status", "train", *pod.tpu).stdout.startswith("train: waiting for capacity")
    (pod.cwd / "tpu-config.toml").write_text("wait = '1h'\n")  # It is the job's, and holds up no question.
    assert pod.run("runs", *pod.tpu).returncode == 0
    follower = pod.start("attach", "train", *pod.tpu)
    follower.stderr.read_until("train: ")
    pod.set_stockout(on=False)
    result = follower.finish(timeout=180)
    assert (result.returncode, result.stdout) == (0, "[0] 1\n"), result.stderr
    wait_until(lambda: not pod.tpus(), 60)
    wait_until(lambda: job_status(pod, *pod.tpu)["keeper"] is None, 60)
    morning = pod.run("status", "train", *pod.tpu)
    outcome, fetched, tpu = morning.stdout.splitlines()[:3]
    assert morning.returncode == 0 and outcome.startswith("train: succeeded at")
    assert fetched.startswith(f"fetched loss to {pod.cwd}/out/ at") and tpu.startswith("test-tpu was deleted at")
    assert " train " in pod.run("runs", *pod.tpu).stdout


@pytest.mark.gcloud
def test_stop_does_not_advise_deleting_a_tpu_that_has_another_run(make_pod):
    pod = make_pod(1, absent=True)
    pod.add_tpu(labels=OURS)
    run = start(pod, *pod.tpu, "--delete_after", "end")
    pod.run(*pod.tpu, "--name", "other", "--detach", "--command", JOB, env=elsewhere(pod))
    run.send_signal(signal.SIGSTOP)
    said = pod.run("stop", "train", *pod.tpu).stderr
    assert "live on it: other" in said and "tpu-config delete" not in said


@pytest.mark.gcloud
def test_a_job_that_could_not_ask_the_cloud_does_not_say_that_no_tpu_is_left(pod):
    pod.fail_api(403)
    assert pod.run(*KEPT, *pod.tpu, "--restarts", "1", "--command", "true").returncode == 3
    outcome, tpu = pod.run("status", "train", *pod.tpu).stdout.splitlines()
    assert outcome.startswith("train: could not start") and tpu.startswith("test-tpu may be billing")
