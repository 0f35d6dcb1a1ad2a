"""Ctrl-C, SIGTERM, --timeout and --fail_fast end scripts; losing the client does not."""

import signal

import pytest

from harness import is_master, wait_until
from harness.scripts import AWAIT_GO, COUNT, go, start_until_ready, starts, statuses

ESCAPEES = """
timeout 600 sleep 601 &
setsid -f sleep 602 >/dev/null 2>&1
env -i setsid sleep 603 >/dev/null 2>&1 &
(set -m; sleep 604 &)
"""


def sleepers(pod):
    return [line for worker in pod.workers for line in worker.processes() if line.startswith("sleep 60")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_script_and_all_its_children(pod, number):
    run = pod.start(*pod.hosts, "--output", "json", "--command", ESCAPEES + "sleep 605")
    wait_until(lambda: len(sleepers(pod)) == 10)
    run.send_signal(number)
    result = run.finish()
    assert (result.returncode, statuses(result), sleepers(pod)) == (130, ["stopped"] * 2, [])


@pytest.mark.root
@pytest.mark.parametrize("flags", [[], ["--sudo"]])
def test_children_under_sudo_end_too(make_pod, flags):
    pod = make_pod(workers=1)
    script = "sudo setsid -f sleep 601; sudo bash -c 'trap \"\" TERM; sleep 602'"
    run = pod.start(*pod.hosts, *flags, "--grace", "0.3", "--command", script)
    wait_until(lambda: len(sleepers(pod)) == 2)
    run.terminate()
    assert (run.finish().returncode, sleepers(pod)) == (130, [])


@pytest.mark.root
def test_a_child_that_cannot_be_ended_is_admitted(make_pod):
    pod = make_pod(workers=1)
    run = pod.start(*pod.hosts, "--grace", "0", "--command", "sudo bash -c 'trap \"\" TERM; sleep 601'")
    wait_until(lambda: sleepers(pod))
    pod.workers[0].forbid_sudo()
    run.terminate()
    assert "could not be confirmed" in run.finish().stderr


def test_other_runs_are_left_alone(pod):
    other = start_until_ready(pod, *pod.hosts, "--command", f"echo ready; {AWAIT_GO}")
    assert pod.run(*pod.hosts, "--timeout", "0.5", "--command", "sleep 600").returncode == 124
    go(pod)
    assert other.finish().returncode == 0


def test_the_grace_lets_a_checkpoint_finish(make_pod):
    pod = make_pod(workers=1)
    script = f"#!/bin/bash\ntrap '{COUNT}; {AWAIT_GO}; echo saved; exit 0' TERM\necho ready\nsleep 600 & wait\n"
    run = start_until_ready(pod, *pod.hosts, "--command_file", "-", input=script)
    run.send_signal(signal.SIGINT)
    run.stderr.read_until("still exiting: [0]")
    pod.workers[0].drop_connections()
    go(pod)
    result = run.finish()
    assert (result.returncode, starts(pod)) == (130, [1]) and "[0] saved" in result.stdout


def test_a_second_ctrl_c_leaves_while_the_workers_finish_stopping(pod):
    script = "trap '' TERM; echo ready; sleep 600"
    run = start_until_ready(pod, *pod.hosts, "--grace", "3", "--command", script, terminal=True)
    run.write("\x03")
    run.stdout.read_until("Ctrl-C again")
    run.write("\x03")
    result = run.finish()
    assert result.returncode == 130 and "could not be confirmed" in result.stdout
    wait_until(lambda: sleepers(pod) == [])


def test_ctrl_c_spares_masters_and_their_proxy_commands(make_pod):
    pod = make_pod(workers=1)
    (pod.cwd / "config").write_text("ProxyCommand ssh -W %h:%p %h\n")
    flags = [*pod.hosts, "--ssh_flag", "-F config"]
    run = start_until_ready(pod, *flags, "--command", "echo ready; sleep 600", terminal=True)
    run.write("\x03")
    assert run.finish().returncode == 130
    pod.workers[0].refuse_logins()
    assert pod.run(*flags, "--connect_timeout", "0", "--command", "true").returncode == 0


def test_an_end_that_cannot_be_confirmed_is_said(pod):
    run = start_until_ready(pod, *pod.hosts, "--connect_timeout", "3", "--command", "echo ready; sleep 600")
    pod.workers[1].refuse_logins()
    pod.workers[1].drop_connections()
    run.terminate()
    stderr = run.finish().stderr
    assert "[0] stopped\n" in stderr and "its end could not be confirmed" in stderr and "tpu-config stop 2" in stderr


def test_a_signal_while_a_refused_login_is_examined_still_stops_the_scripts(pod):
    pod.install("ssh-add", "touch asked; exec sleep 600")
    pod.workers[1].refuse_logins()
    run = pod.start(*pod.hosts, "--output", "json", "--command", "sleep 600")
    wait_until(lambda: (pod.cwd / "asked").exists() and sleepers(pod))
    run.terminate()
    result = run.finish()
    assert (result.returncode, statuses(result), sleepers(pod)) == (130, ["stopped"] * 2, [])
    wait_until(lambda: all(map(is_master, pod.client_processes())))


def test_timeout_ends_only_the_slow(pod):
    script = "[ $TPU_CONFIG_RANK = 0 ] || { trap '' TERM; sleep 600; }"
    result = pod.run(*pod.hosts, "--timeout", "2", "--grace", "0.2", "--output", "json", "--command", script)
    assert (result.returncode, statuses(result), sleepers(pod)) == (124, ["ok", "timed_out"], [])


@pytest.mark.parametrize("how", ["kill", "hang_up"])
def test_scripts_finish_without_their_client(pod, how):
    script = f"echo ready; {AWAIT_GO}; seq 500000; {COUNT}"
    run = start_until_ready(pod, *pod.hosts, "--command", script, terminal=True)
    getattr(run, how)()
    assert run.wait() < 0
    go(pod)
    wait_until(lambda: starts(pod) == [1, 1])
    wait_until(lambda: all(worker.processes() == [] for worker in pod.workers))


def test_ctrl_c_gets_through_a_stuck_reader(make_pod):
    pod = make_pod(workers=1)
    run = pod.start(*pod.hosts, "--command", f"head -c 40M /dev/zero; {COUNT}; sleep 600")
    wait_until(lambda: sleepers(pod))
    run.terminate()
    wait_until(lambda: sleepers(pod) == [])
    assert run.finish().returncode == 130


def test_fail_fast_starts_nowhere_unless_all_connect(pod):
    pod.workers[1].power_off()
    result = pod.run(*pod.hosts, "--fail_fast", "--connect_timeout", "1", "--output", "json", "--command", COUNT)
    assert (result.returncode, statuses(result), starts(pod)) == (3, ["stopped", "unreachable"], [0, 0])


def test_fail_fast_stops_all_when_one_fails(pod):
    run = pod.start(*pod.hosts, "--fail_fast", "--output", "json", "--command", f"sleep 600 & {AWAIT_GO}; exit 5")
    wait_until(lambda: len(sleepers(pod)) == 2)
    pod.workers[1].write("go", "")
    result = run.finish()
    assert (result.returncode, statuses(result)) == (1, ["stopped", "failed"])
    wait_until(lambda: sleepers(pod) == [])
