"""What a script knows of its pod: --peers, --peer_ssh, and the check of the pod's size."""

import pytest

PRINT_HOSTS = ["--output", "first", "--command", 'echo "${TPU_CONFIG_HOSTS-unset}"']
VISIT_PEERS = 'for peer in ${TPU_CONFIG_HOSTS//,/ }; do ssh -n -o BatchMode=yes "$peer" hostname; done'


def peer_ssh(pod, *flags):
    result = pod.run(*pod.hosts, "--peer_ssh", *flags)
    assert result.returncode == 0, result.stderr
    return result


def ssh_files(worker):
    return {path: path.read_text() for path in (worker.home / ".ssh").rglob("*") if path.is_file()}


def test_with_hosts_the_peers_are_those_names_without_user_or_port(pod):
    first, second = pod.workers
    hosts = ["--hosts", f"tester@{second.hostname}:22,{first.address}", "--worker", "1"]
    assert pod.run(*hosts, "--peers", *PRINT_HOSTS).stdout == f"{second.hostname},{first.address}\n"
    assert pod.run(*hosts, *PRINT_HOSTS).stdout == "unset\n"


@pytest.mark.gcloud
def test_the_peers_are_the_whole_pods_internal_addresses_and_are_remembered(pod):
    flags = [*pod.tpu, "--worker", "1", "--peers", *PRINT_HOSTS]
    expected = ",".join(worker.internal_address for worker in pod.workers) + "\n"
    assert pod.run(*flags).stdout == expected
    calls = pod.api_calls()
    assert pod.run(*flags).stdout == expected
    assert pod.api_calls() == calls


@pytest.mark.gcloud
def test_a_multislice_is_listed_in_rank_order_and_sized_by_slice(make_pod):
    pod = make_pod(2, 2)
    result = pod.run(*pod.queued, "--node", "1", "--tpu_type", "v4-16", "--peers", *PRINT_HOSTS)
    assert result.stdout == ",".join(worker.internal_address for worker in pod.workers) + "\n"


def test_with_peer_ssh_every_worker_reaches_every_other_without_a_prompt(pod):
    result = peer_ssh(pod, "--command", VISIT_PEERS)
    assert sorted(result.stdout.splitlines()) == [f"[{i}] {peer.hostname}" for i in (0, 1) for peer in pod.workers]
    assert "Warning" not in result.stderr


def test_one_worker_can_launch_on_the_whole_pod_from_the_host_file(pod):
    launch = 'while read -r peer _; do ssh -n "$peer" hostname; done <"$TPU_CONFIG_HOSTFILE"'
    result = peer_ssh(pod, "--worker", "0", "--output", "first", "--command", launch)
    assert result.stdout.split() == [worker.hostname for worker in pod.workers]


def test_peer_ssh_is_refused_for_steps_that_run_as_root(pod):
    result = pod.run(*pod.hosts, "--peer_ssh", "--sudo", "--worker", "0", "--output", "first", "--command", VISIT_PEERS)
    assert (result.returncode, result.stdout) == (2, "") and "drop --sudo" in result.stderr


def test_the_users_key_stays_on_their_computer(pod):
    result = peer_ssh(pod, "--output", "first", "--command", 'echo "${SSH_AUTH_SOCK-no agent}"')
    assert result.stdout == "no agent\n"
    copied = "".join(text for worker in pod.workers for text in ssh_files(worker).values())
    assert "PRIVATE KEY" in copied
    for name in ("id_ed25519", "google_compute_engine"):
        assert (pod.client_home / ".ssh" / name).read_text() not in copied


def test_existing_ssh_files_are_kept_and_a_second_run_changes_nothing(pod):
    worker = pod.workers[0]
    own = {"authorized_keys": "# mine, with no last newline", "id_ed25519": "mine\n", "known_hosts": "# mine\n"}
    for name, text in own.items():
        worker.write(f".ssh/{name}", text, mode=0o600)
    worker.write("dotfiles/ssh", "ServerAliveInterval 77\nHost mine\n  Port 2222\n")
    (worker.home / ".ssh/config").symlink_to("../dotfiles/ssh")
    peer_ssh(pod, "--command", VISIT_PEERS)
    for name, text in own.items():
        assert text.strip() in (worker.home / ".ssh" / name).read_text().splitlines()
    assert (worker.home / ".ssh/config").is_symlink()
    assert {"port 2222", "serveraliveinterval 77"} <= set(worker.sh("ssh -G mine").stdout.splitlines())
    before = ssh_files(worker)
    peer_ssh(pod)
    assert ssh_files(worker) == before


def test_host_keys_are_pinned(pod):
    first, second = pod.workers
    peer_ssh(pod)
    assert first.sh(f"ssh {second.address} true").returncode == 0
    second.change_host_key()
    assert "Host key verification failed" in first.sh(f"ssh {second.address} true").stderr


def test_peer_ssh_runs_no_step_unless_it_reaches_the_whole_pod(pod):
    pod.workers[1].power_off()
    result = pod.run(*pod.hosts, "--peer_ssh", "--worker", "0", "--connect_timeout", "1s", "--command", "touch ~/ran")
    assert result.returncode == 3 and "--peer_ssh" in result.stderr
    assert not (pod.workers[0].home / "ran").exists()


@pytest.mark.parametrize("tpu_type, workers", [
    ("v2-8", 1), ("v3-32", 4), ("v4-16", 2), ("v5p-128", 16), ("v5litepod-1", 1), ("v5litepod-8", 1),
    ("v5litepod-16", 4), ("v5e-32", 8), ("v6e-4", 1), ("v6e-8", 1), ("v6e-256", 64),
])
def test_the_workers_of_each_type(cli, tpu_type, workers):
    for count, status in ((workers, 0), (workers + 1, 2)):
        hosts = ",".join(f"w{index}.invalid" for index in range(count))
        assert cli("--hosts", hosts, "--tpu_type", tpu_type, "--command", "true", "--debug").returncode == status


@pytest.mark.parametrize("tpu_type", ["v4", "v4-12", "v4-0", "v9-8"])
def test_an_unknown_type_points_to_num_tpu_hosts(cli, tpu_type):
    result = cli("--tpu_name", "t", "--tpu_type", tpu_type, "--command", "true")
    assert result.returncode == 2 and "--num_tpu_hosts" in result.stderr


@pytest.mark.gcloud
def test_a_pod_of_another_size_runs_nothing_cold_or_warm(pod):
    def run(*flags):
        return pod.run(*pod.tpu, "--tpu_type", "v4-32", *flags, "--command", "echo >>~/ran")

    cold = run()
    assert cold.returncode == 2 and "2 workers" in cold.stderr and "v4-32 means 4" in cold.stderr
    assert run("--num_tpu_hosts", "2").returncode == 0
    assert run("--num_tpu_hosts", "1", "--worker", "0").returncode == 2
    assert [(worker.home / "ran").read_text() for worker in pod.workers] == ["\n", "\n"]
