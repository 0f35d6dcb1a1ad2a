"""What a script may do on a worker, and what a worker may be like, without spoiling the outcome."""

import re
import shlex
import shutil

import pytest

from harness import wait_until
from harness.scripts import AWAIT_GO, COUNT, go, outcomes, start_until_ready, starts


@pytest.fixture
def pod(solo):
    return solo


def run(pod, script, *flags, **options):
    return pod.run(*pod.hosts, "--output", "first", "--command", script, *flags, **options)


def test_the_worker_runs_the_string_that_debug_shows(pod):
    script = "cat $0 # é 'q' " + "x" * 100_000
    assert run(pod, script).stdout == shlex.split(run(pod, script, "--debug").stdout)[-1]


def test_what_a_script_finds(make_pod):
    pod = make_pod(workers=3)
    result = run(pod, "env; readlink /dev/fd/0; grep SigIgn /proc/self/status; ls /proc/self/fd | xargs", "--worker", "1")
    *variables, stdin, ignored, _ = result.stdout.splitlines()
    env = dict(line.split("=", 1) for line in variables)
    assert [env[f"TPU_CONFIG_{name}"] for name in ("WORKER", "SLICE", "RANK", "SIZE")] == ["1", "0", "1", "3"]
    assert env["PYTHONUNBUFFERED"] == "1" and env["PATH"].startswith("/home/tester/.local/bin:") and env["TPU_CONFIG_RUN"]
    assert not {"TPU_NAME", "TPU_WORKER_ID", "RANK", "WORLD_SIZE", "BASH_ENV"} & env.keys()
    assert (stdin, int(ignored.split()[1], 16)) == ("/dev/null", 0)


@pytest.mark.parametrize(
    "script, status, output",
    [
        ("exit 255", 255, ""),
        ("for word in train.py tpu worker eval kernel python; do pkill -f $word || true; done; echo alive", 0, "alive\n"),
        ("nohup sleep 600 & echo left", 0, "left\n"),
        ("rm -rf /var/tmp/* /tmp/*; echo clean; exit 3", 3, "clean\n"),
    ],
)
def test_the_true_status_after_one_start(pod, script, status, output):
    result = run(pod, f"{COUNT}; {script}")
    assert (result.stdout, starts(pod)) == (output, [1])
    assert result.returncode == (status != 0)
    assert status == 0 or re.search(rf"\[0\] exit {status}\b", result.stderr)


def test_output_through_tee_keeps_its_last_line(pod):
    for _ in range(15):
        assert run(pod, "exec > >(tee ~/log); echo last").stdout == "last\n"


def test_a_busy_background_writer_neither_hides_the_end_nor_dies(pod):
    result = run(pod, "while :; do printf x; echo >>~/beats; done & exit 6")
    assert "[0] exit 6" in result.stderr and set(result.stdout) <= {"x"}
    assert "still writing" in result.stderr
    beats = pod.workers[0].home / "beats"
    size = beats.stat().st_size
    wait_until(lambda: beats.stat().st_size > size + 100_000)


def test_exit_0_in_a_list_says_what_it_skipped(pod):
    result = run(pod, "exit 0", "--command", COUNT)
    assert (result.returncode, starts(pod)) == (0, [0])
    assert "command 1 ended the run with exit 0, which skipped: command 2" in result.stderr


@pytest.mark.parametrize("shell", [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("zsh", "fish", "dash")])
def test_any_login_shell(pod, shell):
    pod.workers[0].set_login_shell(shutil.which(shell))
    assert run(pod, "a=(x 'y\\z!'); echo \"${a[1]}\"").stdout == "y\\z!\n"


@pytest.mark.parametrize("bashrc", ["echo welcome; printf more; echo warning >&2", "read -r answer", "export LC_ALL=C.UTF-8"])
def test_a_start_up_file_does_no_harm(pod, bashrc):
    pod.workers[0].write(".bashrc", bashrc)
    result = run(pod, "echo ééé", "--log_dir", "logs")
    assert (result.returncode, result.stdout, (pod.cwd / "logs/0.err").read_text()) == (0, "ééé\n", "")


@pytest.mark.parametrize("bashrc, message", [("cat >/dev/null", "start-up files"), ("echo no entry >&2; exit 0", "no entry")])
def test_a_start_up_file_that_blocks_the_way_is_no_success(pod, bashrc, message):
    pod.workers[0].write(".bashrc", bashrc)
    result = run(pod, COUNT, "--connect_timeout", "1")
    assert (result.returncode, starts(pod)) == (3, [0])
    assert message in result.stderr


@pytest.mark.parametrize("inodes", [False, True])
def test_a_full_disk_does_not_stop_the_script_that_cleans_it(pod, inodes):
    pod.workers[0].fill_disk(inodes)
    result = pod.run(*pod.hosts, "--command_file", "-", input="#!/bin/sh\necho cleaning\nexit 9\n")
    assert result.stdout == "[0] cleaning\n" and "exit 9" in result.stderr


def test_a_disk_that_fills_in_mid_run_loses_only_the_log(pod):
    running = start_until_ready(pod, *pod.hosts, "--command", f"echo ready; {AWAIT_GO}; seq 50000; exit 3")
    pod.workers[0].fill_disk()
    go(pod)
    result = running.finish()
    assert result.stdout.splitlines()[1:] == [f"[0] {n}" for n in range(1, 50001)]
    assert "exit 3" in result.stderr and "log there is incomplete" in result.stderr


def test_output_that_a_full_disk_and_a_drop_lose_together_is_admitted(pod):
    script = f"echo ready; {AWAIT_GO}; seq 50000; echo filled; until [ -e ~/end ]; do sleep 0.05; done; echo gone"
    running = start_until_ready(pod, *pod.hosts, "--output", "json", "--command", script)
    pod.workers[0].fill_disk()
    go(pod)
    running.stdout.read_until("filled")
    pod.workers[0].drop_connections()
    pod.workers[0].write("end", "")
    result = running.finish()
    assert result.stdout.count('"50000"') == result.stdout.count('"1"') == 1
    assert (outcomes(result)[0]["status"], outcomes(result)[0]["output_complete"]) == ("ok", False)
    assert "some output is missing" in result.stderr


def test_the_last_word_of_one_command_reaches_the_next(pod):
    assert run(pod, "test -d /tmp", "--command", "cd $_", "pwd").stdout == "/tmp\n"


def test_a_killed_logger_is_admitted(pod):
    assert "some output is missing" in run(pod, "echo up; until [ $(pgrep -cx tee) = 2 ]; do :; done; pkill -9 tee; while pgrep tee >/dev/null; do :; done").stderr


def test_a_scripts_folder_stays_only_if_it_is_needed(pod):
    worker = pod.workers[0]
    script = lambda text: pod.run(*pod.hosts, "--command_file", "-", input="#!/bin/bash\n" + text)
    assert script("true").returncode == 0 and worker.sh("ls -d /tmp/tmp.*").stdout == ""
    assert "left files beside itself" in script('touch "${0%/*}/work"').stderr
    script(f'[ "$1" ] && touch ~/inner || ({AWAIT_GO}; "$0" again) &>/dev/null &')
    go(pod)
    wait_until((worker.home / "inner").exists)


def test_the_logins_own_variables_are_not_overwritten_by_ours(pod):
    pod.workers[0].write(".bashrc", "export dir=/data name=mine n=4")
    assert run(pod, "echo $dir $name $n").stdout == "/data mine 4\n"


def test_a_login_that_is_turned_away_on_stdout_is_quoted(pod):
    pod.workers[0].configure_sshd("ForceCommand echo Use the admin account")
    result = run(pod, COUNT, "--connect_timeout", "1")
    assert (result.returncode, starts(pod)) == (3, [0]) and "Use the admin account" in result.stderr
