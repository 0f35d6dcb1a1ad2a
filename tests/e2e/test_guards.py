"""--fail_on, --stall_timeout and --detach_after, and the summary of a crash."""

import signal

from harness import wait_until
from harness.scripts import AWAIT_GO, go, statuses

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


def test_a_frozen_client_neither_ends_a_pod_with_one_printer_nor_misses_its_hang(pod):
    script = "until [ -e ~/go ]; do ((TPU_CONFIG_RANK == 0)) || echo step; echo >>~/steps; sleep 0.2; done; sleep 600"
    run = pod.start(*pod.hosts, "--output", "json", "--stall_timeout", "2s", "--command", script)
    for _ in range(2):
        run.stdout.read_until("step")
    steps = lambda: len((pod.workers[0].home / "steps").read_text())
    run.send_signal(signal.SIGSTOP)
    wait_until(lambda: steps() > 35)
    run.send_signal(signal.SIGCONT)
    wait_until(lambda: steps() > 45)
    go(pod)
    result = run.finish()
    assert (result.returncode, statuses(result)) == (124, ["timed_out"] * 2)


def test_detach_after_leaves_a_healthy_job_running(pod):
    result = pod.run(*pod.hosts, "--detach_after", "0.5s", "--name", "train", "--command", f"echo up; {AWAIT_GO}")
    assert result.returncode == 0 and "tpu-config attach train" in result.stderr
    assert "running [0-1]" in pod.run("runs", *pod.hosts).stdout


def test_detach_after_does_not_take_a_typo_for_a_launch(pod):
    result = pod.run(*pod.hosts, "--detach", "--detach_after", "1h", "--command", "pythn train.py")
    assert (result.returncode, result.stdout) == (1, "") and "[0-1] exit 127" in result.stderr
