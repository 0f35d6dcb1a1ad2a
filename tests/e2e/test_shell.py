"""shell: a login shell on one worker, and the ports that it carries."""

import shutil

import pytest

from harness import is_master, wait_until

PROMPT = "ready> "
# The pod has one loopback, so the two ends of a forward need different ports.
FORWARD = ["--forward", "16006:6006"]


def open_shell(pod, *flags):
    for worker in pod.workers:
        worker.write(".bash_profile", f"PS1='{PROMPT}'\n")
    shell = pod.start("shell", *pod.hosts, *flags, terminal=True, env={"TERM": "dumb"})
    shell.stdout.read_until(PROMPT)
    return shell


def enter(shell, line):
    """The lines that a command printed, without the echo of what was typed."""
    shell.write(line + "\n")
    return shell.stdout.read_until(PROMPT).splitlines()[1:-1]


def leave(shell):
    shell.write("exit\n")
    return shell.wait()


def serve(worker):
    worker.write("page", "loss curve")
    worker.sh("setsid python3 -m http.server -b 127.0.0.1 6006 &>/dev/null &"
              "until (: </dev/tcp/127.0.0.1/6006) 2>/dev/null; do sleep 0.05; done")


def is_forwarded(pod):
    reply = pod.sh(r"exec 3<>/dev/tcp/127.0.0.1/16006 && printf 'GET /page\r\n\r\n' >&3 && cat <&3")
    return "loss curve" in reply.stdout


@pytest.mark.parametrize("flags, rank", [([], 0), (["--worker", "1"], 1)])
def test_it_is_a_login_shell_in_a_terminal_on_one_worker(pod, flags, rank):
    shell = open_shell(pod, *flags)
    assert enter(shell, "hostname; pwd; stty size") == [pod.workers[rank].hostname, "/home/tester", "24 100"]
    shell.write("exit 7\n")
    assert shell.wait() == 7
    assert "Accepted" not in pod.workers[1 - rank].sshd_log()


def test_ctrl_c_reaches_the_program_and_not_the_shell(solo):
    shell = open_shell(solo)
    shell.write("sleep 600\n")
    wait_until(lambda: "sleep 600" in solo.workers[0].processes())
    shell.write("\x03")
    shell.stdout.read_until(PROMPT)
    assert enter(shell, "echo $?") == ["130"]
    assert leave(shell) == 0


def test_it_uses_the_warm_connection(solo):
    assert solo.run(*solo.hosts, "--command", "true").returncode == 0
    assert leave(open_shell(solo)) == 0
    assert solo.workers[0].sshd_log().count("Accepted publickey") == 1


def test_with_persist_0_it_works_and_keeps_no_connection(solo):
    assert leave(open_shell(solo, "--persist", "0")) == 0
    wait_until(lambda: not solo.client_processes())


@pytest.mark.needs("fish")
def test_it_is_the_users_own_shell_and_reads_a_pipe(solo):
    solo.workers[0].set_login_shell(shutil.which("fish"))
    result = solo.run("shell", *solo.hosts, input="status is-login; and status fish-path\n")
    assert result.returncode == 0 and result.stdout.endswith("fish\n")


def test_several_workers_are_refused(pod):
    result = pod.run("shell", *pod.hosts, "--worker", "0-1")
    assert result.returncode == 2 and "--worker" in result.stderr


def test_a_worker_that_is_down_is_unreachable(solo):
    solo.workers[0].power_off()
    result = solo.run("shell", *solo.hosts, "--connect_timeout", "1s")
    assert result.returncode == 3 and "unreachable" in result.stderr


@pytest.mark.parametrize("end", [
    leave, lambda shell: shell.hang_up(), lambda shell: shell.terminate(),
], ids=["exit", "hang-up", "term"])
def test_a_forward_lasts_as_long_as_the_shell(solo, end):
    serve(solo.workers[0])
    shell = open_shell(solo, *FORWARD)
    assert is_forwarded(solo)
    end(shell)
    shell.wait(timeout=20)
    assert not is_forwarded(solo)
    assert any(map(is_master, solo.client_processes()))


def test_a_second_shell_does_not_take_away_the_forward_of_the_first(solo):
    serve(solo.workers[0])
    first = open_shell(solo, *FORWARD)
    solo.run("shell", *solo.hosts, *FORWARD, input="exit\n")
    assert is_forwarded(solo)
    assert leave(first) == 0


@pytest.mark.gcloud
def test_with_no_terminal_the_tunnel_is_held_and_comes_back_on_a_new_tpu(solo):
    serve(solo.workers[0])
    tunnel = solo.start("shell", *solo.tpu, *FORWARD, input="")
    tunnel.stderr.read_until("only the tunnel is held")
    assert is_forwarded(solo)
    solo.preempt()
    tunnel.stderr.read_until("still trying", timeout=90)
    solo.recreate()
    tunnel.stderr.read_until("localhost:16006 leads to", timeout=90)
    serve(solo.workers[0])
    assert is_forwarded(solo)
    tunnel.terminate()
    assert tunnel.wait() == 130 and not is_forwarded(solo)


def test_commands_that_are_piped_in_late_still_run_beside_a_forward(solo):
    shell = solo.start("shell", *solo.hosts, *FORWARD, "--env", "A=given")
    shell.stderr.read_until("only the tunnel is held")
    result = shell.finish("echo $A $TPU_CONFIG_SHELL; exit 7\n")
    assert (result.returncode, result.stdout) == (7, "given 1\n")


def test_a_port_in_use_is_named_and_no_forward_stays(solo):
    serve(solo.workers[0])
    result = solo.run("shell", *solo.hosts, *FORWARD, "--forward", "6006")
    assert result.returncode == 2 and "--forward LOCAL:6006" in result.stderr
    assert not is_forwarded(solo)


@pytest.mark.parametrize("port", ["0", "65536", "http", "6006:", "1:2:3"])
def test_a_bad_port_is_refused(cli, port):
    result = cli("shell", "--hosts", "worker.invalid", "--forward", port)
    assert result.returncode == 2 and "not a port" in result.stderr
