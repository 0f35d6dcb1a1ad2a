"""logs, status and stacks, and the history that stands in for a pod that is gone."""

import json
import re
import time

import pytest

from harness import wait_until
from harness.scripts import AWAIT_GO, go

TAKING_TURNS = "echo one; sleep 0.4; echo two >&2; sleep 0.4; echo three; sleep 0.4; printf four >&2; exit 7"


def events(pod, *args, target=None):
    result = pod.run(*args, *(target or pod.hosts), "--output", "json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def texts(pod, *flags, target=None):
    return [event["text"] for event in events(pod, "logs", *flags, target=target)]


def launch(pod, command, *flags):
    result = pod.run(*pod.hosts, "--name", "train", "--detach", "--command", command, *flags)
    assert result.returncode == 0, result.stderr


def test_logs_gives_both_streams_in_order_with_their_times_however_the_job_ended(solo):
    began = time.time()
    solo.run(*solo.hosts, "--command", TAKING_TURNS)
    found = events(solo, "logs")
    assert [(e["stream"], e["text"]) for e in found] == [("stdout", "one"), ("stderr", "two"), ("stdout", "three"), ("stderr", "four")]
    times = [event["time"] for event in found]
    assert began <= times[0] and times == sorted(set(times)) and times[-1] <= time.time()
    assert [e["time"] for e in events(solo, "logs", "--grep", "t[wh]")] == times[1:3]
    replayed = map(json.loads, solo.run("attach", *solo.hosts, "--output", "json").stdout.splitlines())
    assert sorted(e["time"] for e in replayed if e["event"] == "line") == times
    assert re.fullmatch(r"(\[0\] \d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d (one|three)\n){2}", solo.run("logs", *solo.hosts, "--timestamps").stdout)


def test_tail_and_grep_combine(solo):
    solo.run(*solo.hosts, "--command", TAKING_TURNS)
    assert texts(solo, "--tail", "3") == ["two", "three", "four"]
    assert texts(solo, "--tail", "0") == []
    assert texts(solo, "--grep", "o", "--tail", "2") == ["two", "four"]
    assert texts(solo, "--grep", "exit|end") == [], "our own frames are no output"


def test_grep_shows_each_state_of_a_bar_that_matches(solo):
    solo.run(*solo.hosts, "--name", "a", "--command", r"printf '\r1 nan\r2 ok\r3 nan\r4 ok\nnan\r\n'")
    for source in ("worker", "history"):
        assert texts(solo, "--grep", "nan$", "--connect_timeout", "1") == ["1 nan", "3 nan", "nan"], source
        solo.workers[0].sh("rm -r /var/tmp/tpu-config-*/kept")


def test_a_job_is_never_mixed_with_its_setup_or_a_namesake(solo):
    (solo.cwd / "tpu-config.toml").write_text("[profile.s]\ncommands = ['echo loss setup']\n")
    job = [*solo.hosts, "--name", "a", "--setup", "s", "--settle", "1s", "--retries", "1", "--log_dir", "logs", "--command"]
    solo.run(*job, "echo loss $TPU_CONFIG_ATTEMPT; echo loss; ((TPU_CONFIG_ATTEMPT == 2))").check_returncode()
    kept = [path.read_text() for path in sorted(solo.cwd.glob("logs/attempts/*-attempt-*/0.out"))]
    assert kept == ["loss 1\nloss\n", "loss 2\nloss\n"] and (solo.cwd / "logs/0.out").read_text() == kept[1]
    assert {path.read_text() for path in solo.cwd.glob("logs/attempts/*-setup/0.out")} == {"loss setup\n"}
    solo.workers[0].sh("rm -r $(grep -lx 'attempt 1' /var/tmp/*/kept/*/state | xargs dirname)").check_returncode()
    assert solo.run("logs", "a", *solo.hosts, "--grep", "loss [0-9]").stdout == "[0] attempt 1: loss 1\n[0] attempt 2: loss 2\n"
    found = events(solo, "logs", "a", "--grep", "loss", "--tail", "3")
    assert [(e["attempt"], e["text"]) for e in found] == [(1, "loss"), (2, "loss 2"), (2, "loss")]
    assert texts(solo, "a", "--grep", "loss [0-9]", "--attempt", "1") == ["loss 1"]

    (solo.cwd / "tpu-config.toml").write_text("[profile.s]\ncommands = ['echo loss setup; exit 3']\n")
    assert solo.run(*job, "true").returncode == 1
    result = solo.run("logs", "a", *solo.hosts, "--grep", "loss")
    assert result.stdout == "[0] loss setup\n" and "setup" in result.stderr
    assert solo.run("logs", "a", *solo.hosts, "--attempt", "2").returncode == 2


def test_a_gap_in_the_history_is_shown_where_it_is(solo):
    solo.run(*solo.hosts, "--name", "a", "--command", "echo up")
    solo.workers[0].sh("rm -r /var/tmp/tpu-config-*/kept").check_returncode()
    (log,) = solo.client_home.glob(".local/state/tpu-config/*/runs/*/0.out")
    log.write_text("0 5 4\nup\nh2052 5 5\ndown\n")
    shown = solo.sh(f"tpu-config logs a {' '.join(solo.hosts)} 2>&1").stdout.splitlines()
    assert shown[-4:] == ["[0] up", "[0] h", "[0] tpu-config: the history is missing 2.0 KiB of stdout here", "[0] down"]


def test_since_leaves_out_what_is_older(solo):
    solo.run(*solo.hosts, "--command", "echo old 1; sleep 0.3; echo new 2")
    old, _ = (event["time"] for event in events(solo, "logs"))
    # Aging the index spares the test a long wait.
    solo.workers[0].sh(f"echo 6 {int((old - 3600) * 1000)} >$(echo /var/tmp/*/quick/*/out).times").check_returncode()
    _, new = (event["time"] for event in events(solo, "logs"))  # With no entry in the index, the log's own time.
    assert texts(solo, "--since", "10m") == ["new 2"]
    assert [(e["text"], e["time"]) for e in events(solo, "logs", "--since", "10m", "--grep", r"\d$")] == [("new 2", new)]
    assert texts(solo, "--since", "2h") == ["old 1", "new 2"]
    assert texts(solo, "--since", "1ms") == []


@pytest.mark.parametrize("flags, shown", [([], "abcd"), (["--grep", "[ad]"], "ad"), (["--tail", "1"], "bcd")], ids=str)
def test_logs_returns_while_the_job_runs_and_follow_goes_on_to_its_end(solo, flags, shown):
    launch(solo, f"echo a; echo b; {AWAIT_GO}; echo c; echo d; exit 7")
    wait_until(lambda: texts(solo, "train") == ["a", "b"])
    following = solo.start("logs", "train", *solo.hosts, "--follow", *flags)
    following.stdout.read_until(shown[0])
    go(solo)
    result = following.finish()
    assert (result.returncode, result.stdout) == (0, "".join(f"[0] {letter}\n" for letter in shown))


def test_workers_are_merged_by_time_and_can_be_picked(pod):
    pod.run(*pod.hosts, "--command", "((TPU_CONFIG_RANK)) || sleep 2; echo $TPU_CONFIG_RANK")
    assert (texts(pod), texts(pod, "--worker", "0")) == (["1", "0"], ["0"])


@pytest.mark.parametrize("flag, value", [("--grep", "a("), ("--grep", "(?i)a"), ("--since", "yesterday")])
def test_a_bad_filter_is_refused_before_connecting(cli, flag, value):
    result = cli("logs", "--hosts", "worker.invalid", flag, value)
    assert result.returncode == 2 and flag in result.stderr


def test_logs_does_not_exit_0_without_a_worker(pod):
    launch(pod, f"echo up; {AWAIT_GO}")
    wait_until(lambda: texts(pod) == ["up", "up"])
    pod.workers[1].power_off()
    result = pod.run("logs", *pod.hosts, "--connect_timeout", "1")
    assert (result.returncode, result.stdout) == (3, "[0] up\n")


@pytest.mark.gcloud
def test_the_history_answers_when_the_pod_is_gone(solo):
    solo.run(*solo.tpu, "--name", "train", "--command", TAKING_TURNS)
    solo.run("attach", *solo.tpu)  # What is seen twice is shown once.
    solo.preempt()
    assert texts(solo, "train", target=solo.tpu) == ["one", "two", "three", "four"]
    assert texts(solo, "--grep", "^t", "--tail", "1", target=solo.tpu) == ["three"]
    result = solo.run("status", "train", *solo.tpu)
    assert result.returncode == 0 and "history" in result.stderr and re.search(r"\[0\] +exit 7", result.stdout)
    assert solo.run("logs", "other", *solo.tpu).returncode == 4
    assert (solo.client_home / ".local/state/tpu-config").stat().st_mode & 0o077 == 0


def test_a_history_that_cannot_be_written_does_not_stop_the_run(solo):
    result = solo.run(*solo.hosts, "--name", "a", "--command", "echo hi", env={"XDG_STATE_HOME": "/proc/absent"})
    assert (result.returncode, result.stdout) == (0, "[0] hi\n") and result.stderr.count("not kept in the history") == 1


def test_status_folds_like_workers_and_puts_the_odd_one_first(make_pod):
    pod = make_pod(3)
    launch(pod, "if ((TPU_CONFIG_RANK == 1)); then echo waiting for a lock; sleep 600; fi;"
                "for ((n = 0; ; ++n)); do echo step $((n * TPU_CONFIG_RANK)); sleep 0.2; done")
    wait_until(lambda: events(pod, "status")[1]["silent_seconds"] > 3)
    _, _, odd, rest = pod.run("status", "train", *pod.hosts).stdout.splitlines()
    assert re.fullmatch(r"\[1\] +running .* waiting for a lock", odd) and re.fullmatch(r"\[0,2\] +running .* step 0", rest)


def test_status_tells_the_load_of_the_run_alone(pod):
    launch(pod, "((TPU_CONFIG_RANK)) || sleep 600; python3 -c 'x = b\"x\" * (200 << 20); print(\"busy\")\nwhile 1: pass'")
    wait_until(lambda: texts(pod) == ["busy"])
    idle, busy = events(pod, "status")
    assert idle["cpu_percent"] == 0 < busy["cpu_percent"]
    assert idle["memory_bytes"] < 50 << 20 and busy["memory_bytes"] > 200 << 20 and busy["disk_free_bytes"] > 0


def test_status_follow_redraws_in_place_until_the_end(solo):
    launch(solo, AWAIT_GO)
    following = solo.start("status", *solo.hosts, "--follow", terminal=True, env={"TERM": "xterm"})
    following.stdout.read_until("running")
    go(solo)
    result = following.finish()
    assert result.returncode == 0 and re.search(r"\[0\] +ok", result.stdout.split("\x1b[3A\x1b[J")[-1])


# Prints what the real one would, with the place taken from a file.
PY_SPY = """#!/bin/sh
printf 'Process %s: python --token hunter2\\nPython v3.11.2 (/usr/bin/python3)\\n\\nThread %s (idle): "MainThread"\\n' $3 $3
cat /home/tester/place
"""


def test_stacks_folds_equal_stacks_and_names_the_recipe(make_pod):
    pod = make_pod(3)
    launch(pod, "python3 -c 'import time; print(1); time.sleep(600)'")
    wait_until(lambda: len(texts(pod)) == 3)
    lacking = pod.run("stacks", *pod.hosts)
    assert lacking.returncode == 1 and "--recipe py-spy" in lacking.stderr
    for worker in pod.workers:
        worker.write(".local/bin/py-spy", PY_SPY, mode=0o755)
        worker.write("place", "    load (train.py:9)\n" if worker.index == 2 else "    step (train.py:20)\n")
    assert pod.run("stacks", "train", *pod.hosts).stdout == (
        '[2]\nThread "MainThread"\n    load (train.py:9)\n\n[0-1]\nThread "MainThread"\n    step (train.py:20)\n'
    )
    assert [event["worker"] for event in events(pod, "stacks")] == [0, 1, 2]
