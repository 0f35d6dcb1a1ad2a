"""Jobs that are kept alive: --setup, --restarts, --retries, --deadline, --delete_after, --on_event and adoption."""

import json
import signal

import pytest

from harness import wait_until
from harness.kept import JOB, KEPT, MADE, OURS, start
from harness.scripts import go

gcloud = pytest.mark.gcloud


@pytest.fixture
def empty(make_pod):
    return make_pod(1, absent=True)


@pytest.fixture
def ours(empty):
    empty.add_tpu(labels=OURS, spot=True)
    return empty


def hook_events(pod):
    path = pod.cwd / "events"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def keepers(pod):
    return [line for line in pod.client_processes() if "--name train" in line]


@gcloud
def test_from_no_tpu_through_a_preemption_to_no_tpu(empty):
    (empty.cwd / "tpu-config.toml").write_text("[profile.setup]\ncommands = ['echo $A >~/set-up']\nenv = ['A=ready']\n")
    (empty.cwd / "code").write_text("as launched\n")
    script = f"trap 'exit 0' TERM; cat set-up code; {JOB}; echo 0.25 >loss"
    run = start(empty, *empty.tpu, *MADE, "--setup", "setup", "--restarts", "1", "--upload", "code", "--fetch", "loss:out",
                "--delete_after", "success", "--on_event", "cat >>events", command=script)
    (empty.cwd / "code").write_text("edited since\n")
    empty.preempt(term=True, pause=0.5)
    run.stdout.read_until("attempt 2", timeout=120)
    go(empty)
    result = run.finish(timeout=120)
    assert result.returncode == 0, result.stderr
    assert result.stdout == "".join(f"[0] ready\n[0] as launched\n[0] attempt {n}\n" for n in (1, 2))
    assert (empty.tpus(), empty.most_alive()["tpus"], (empty.cwd / "out/0/loss").read_text()) == ([], 1, "0.25\n")
    assert [(e["event"], e["attempt"]) for e in hook_events(empty)] == [("start", 1), ("preemption", 1), ("start", 2), ("end", 2)]

    assert empty.run("logs", "train", *empty.tpu, "--attempt", "1").stdout.endswith("attempt 1\n")
    assert empty.run("logs", "train", *empty.tpu).stdout.endswith("attempt 2\n")
    attempts = [e for e in map(json.loads, empty.run("status", "train", *empty.tpu, "--output", "json").stdout.splitlines()) if e["event"] == "attempt"]
    assert [attempt["ended_by"] for attempt in attempts] == ["test-tpu is PREEMPTED", "succeeded"]


def test_json_has_one_result_for_each_setup_and_attempt(solo):
    (solo.cwd / "tpu-config.toml").write_text("[profile.setup]\ncommands = ['true']\n")
    result = solo.run(*solo.hosts, *KEPT, "--setup", "setup", "--retries", "1", "--output", "json", "--command", "exit 3")
    results = [event for event in map(json.loads, result.stdout.splitlines()) if event["event"] == "result"]
    assert [(event["exit_code"], "skipped" in event) for event in results] == [(0, False), (3, False), (None, True), (3, False)]


def test_retries_and_restarts_are_counted_apart_and_all_workers_stop_between(pod):
    script = f"pgrep -x nap && touch ~/overlap; cp /bin/sleep ~/nap; ~/nap 600 & {JOB}; exit 7"
    run = start(pod, *pod.hosts, "--restarts", "1", "--retries", "1", "--on_event", "cat >>events", command=script)
    pod.workers[1].reboot()
    run.stdout.read_until("attempt 2")
    pod.workers[0].write("go", "")
    result = run.finish()
    assert result.returncode == 1 and "--retries 1 is used up" in result.stderr
    assert [e["event"] for e in hook_events(pod)] == ["start", "preemption", "start", "failure", "start", "failure", "end"]
    assert not any((worker.home / "overlap").exists() for worker in pod.workers)


@pytest.mark.parametrize("flags, attempts", [(["--timeout", "1s"], 1), (["--deadline", "3s"], 1), (["--stall_timeout", "1s"], 2)], ids=str)
def test_a_stall_is_retried_but_a_timeout_and_the_deadline_are_final(solo, flags, attempts):
    result = solo.run(*solo.hosts, *KEPT, "--retries", "1", *flags, "--command", JOB)
    assert (result.returncode, result.stdout.count("attempt")) == (124, attempts)
    wait_until(lambda: not solo.workers[0].processes())


@pytest.mark.parametrize("flags, reason", [(["--stall_timeout", "1s"], "timed out"), (["--fail_on", "attempt"], "failed")], ids=str)
def test_status_names_the_limit_that_ended_an_attempt(solo, flags, reason):
    solo.run(*solo.hosts, *KEPT, "--retries", "1", *flags, "--command", JOB)
    assert solo.run("status", *solo.hosts).stdout.count(f"{reason} on [0], by {flags[0]}\n") == 2


def test_a_network_that_is_down_changes_nothing(pod):
    run = start(pod, *pod.hosts, "--restarts", "5", "--connect_timeout", "1s", command=f"{JOB}; echo done")
    pod.workers[1].refuse_logins()
    pod.workers[1].drop_connections()
    run.stderr.read_until("changing nothing meanwhile")
    pod.workers[1].refuse_logins(False)
    go(pod)
    result = run.finish()
    assert (result.returncode, sorted(result.stdout.splitlines())) == (0, ["[0] attempt 1", "[0] done", "[1] attempt 1", "[1] done"])


def test_the_same_command_is_refused_while_the_keeper_lives_and_adopts_when_it_has_died(solo):
    (solo.cwd / "code").write_text("as launched\n")
    script = f"cat code; {JOB}; ((TPU_CONFIG_ATTEMPT > 1))"
    flags = [*solo.hosts, "--retries", "1", "--upload", "code"]
    first = start(solo, *flags, command=script)
    for elsewhere in ({}, {"XDG_STATE_HOME": solo.cwd / "other computer"}):
        refused = solo.run(*KEPT, *flags, "--command", script, env=elsewhere)
        assert refused.returncode == 2 and "has a keeper already" in refused.stderr
    first.kill()
    first.wait()
    assert "has died" in solo.run("status", "train", *solo.hosts).stdout
    assert solo.run(*KEPT, *flags, "--command", "another job").returncode == 2
    (solo.cwd / "code").write_text("edited since\n")
    second = start(solo, *flags, command=script)
    go(solo)
    result = second.finish()
    assert (result.returncode, result.stdout) == (0, "".join(f"[0] as launched\n[0] attempt {n}\n" for n in (1, 2)))


def test_a_job_that_succeeded_while_its_keeper_was_dead_is_not_run_again(solo):
    first = start(solo, *solo.hosts, "--retries", "1")
    first.kill()
    go(solo)
    wait_until(lambda: not solo.workers[0].processes())
    for adopts in (True, False):
        result = solo.run(*KEPT, *solo.hosts, "--retries", "1", "--command", JOB)
        assert (result.returncode, result.stdout, "going on with train" in result.stderr) == (0, "[0] attempt 1\n", adopts)


def test_a_detached_keeper_goes_on_by_itself_until_stop(solo):
    result = solo.run(*solo.hosts, *KEPT, "--restarts", "5", "--detach", "--command", JOB)
    assert result.returncode == 0 and "must stay on" in result.stderr
    solo.workers[0].reboot()
    wait_until(lambda: solo.run("logs", result.stdout.strip(), *solo.hosts).stdout == "[0] attempt 2\n")
    assert solo.run("stop", "train", *solo.hosts).returncode == 0
    wait_until(lambda: not keepers(solo) and not solo.workers[0].processes())


def test_detach_after_stays_for_a_job_that_fails_at_once(solo):
    result = solo.run(*solo.hosts, *KEPT, "--restarts", "5", "--detach_after", "1h", "--command", "pythn train.py")
    assert result.returncode == 1 and "exit 127" in result.stderr and not keepers(solo)


def test_stop_from_another_computer_ends_the_job_between_two_attempts(solo):
    # The keeper is frozen where it has no live run.
    run = start(solo, *solo.hosts, "--retries", "100", command=f"{JOB}; echo >>~/ended; false")
    run.send_signal(signal.SIGSTOP)
    go(solo)
    wait_until(lambda: "exit 1" in solo.run("runs", *solo.hosts).stdout)
    assert solo.run("stop", "train", *solo.hosts, env={"XDG_STATE_HOME": solo.cwd / "other computer"}).returncode == 0
    run.send_signal(signal.SIGCONT)
    assert (run.finish().returncode, (solo.workers[0].home / "ended").read_text()) == (130, "\n")


def test_replace_takes_over_from_a_live_keeper(solo):
    old = start(solo, *solo.hosts, "--restarts", "5")
    result = solo.run(*solo.hosts, *KEPT, "--restarts", "5", "--replace", "--command", "echo new")
    assert (result.returncode, result.stdout, old.finish().returncode) == (0, "[0] new\n", 130)


def test_a_hook_that_fails_or_hangs_harms_nothing(solo):
    result = solo.run(*solo.hosts, "--on_event", "grep -q start && sleep 600; echo broken >&2; exit 9", "--", "true")
    assert result.returncode == 0 and "--on_event exited with 9: broken" in result.stderr
    wait_until(lambda: "sleep 600" not in solo.client_processes())


def test_a_setup_is_done_once_and_its_failure_launches_nothing(solo):
    (solo.cwd / "tpu-config.toml").write_text(
        "workdir = '.'\n[profile.setup]\ncommands = ['echo setup $A', 'test ! -e broken']\n[profile.job]\nsetup = 'setup'\nenv = ['A=1']\n")
    broken = solo.workers[0].write("broken", "")
    launch = lambda: solo.run(*solo.hosts, "--profile", "job", "--", "echo", "job")
    failed = launch()
    assert (failed.returncode, failed.stdout) == (1, "[0] setup\n")
    broken.unlink()
    assert [launch().stdout, launch().stdout] == ["[0] setup\n[0] job\n", "[0] job\n"]


@gcloud
def test_a_tpu_that_someone_deleted_is_not_made_again(ours):
    run = start(ours, *ours.tpu, *MADE, "--restarts", "5", "--delete_after", "end")
    ours.delete_tpu()
    assert (run.finish().returncode, ours.creates(), ours.deletes()) == (4, [], [])


@gcloud
def test_an_expired_login_is_no_preemption(ours):
    run = start(ours, *ours.tpu, *MADE, "--restarts", "5")
    ours.fail_api(401)
    go(ours)
    run.stderr.read_until("gcloud auth login")
    assert run.poll() is None
    ours.fail_api(None)
    result = run.finish()
    assert (result.returncode, result.stdout, ours.creates(), ours.deletes()) == (0, "[0] attempt 1\n", [], [])


@gcloud
@pytest.mark.parametrize("verb", [["stop", "train"], ["stop"], ["delete", "--yes"]], ids=str)
def test_a_keeper_that_waits_for_capacity_can_be_ended_and_leaves_no_request(empty, verb):
    empty.set_stockout()
    run = empty.start(*empty.queued, *KEPT, *MADE, "--restarts", "5", "--command", JOB)
    run.stderr.read_until("WAITING_FOR_RESOURCES", timeout=60)
    status = empty.run("status", "train", *empty.queued)
    assert status.returncode == 0 and "WAITING_FOR_RESOURCES" in status.stdout
    ending = empty.run(*verb, *empty.queued)
    assert (ending.returncode, run.finish().returncode, empty.queued_resources()) == (0, 130, []), ending.stderr


@pytest.mark.parametrize("flags, said", [
    ("--tpu_name t --restarts 1", "--name"), ("--tpu_name t --create", "--tpu_type"), ("--hosts a --delete_after end", "is for TPUs"),
    ("--tpu_name t --setup absent", "[profile.absent]"), ("--tpu_name t --fetch results", "REMOTE:DIR"),
    ("--tpu_name t --create --tpu_type v4-8 --create_flag=--async", "--async"),
])
def test_bad_input(cli, flags, said):
    result = cli(*flags.split(), "--", "true")
    assert result.returncode == 2 and said in result.stderr
