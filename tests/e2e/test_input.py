"""--stdin and --interactive."""

import hashlib
import os

import pytest

from harness import wait_until
from harness.scripts import lines, statuses


@pytest.mark.parametrize("size, flags", [(0, []), (7, []), (20 << 20, []), pytest.param(7, ["--sudo"], marks=pytest.mark.root)], ids=str)
def test_every_worker_gets_the_same_bytes(pod, size, flags):
    data = os.urandom(size)
    result = pod.run(*pod.hosts, "--stdin", *flags, "--command", "sha256sum", input=data)
    assert lines(result) == [f"[{rank}] {hashlib.sha256(data).hexdigest()}  -" for rank in (0, 1)]


@pytest.mark.no_sanitizer
def test_memory_stays_small_behind_a_slow_reader(pod):
    command = f"tpu-config {' '.join(pod.hosts)} --stdin --command '((TPU_CONFIG_RANK)) || sleep 3; wc -c; sleep 1'"
    result = pod.sh(f"head -c 200M /dev/zero | {command} & while grep VmHWM /proc/$!/status; do sleep 0.2; done 2>/dev/null; wait $!")
    peak_kib = max(int(line.split()[1]) for line in lines(result) if line.startswith("VmHWM"))
    assert result.stdout.count(f"] {200 << 20}") == 2 and peak_kib < 40 << 10


def test_a_script_that_has_had_enough_holds_up_no_other(pod):
    result = pod.sh(f"seq 1000000 | tpu-config {' '.join(pod.hosts)} --stdin --command 'if ((TPU_CONFIG_RANK)); then tail -1; else head -1; fi'")
    assert (result.returncode, lines(result)) == (0, ["[0] 1", "[1] 1000000"])


def test_a_cut_transfer_fails_the_run_and_is_no_end_of_input(pod):
    run = pod.start(*pod.hosts, "--stdin", "--output", "json", "--command", "cat; touch ~/whole")
    run.write("first\n")
    for _ in pod.workers:
        run.stdout.read_until("first")
    assert pod.workers[1].drop_connections()
    run.stdout.read_until("its input was cut short")
    result = run.finish()
    assert (result.returncode, statuses(result)) == (1, ["ok", "failed"])
    assert [(worker.home / "whole").exists() for worker in pod.workers] == [True, False]


def test_a_killed_client_ends_the_script_that_it_was_feeding(pod):
    run = pod.start(*pod.hosts, "--stdin", "--worker", "0", "--command", "cat; touch ~/whole")
    run.write("first\n")
    run.stdout.read_until("first")
    run.kill()
    wait_until(lambda: not pod.workers[0].processes())
    assert not (pod.workers[0].home / "whole").exists()


def test_one_worker_gets_a_terminal_for_pdb_while_the_others_run(pod):
    script = "import os, sys; x = 41; print('tty', sys.stdin.isatty()); sys.stdin.isatty() and breakpoint(); print('done', x)"
    run = pod.start(*pod.hosts, "--interactive", "1", "--env", "A=b", "--command", f'stty size </dev/tty; echo $A; python3 -c "{script}"',
                    "--keep_going", terminal=True)
    assert "24 100" in run.stdout.read_until("(Pdb) ")
    run.write("\x03")
    run.stdout.read_until("KeyboardInterrupt")
    run.write("x += 1\rc\r")
    result = run.finish()
    assert result.returncode == 0 and "done 42" in result.stdout and "done 41" in result.stdout
    assert "done 42" in pod.run("logs", *pod.hosts, "--worker", "1").stdout


def test_the_terminals_status_is_the_scripts_and_its_mode_is_put_back(pod):
    command = f"tpu-config {' '.join(pod.hosts)} --worker 0 --interactive 0 --command 'read -p name? n; exit $n'"
    run = pod.spawn(["bash", "--norc", "-c", f'before=$(stty -g); {command}; [ "$before" = "$(stty -g)" ]'], terminal=True)
    run.stdout.read_until("name?")
    run.write("7\r")
    result = run.finish()
    assert result.returncode == 0 and "[0] exit 7" in result.stdout


@pytest.mark.parametrize("flags", ["--stdin --detach", "--stdin --parallel 1", "--stdin --once", "--interactive 2", "--interactive a"])
def test_what_cannot_work_is_refused(pod, flags):
    assert pod.run(*pod.hosts, "--command", "true", *flags.split()).returncode == 2
