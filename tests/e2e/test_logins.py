"""A kept connection changes only the speed, and a failed one is explained in the words of what failed."""

import pytest

from harness import BINARY, wait_until
from harness.scripts import AWAIT_GO, COUNT, go, lines, start_until_ready, starts


def output(pod, command, **options):
    result = pod.run(*pod.hosts, "--output", "first", "--command", command, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def configure(pod, text):
    (pod.client_home / ".ssh/config").write_text(text)


@pytest.mark.root
def test_a_new_group_is_seen_by_the_next_run_and_a_live_one_goes_on(solo):
    live = start_until_ready(solo, *solo.hosts, "--command", f"echo ready; {AWAIT_GO}")
    output(solo, 'sudo groupadd dock; sudo usermod -aG dock "$USER"')
    assert ["dock" in output(solo, "id -nG").split() for _ in range(2)] == [True, True]
    assert solo.workers[0].sshd_log().count("Accepted publickey") == 2
    go(solo)
    assert live.finish().returncode == 0


def test_send_env_follows_each_runs_own_environment(solo):
    configure(solo, "SendEnv LC_PAPER\n")
    shown = [output(solo, "echo $LC_PAPER $LC_NAME", env={"LC_PAPER": value, "LC_NAME": "C"}) for value in ("C", "POSIX")]
    assert shown == ["C\n", "POSIX\n"]


def test_a_forward_of_the_ssh_config_is_left_to_the_users_own_ssh(pod):
    configure(pod, "LocalForward 16006 localhost:6006\nExitOnForwardFailure yes\n")
    output(pod, "true")
    assert pod.sh(f"ssh {pod.workers[0].address} true").returncode == 0


@pytest.mark.parametrize("bashrc", [
    "set -euo pipefail; export SHELLOPTS", "set -aCfx; export SHELLOPTS", "shopt -s failglob; export BASHOPTS",
    "export CDPATH=/usr POSIXLY_CORRECT=1",
])
def test_exported_shell_options_do_no_harm(solo, bashrc):
    solo.workers[0].write(".bashrc", bashrc)
    result = solo.run(*solo.hosts, "--name", "a", "--env", "TOKEN=hunter2", "--command", "env | grep -c hunter[2]")
    assert (result.returncode, result.stdout) == (0, "[0] 1\n") and "hunter2" not in result.stderr
    assert solo.run("runs", *solo.hosts).returncode == 0


@pytest.mark.parametrize("said, timeout, shown", [
    ("tunnel: role missing", "0", "tunnel: role missing"),
    ("ERROR: Error while connecting [4033: 'not authorized'].", "1h", "roles/iap.tunnelResourceAccessor"),
    ("ERROR: Error while connecting [4003: 'failed to connect to backend'].", "0", "35.235.240.0/20"),
])
def test_a_proxy_is_heard(solo, said, timeout, shown):
    solo.install("tunnel", f'echo "{said}" >&2; exit 1')
    configure(solo, "ProxyCommand tunnel\n")
    result = solo.run(*solo.hosts, "--connect_timeout", timeout, "--command", "true")
    assert result.returncode == 3 and shown in result.stderr


def test_a_jump_host_that_is_down_is_named(pod):
    pod.workers[1].power_off()
    configure(pod, f"Host {pod.workers[0].address}\n ProxyJump {pod.workers[1].address}\n")
    result = pod.run("--hosts", pod.workers[0].address, "--connect_timeout", "0", "--command", "true")
    assert f"connect to host {pod.workers[1].address} port 22" in result.stderr


def test_a_key_that_others_can_read_fails_at_once_and_the_remedy_works(solo):
    (solo.client_home / ".ssh/id_ed25519").chmod(0o644)
    result = solo.run(*solo.hosts, "--connect_timeout", "1h", "--command", "true")
    assert result.returncode == 3
    solo.sh(result.stderr.split("run: ")[1].splitlines()[0]).check_returncode()
    output(solo, "true")


def test_a_program_that_is_not_found_gets_a_hint(solo):
    assert "not an interactive login" in solo.run(*solo.hosts, "--command", "mytool").stderr


def test_a_key_file_gets_its_turn_however_many_keys_the_agent_has(solo):
    result = solo.sh(f"""mv ~/.ssh/id_ed25519 good; rm ~/.ssh/id_ed25519.pub
        for i in 1 2 3 4 5 6 7; do ssh-keygen -q -t ed25519 -N '' -f k$i; done
        ssh-agent sh -c 'ssh-add -q k?; tpu-config {" ".join(solo.hosts)} --ssh_key_file good --command true'""")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("flags, included", [("--ssh_flag=-CA", ""), ("", "ForwardAgent yes")])
def test_the_agent_that_is_forwarded_is_each_runs_own(solo, flags, included):
    configure(solo, "Include more/*\n")
    (solo.client_home / ".ssh/more").mkdir()
    (solo.client_home / ".ssh/more/agent").write_text(included)
    for name in ("first", "second"):
        result = solo.sh(f"""ssh-keygen -q -t ed25519 -N '' -C {name} -f {name}
            eval "$(ssh-agent)"; trap 'ssh-agent -k' EXIT; ssh-add -q {name}
            tpu-config {" ".join(solo.hosts)} {flags} --command 'ssh-add -l'""")
        assert f" {name} (ED25519)" in result.stdout, result.stderr


@pytest.mark.gcloud
def test_a_key_whose_upload_met_a_conflict_is_sent_again(solo):
    solo.sh("ssh-keygen -q -t ed25519 -N '' -f new-key").check_returncode()
    solo.fail_api(409, method="PATCH", times=1)
    result = solo.run(*solo.tpu, "--ssh_key_file", "new-key", "--command", COUNT, timeout=120)
    assert (result.returncode, starts(solo)) == (0, [1]), result.stderr


@pytest.mark.gcloud
def test_a_process_outlives_its_folders_its_agent_and_its_own_binary(solo):
    (solo.cwd / "data").write_text("sent\n")
    solo.set_state("CREATING")
    run = solo.spawn(["bash", "-c", f"""mkdir gone; cp {BINARY} gone/tpu-config; cd gone; SSH_AUTH_SOCK=$PWD/agent \\
        exec ./tpu-config {" ".join(solo.tpu)} --wait 1h --upload {solo.cwd}/data --command 'cat ~/data'"""])
    run.stderr.read_until("CREATING", timeout=120)
    solo.sh('rm -r gone "$XDG_RUNTIME_DIR"').check_returncode()
    solo.set_state("READY")
    result = run.finish(timeout=120)
    assert (result.returncode, result.stdout) == (0, "[0] sent\n"), result.stderr


@pytest.mark.gcloud
def test_first_runs_at_once_make_one_key(solo):
    solo.sh("rm ~/.ssh/google_compute_engine*").check_returncode()
    runs = [solo.start(*solo.tpu, "--command", "true") for _ in range(3)]
    assert [run.finish(timeout=120).returncode for run in runs] == [0, 0, 0]


@pytest.mark.gcloud
def test_a_passing_error_of_the_api_is_outlasted(solo):
    solo.fail_api(429, times=1)
    assert (solo.run(*solo.tpu, "--command", COUNT).returncode, starts(solo)) == (0, [1])


def test_one_machine_under_two_names_runs_the_script_once(solo):
    (worker,) = solo.workers
    result = solo.run("--hosts", f"{worker.address},{worker.internal_address}", "--command", COUNT)
    assert (result.returncode, starts(solo)) == (1, [1]) and "is the same machine as" in result.stderr
    wait_until(lambda: not worker.processes())


def test_peers_get_addresses_in_place_of_the_clients_aliases(pod):
    configure(pod, "".join(f"Host gpu{w.index}\n HostName {w.address}\n" for w in pod.workers))
    visit = "for peer in ${TPU_CONFIG_HOSTS//,/ }; do ssh -n $peer hostname; done"
    result = pod.run("--hosts", "gpu[0-1]", "--peer_ssh", "--worker", "0", "--command", visit)
    assert lines(result) == [f"[0] {worker.hostname}" for worker in pod.workers], result.stderr
