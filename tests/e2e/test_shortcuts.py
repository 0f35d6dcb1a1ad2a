"""What saves round trips: short requests, remembered routes and shared tunnels. None may cost a promise."""

import shutil

import pytest

from harness import wait_until
from harness.scripts import AWAIT_GO, COUNT, go, start_until_ready, starts, statuses

DRIVER_BYTES = 10_000


def cost(pod, *flags):
    """The bytes of one run."""
    before = pod.link_bytes()
    result = pod.run(*pod.hosts, "--command", COUNT, *flags)
    assert result.returncode == 0, result.stderr
    return pod.link_bytes() - before


def logins(worker):
    return worker.sshd_log().count("Accepted")


@pytest.mark.parametrize("admits_variables", [True, False])
def test_the_driver_is_sent_once_and_again_when_it_has_gone(make_pod, admits_variables):
    pod = make_pod(1, link=(2, 1000))
    if not admits_variables:
        pod.workers[0].configure_sshd("", instead_of="AcceptEnv LANG LC_*")
    assert cost(pod) > DRIVER_BYTES > max(cost(pod), cost(pod, "--env", "A=é"), cost(pod, "--name", "a"))
    pod.workers[0].sh("rm -r /var/tmp/tpu-config-*").check_returncode()
    assert cost(pod) > DRIVER_BYTES > cost(pod)
    pod.workers[0].reboot()
    assert cost(pod) > DRIVER_BYTES > cost(pod)
    assert starts(pod) == [8]


def test_no_request_or_secret_is_in_an_environment_of_the_script(make_pod):
    pod = make_pod(1)
    assert pod.run(*pod.hosts, "--command", "true").returncode == 0
    assert "LC_EARLY" not in pod.run(*pod.hosts, "--command", "env").stdout
    search = "grep -ls 'LC_EARLY.*hunter[2]' -z /proc/*/environ | wc -l"
    assert pod.run(*pod.hosts, "--env", "TOKEN=hunter2", "--command", search).stdout == "[0] 0\n"


def test_an_early_go_that_arrives_late_starts_nothing_more(make_pod):
    pod = make_pod(1)
    worker = pod.workers[0]
    assert pod.run(*pod.hosts, "--command", "true").returncode == 0
    worker.write(".bashrc", f"trap '' HUP PIPE; mkdir ~/held 2>/dev/null && {AWAIT_GO}")
    run = pod.start(*pod.hosts, "--command", f"{COUNT}; rm -r /var/tmp/tpu-config-*/quick")
    wait_until((worker.home / "held").exists)
    worker.drop_connections()
    assert run.finish().returncode == 0
    go(pod)
    wait_until(lambda: not worker.processes())
    assert starts(pod) == [1]


def test_a_script_that_began_unheard_and_removed_its_record_is_not_run_again(make_pod):
    pod = make_pod(1)
    worker = pod.workers[0]
    assert pod.run(*pod.hosts, "--command", "true").returncode == 0
    worker.write(".bashrc", "mkdir ~/muted 2>/dev/null && exec 5>&1 8>&2 >/dev/null 2>&1")
    run = pod.start(*pod.hosts, "--output", "json", "--command", f"rm -r /var/tmp/tpu-config-*/quick; {COUNT}")
    wait_until(lambda: starts(pod) == [1])
    worker.drop_connections()
    assert (statuses(run.finish()), starts(pod)) == (["lost"], [1])


def test_many_clients_at_once_each_run_once(make_pod):
    pod = make_pod(2)
    assert pod.run(*pod.hosts, "--command", "true").returncode == 0
    runs = [start_until_ready(pod, *pod.hosts, "--command", f"{COUNT}; echo ready; {AWAIT_GO}") for _ in range(12)]
    go(pod)
    assert ([run.finish().returncode for run in runs], starts(pod)) == ([0] * 12, [12, 12])


@pytest.mark.gcloud
def test_a_stranger_at_a_remembered_address_gets_no_login(make_pod):
    pod = make_pod(2)
    assert pod.run(*pod.tpu, "--command", "true").returncode == 0
    pod.kill_masters()
    pod.set_state(None)
    for worker in pod.workers:
        worker.change_host_key()
    before = list(map(logins, pod.workers))
    assert pod.run(*pod.tpu, "--env", "TOKEN=secret", "--command", COUNT).returncode == 4
    assert (list(map(logins, pod.workers)), starts(pod)) == (before, [0, 0])


@pytest.mark.gcloud
def test_disconnect_forgets_routes_whose_connections_have_ended(make_pod):
    pod = make_pod(1)
    assert pod.run(*pod.tpu, "--command", "true").returncode == 0
    pod.kill_masters()
    assert pod.run("disconnect", *pod.tpu).returncode == 0
    assert list((pod.runtime_dir / "tpu-config").iterdir()) == []
    assert pod.run(*pod.tpu, "--persist", "0", "--command", "true").returncode == 0
    assert list((pod.runtime_dir / "tpu-config").iterdir()) == []


@pytest.mark.gcloud_alpha
@pytest.mark.parametrize("hindrance, tunnels", [("", 1), ("no forwarding", 4), ("first is down", 1)])
def test_a_slice_shares_one_iap_tunnel_if_it_can(make_pod, hindrance, tunnels):
    pod = make_pod(4)
    pod.install("tunnel", """exec bash -c 'exec 3<>/dev/tcp/$0/22 || exit; cat <&3 & cat >&3; kill $!' "$1" stand-in-tunnel""")
    pod.install("ssh", rf"""for word; do
      shift
      case $word in ProxyCommand*start-iap-tunnel*) word="ProxyCommand=tunnel $(echo "$word" | grep -o 'test-tpu-w-.')";; esac
      set -- "$@" "$word"
    done
    exec {shutil.which("ssh")} "$@" """)
    if hindrance == "no forwarding":
        for worker in pod.workers:
            worker.configure_sshd("AllowTcpForwarding no")
    if hindrance == "first is down":
        pod.workers[0].power_off()
    result = pod.run(*pod.tpu, "--tunnel_through_iap", "--connect_timeout", "5", "--command", COUNT)
    assert starts(pod) == [hindrance != "first is down", 1, 1, 1], result.stderr
    assert len({line for line in pod.client_processes() if line.endswith("stand-in-tunnel")}) == tunnels
