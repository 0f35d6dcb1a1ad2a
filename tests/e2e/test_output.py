"""How output and the summary reach the user."""

import re
from pathlib import Path

import pytest

from harness import wait_until
from harness.scripts import AWAIT_GO, go, lines, start_until_ready


def test_lines_are_whole_labelled_and_on_their_own_streams(pod):
    script = "for n in $(seq 300); do printf w$TPU_CONFIG_RANK; printf %05000d $n; echo; done; printf end >&2"
    result = pod.run(*pod.hosts, "--command", script)
    assert lines(result) == [f"[{w}] w{w}{n:05000}" for w in range(2) for n in range(1, 301)]
    assert "[0] end\n" in result.stderr and "[1] end\n" in result.stderr


def test_a_progress_bar_shows_its_latest_state_while_it_runs(make_pod):
    pod = make_pod(workers=1)
    run = pod.start(*pod.hosts, "--command", f"printf '\\r%s%%' $(seq 99); {AWAIT_GO}; printf '\\r100%%\\n'")
    run.stdout.read_until("[0] 99%\n")
    go(pod)
    shown = run.finish().stdout.splitlines()
    assert shown[-2:] == ["[0] 99%", "[0] 100%"] and len(shown) < 5


def test_log_dir_keeps_exact_bytes(pod):
    script = "head -c 300000 /dev/urandom | tee ~/sent; printf 'a\\r\\0' >&2"
    assert pod.run(*pod.hosts, "--log_dir", "new/logs", "--output", "none", "--command", script).stdout == ""
    for worker in pod.workers:
        assert (pod.cwd / f"new/logs/{worker.index}.out").read_bytes() == (worker.home / "sent").read_bytes()
        assert (pod.cwd / f"new/logs/{worker.index}.err").read_bytes() == b"a\r\0"


def test_fold_shows_the_odd_one(make_pod):
    pod = make_pod(workers=4)
    result = pod.run(*pod.hosts, "--output", "fold", "--command", "echo a; echo $((TPU_CONFIG_RANK == 2))")
    assert result.stdout == "[0-1,3]\na\n0\n[2]\na\n1\n"


def test_the_summary_names_the_line_the_last_words_and_the_remedy(make_pod):
    pod = make_pod(workers=3)
    (pod.cwd / "setup.txt").write_text("# c\n\n[ $TPU_CONFIG_RANK = 1 ] || ls /nothing\necho done\n")
    result = pod.run(*pod.hosts, "--output", "none", "--command_file", "setup.txt")
    assert result.returncode == 1
    assert re.sub(r"after \S+", "after T", result.stderr).splitlines()[1:] == [
        "failed on 2 of 3 workers after T",
        "  [0,2] exit 2 at setup.txt:3: ls /nothing",
        "        ls: cannot access '/nothing': No such file or directory",
        "the run stops at the first failure; to go on past it, add: --keep_going",
        "to run it on those again, add: --worker 0,2",
    ]


@pytest.mark.parametrize(
    "commands, message",
    [
        (["touch x"], "add: --workdir ."),
        (["set -o pipefail\n  false | cat"], "exit 1 at command 1:2: false | cat\n"),
        (["set -x\nls /nothing"], "      ls: cannot access"),
        (["true", "test a = b", "true"], "exit 1 at test a = b\n"),
        (["test a = b && true", "true"], "exit 1 at command 1: test a = b && true\n"),
    ],
)
def test_a_failed_command_is_explained(pod, commands, message):
    assert message in pod.run(*pod.hosts, "--command", *commands).stderr


@pytest.mark.parametrize("commands", [["mkdir /opt/x"], ["exit 3", "true"], ["set -e\nfalse\ntrue"]])
def test_no_remedy_is_offered_that_would_not_help(pod, commands):
    stderr = pod.run(*pod.hosts, "--command", *commands).stderr
    assert "failed on" in stderr and "--workdir" not in stderr and "--keep_going" not in stderr


def test_the_first_line_names_the_target_and_the_files_read(pod):
    (pod.cwd / "tpu-config.toml").write_text("commands = ['true']")
    address = pod.workers[0].address
    assert pod.run("--hosts", address).stderr.splitlines()[0] == f"tpu-config: {address} (read tpu-config.toml)"


def test_head_ends_the_run_cleanly(pod):
    result = pod.sh(f"tpu-config {' '.join(pod.hosts)} --command yes | head -n 1; exit $PIPESTATUS")
    assert (result.returncode, result.stdout[3:], result.stderr.count("\n")) == (141, " y\n", 1)
    wait_until(lambda: all(worker.processes() == [] for worker in pod.workers))


def test_output_that_cannot_be_written_is_no_success(pod):
    result = pod.sh(f"tpu-config {' '.join(pod.hosts)} --command 'echo a' >/dev/full")
    assert result.returncode == 3 and "No space left" in result.stderr and "Successfully" not in result.stderr


@pytest.mark.parametrize("no_color", [None, "1"])
def test_a_terminal_gets_a_status_line(pod, no_color):
    env = {"TERM": "xterm", "NO_COLOR": no_color}
    run = start_until_ready(pod, *pod.hosts, "--command", f"echo ready; {AWAIT_GO}", env=env, terminal=True)
    pod.workers[0].write("go", "")
    run.stdout.read_until("1 done, 1 running, 0 failed")
    run.stdout.read_until("waiting for [1]")
    go(pod)
    assert bool(re.search("\x1b\\[\\d+m", run.finish().stdout)) == (no_color is None)


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("form", ["lines", "fold"])
def test_memory_stays_small_with_an_endless_line_and_a_stuck_reader(make_pod, form):
    pod = make_pod(workers=1)
    run = pod.start(*pod.hosts, "--output", form, "--command", "head -c 150M /dev/zero; touch ~/finished", text=False)
    wait_until((pod.workers[0].home / "finished").exists, timeout=60)
    zeros = peak = 0
    with open(run.stdout.fileno(), "rb", closefd=False) as pipe:
        while zeros < 140 * 2**20 and (block := pipe.read(2**20)):
            zeros += block.count(0)
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text()):
                peak = int(found[1])
        zeros += pipe.read().count(0)
    assert (run.wait(), zeros) == (0, 150 * 2**20)
    assert 0 < peak < 64 * 1024


def test_fold_with_no_room_still_tells_the_outcome(pod):
    result = pod.run(*pod.hosts, "--output", "fold", "--command", "seq 99999; exit 5", env={"TMPDIR": "/nothing"})
    assert result.returncode == 1 and "[0-1] exit 5" in result.stderr and "TMPDIR" in result.stderr
