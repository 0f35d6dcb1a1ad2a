"""Who is found on a worker that a keeper wants to delete. This needs real logins, terminals and users."""

import pytest

from harness import CHECKOUT, wait_until

FILES = ("record", "root", "chips", "processes", "occupants")
REQUEST = "".join((CHECKOUT / f"lib/protocol/worker/{name}.sh").read_text() for name in FILES)


@pytest.fixture
def pod(solo):
    return solo


def occupants(pod, notice="", user=""):
    """The lines of the answer, as words, when the login's own user asks, or another."""
    shell = f"setpriv --reuid {user} bash --norc" if user else "bash --norc"
    result = pod.workers[0].sh(shell, root=bool(user), input=f"{REQUEST}\nnotice='{notice}' job='' print_occupants\n")
    return [line.split() for line in result.stdout.splitlines()]


def test_a_shell_is_counted_and_told_but_a_run_with_a_terminal_is_not(pod):
    run = pod.start(*pod.hosts, "--interactive", "0", "--command", "echo ready; sleep 600", terminal=True)
    run.stdout.read_until("ready")
    assert occupants(pod) == []
    shell = pod.start("shell", *pod.hosts, terminal=True)
    shell.write("echo $((6 * 7))nd\n")
    shell.stdout.read_until("42nd")
    assert [line[0] for line in occupants(pod, "100% gone in $5m")] == ["shell"]
    shell.stdout.read_until("100% gone in $5m")
    shell.write("setsid sleep 600 &>/dev/null; exit\n")
    shell.finish()
    wait_until(lambda: occupants(pod) == [])


@pytest.mark.root
def test_another_users_run_and_hold_on_the_chips_are_found(pod):
    worker = pod.workers[0]
    run = pod.run(*pod.hosts, "--detach", "--command", "exec sleep 600").stdout.strip()
    worker.sh("mkdir /dev/vfio; touch /dev/vfio/0; setsid sleep 601 3</dev/vfio/0 &>/dev/null &", root=True).check_returncode()
    wait_until(lambda: {"sleep 600", "sleep 601"} <= set(worker.processes()))
    holder = ["holder", worker.sh("pgrep -xf 'sleep 601'").stdout.strip(), "sleep"]
    assert occupants(pod) == [holder]
    assert occupants(pod, user="0") == [holder, ["run", "tester", run]]
    assert occupants(pod, user="65534") == [["run", "tester"]]
