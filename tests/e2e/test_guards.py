"""--fail_on, --stall_timeout and --detach_after, and the summary of a crash."""

import pytest

from harness import wait_until
from harness.scripts import AWAIT_GO, outcomes, statuses

RAISES_AND_HANGS = """\
#!/usr/bin/python3
import atexit, os, time
def load():
    raise ValueError("bad shard")
if os.environ["TPU_CONFIG_RANK"] == "1":
    atexit.register(time.sleep, 600)
    try:
        {}["key"]
    except KeyError:
        load()
time.sleep(OTHERS)
raise RuntimeError("barrier timed out")
"""


@pytest.fixture
def solo(make_pod):
    return make_pod(1)


def run_python(pod, others_wait, *flags):
    return pod.run(*pod.hosts, "--fail_fast", "--command_file", "-", *flags, input=RAISES_AND_HANGS.replace("OTHERS", others_wait))


def test_fail_on_ends_the_pod_and_leads_with_the_whole_traceback(pod):
    result = run_python(pod, "600", "--fail_on", "^Traceback")
    summary = result.stderr.partition("failed on 2 of 2")[2]
    first, rest = summary.split("after that:")
    assert result.returncode == 1 and "[1] failed: --fail_on matched: Traceback" in first
    assert "KeyError: 'key'" in first and first.rstrip().endswith("ValueError: bad shard") and "[0] stopped" in rest


def test_the_worker_that_raised_first_leads_though_another_exited_first(pod):
    first, rest = run_python(pod, "2").stderr.partition("failed on 2 of 2")[2].split("after that:")
    assert "[1] stopped" in first and "ValueError: bad shard" in first and "[0] exit 1" in rest


@pytest.mark.parametrize("script, status, code", [
    ("echo loss=nan", "failed", None),
    ("printf 'loss=1\\rloss=nan\\r' >&2; sleep 600", "failed", None),
    ("printf loss=nan", "failed", None),
    ("echo loss=nan; exit 7", "failed", 7),
    ("echo loss=1; seq 100000", "ok", 0),
])
def test_a_match_fails_the_worker_however_soon_it_exits(solo, script, status, code):
    (outcome,) = outcomes(solo.run(*solo.hosts, "--output", "json", "--fail_on", "=(nan|inf)$", "--command", script))
    assert (outcome["status"], outcome["exit_code"]) == (status, code)


def test_a_pattern_stays_text(solo):
    assert solo.run(*solo.hosts, "--fail_on=-e'; touch ~/made; `id` $x", "--command", "echo fine").returncode == 0
    assert not (solo.workers[0].home / "made").exists()


@pytest.mark.parametrize("guard, status, said", [(["--fail_on", "^boom"], 1, "matched: boom"), (["--stall_timeout", "1s"], 124, "silent")])
def test_a_guard_holds_with_no_client(solo, guard, status, said):
    assert solo.run(*solo.hosts, "--detach", *guard, "--command", "sleep 0.5; echo boom; sleep 600").returncode == 0
    solo.kill_masters()
    wait_until(lambda: not solo.workers[0].processes())
    result = solo.run("attach", *solo.hosts)
    assert result.returncode == status and said in result.stderr


def test_only_the_silent_worker_is_ended(pod):
    script = "((TPU_CONFIG_RANK == 0)) || sleep 600; for n in {1..20}; do echo $n >&2; sleep 0.2; done"
    assert statuses(pod.run(*pod.hosts, "--output", "json", "--stall_timeout", "3s", "--command", script)) == ["ok", "timed_out"]


def test_detach_after_leaves_a_healthy_job_running(pod):
    result = pod.run(*pod.hosts, "--detach_after", "0.5s", "--name", "train", "--command", f"echo up; {AWAIT_GO}")
    assert result.returncode == 0 and "tpu-config attach train" in result.stderr
    assert "running [0-1]" in pod.run("runs", *pod.hosts).stdout


def test_detach_after_does_not_take_a_typo_for_a_launch(pod):
    result = pod.run(*pod.hosts, "--detach", "--detach_after", "1h", "--command", "pythn train.py")
    assert (result.returncode, result.stdout) == (1, "") and "[0-1] exit 127" in result.stderr
