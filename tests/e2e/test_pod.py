"""The stand-in pod itself: its machines are separate and its faults really happen."""

import json
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import wait_until

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
TPU_VM = "gcloud compute tpus tpu-vm"
ZONE = "--zone us-central1-a"


def ssh(pod, worker, command, *flags):
    return pod.spawn(["ssh", *flags, worker.address, command]).finish()


def start_echo(pod, worker):
    """An ssh session that has shown that it repeats its input."""
    session = pod.spawn(["ssh", worker.address, "cat"])
    session.write("open\n")
    session.stdout.read_until("open\n")
    return session


def test_workers_are_separate_machines(pod):
    first, second = pod.workers
    script = "touch ~/mark /tmp/mark /var/tmp/mark /dev/shm/mark; setsid sleep 600 &>/dev/null & hostname; whoami"
    assert ssh(pod, first, script).stdout == "test-tpu-w-0\ntester\n"
    assert (first.home / "mark").exists() and (first.var_tmp / "mark").exists()
    wait_until(lambda: first.processes() == ["sleep 600"])
    assert second.sh("ls ~/mark /tmp/mark /var/tmp/mark /dev/shm/mark").stdout == ""
    assert second.processes() == [] and pod.client_processes() == []
    assert first.sh(BOOT_ID).stdout != second.sh(BOOT_ID).stdout
    assert first.sh("touch /usr/share/mark").returncode == 1


def test_ssh_uses_the_private_home(pod):
    assert f"userknownhostsfile {pod.client_home}/.ssh/known_hosts" in pod.sh("ssh -G anywhere").stdout


def test_orphans_are_reaped(pod):
    worker = pod.workers[0]
    orphan = worker.sh("sleep 0.1 & echo $!").stdout.strip()
    wait_until(lambda: worker.sh(f"test -e /proc/{orphan}").returncode == 1)


def test_workers_reach_each_other_with_their_own_keys(pod):
    first, second = pod.workers
    login = f"ssh -o StrictHostKeyChecking=accept-new {second.internal_address} hostname"
    key = first.sh("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519; cat ~/.ssh/id_ed25519.pub").stdout
    assert first.sh(login).returncode == 255
    second.write(".ssh/authorized_keys", key, mode=0o600)
    assert first.sh(login).stdout == "test-tpu-w-1\n"


@pytest.mark.root
@pytest.mark.needs("sudo")
def test_root_changes_only_its_own_worker(pod):
    first, second = pod.workers
    mark = Path(f"/usr/share/{uuid.uuid4()}")
    assert ssh(pod, first, f"sudo -n touch {mark} && ls {mark}").stdout == f"{mark}\n"
    assert second.sh(f"test -e {mark}").returncode == 1
    assert not mark.exists()
    first.hide_program("tac")
    assert [ssh(pod, worker, "tac /dev/null").returncode for worker in pod.workers] == [127, 0]
    first.forbid_sudo()
    assert "password is required" in ssh(pod, first, "sudo -n true").stderr


def test_refused_logins(pod):
    worker = pod.workers[0]
    worker.refuse_logins()
    assert "Permission denied" in ssh(pod, worker, "true").stderr
    worker.refuse_logins(False)
    assert ssh(pod, worker, "true").returncode == 0


def test_reboot_keeps_only_the_disk_and_the_host_key(pod):
    worker = pod.workers[0]
    before = worker.sh(f"touch ~/a /var/tmp/a /tmp/a /dev/shm/a; setsid sleep 600 &>/dev/null & {BOOT_ID}").stdout
    worker.power_off()
    assert "Connection refused" in ssh(pod, worker, "true").stderr
    worker.reboot()
    assert worker.processes() == []
    assert ssh(pod, worker, "ls ~/a /var/tmp/a /tmp/a /dev/shm/a").stdout == "/home/tester/a\n/var/tmp/a\n"
    assert worker.sh(BOOT_ID).stdout != before


def test_a_dropped_connection_leaves_its_command_running(pod):
    worker = pod.workers[0]
    session = pod.spawn(["ssh", worker.address, "exec sleep 600"])
    wait_until(lambda: "sleep 600" in worker.processes())
    worker.drop_connections()
    assert session.wait() == 255
    assert worker.processes() == ["sleep 600"]


def test_a_frozen_connection_is_silent_until_thawed(pod):
    worker = pod.workers[0]
    session = start_echo(pod, worker)
    worker.freeze_connections()
    assert ssh(pod, worker, "true").returncode == 0
    session.write("late\n")
    with pytest.raises(TimeoutError):
        session.stdout.readline(timeout=0.3)
    worker.thaw_connections()
    assert session.stdout.readline() == "late\n"


@pytest.mark.parametrize("inodes", [False, True])
def test_a_full_disk(pod, inodes):
    worker = pod.workers[0]
    worker.fill_disk(inodes)
    assert worker.sh("echo a > /var/tmp/a; echo a > /tmp/a").stderr.count("No space left") == 2
    assert worker.sh("mkdir /var/tmp/folder").returncode == int(inodes)
    worker.free_disk()
    assert worker.sh("head -c 20M /dev/zero > /var/tmp/a").returncode == 0


def test_a_changed_host_key(pod):
    worker = pod.workers[0]
    session = start_echo(pod, worker)
    worker.change_host_key()
    assert "HOST IDENTIFICATION HAS CHANGED" in ssh(pod, worker, "true").stderr
    assert session.finish("still\n").stdout == "open\nstill\n"


def test_recreating_gives_new_disks_and_keys(pod):
    worker = pod.workers[0]
    assert worker.sh("touch ~/a /var/tmp/a").returncode == 0
    pod.recreate()
    assert "HOST IDENTIFICATION HAS CHANGED" in ssh(pod, worker, "true").stderr
    pod.trust_host_keys()
    assert ssh(pod, worker, "find ~ /var/tmp -name a; echo end").stdout == "end\n"


@pytest.mark.needs("zsh")
def test_another_login_shell(pod):
    pod.workers[0].set_login_shell("/usr/bin/zsh")
    assert [ssh(pod, worker, "echo $0").stdout for worker in pod.workers] == ["zsh\n", "bash\n"]


def test_killing_masters(pod):
    ssh(pod, pod.workers[0], "true", "-M", "-N", "-S", "socket", "-o", "ControlPersist=60")
    wait_until(lambda: pod.kill_masters() == 1)
    wait_until(lambda: pod.client_processes() == [])


def test_signals_and_terminals_reach_the_process(pod):
    sleeper = pod.spawn(["sh", "-c", "echo up; exec sleep 600"])
    sleeper.stdout.read_until("up")
    with pytest.raises(subprocess.TimeoutExpired):
        sleeper.finish(timeout=0.1)
    sleeper.terminate()
    assert sleeper.wait() == -signal.SIGTERM

    typist = pod.spawn(["ssh", "-t", pod.workers[0].address, "echo $(tty); sleep 600"], terminal=True)
    typist.stdout.read_until("/dev/pts/")
    typist.write("\x03")
    assert "^C" in typist.finish().stdout


def test_a_closed_pod_leaves_nothing(make_pod):
    pod = make_pod()
    sleeper = pod.spawn(["sleep", "600"])
    assert Path(f"/proc/{sleeper.pid}").exists()
    pod.close()
    assert not Path(f"/proc/{sleeper.pid}").exists() and not pod.folder.exists()


@pytest.mark.gcloud
def test_gcloud_reaches_both_addresses_with_a_new_key(pod):
    command = f"{TPU_VM} ssh test-tpu {ZONE} --worker all --command 'set -- $SSH_CONNECTION; echo $3'"
    assert sorted(pod.sh(command).stdout.split()) == [worker.address for worker in pod.workers]
    internal = pod.sh(f"ssh-keygen -q -t ed25519 -N '' -f key && {command} --internal-ip --ssh-key-file key")
    assert sorted(internal.stdout.split()) == [worker.internal_address for worker in pod.workers]
    assert sum(call.startswith("PATCH") for call in pod.api_calls()) == 1


@pytest.mark.gcloud
def test_gcloud_copies_files(pod):
    (pod.cwd / "file").write_text("cargo")
    assert pod.sh(f"{TPU_VM} scp file test-tpu: {ZONE} --worker all").returncode == 0
    assert [(worker.home / "file").read_text() for worker in pod.workers] == ["cargo", "cargo"]


@pytest.mark.gcloud
def test_gcloud_sees_the_staged_states(pod):
    describe = f"{TPU_VM} describe test-tpu {ZONE} --format 'value(state)'"
    pod.set_state("PREEMPTED")
    assert pod.sh(describe).stdout == "PREEMPTED\n"
    pod.set_state(None)
    assert "NOT_FOUND" in pod.sh(describe).stderr
    pod.expire_login()
    assert "invalid authentication credentials" in pod.sh(describe).stderr


@pytest.mark.gcloud_alpha
def test_gcloud_describes_the_queued_resource_in_each_form(make_pod):
    pod = make_pod(workers=1, slices=2)

    def specs(gcloud):
        result = pod.sh(f"{gcloud} compute tpus queued-resources describe test-qr {ZONE} --format json")
        return json.loads(result.stdout)["tpu"]["nodeSpec"]

    assert [spec["nodeId"] for spec in specs("gcloud")] == ["test-tpu-0", "test-tpu-1"]
    pod.set_queued_by_count()
    by_count = {"nodeCount": 2, "nodeIdPrefix": "test-tpu"}
    assert specs("gcloud")[0]["multisliceParams"] == by_count
    assert specs("gcloud alpha")[0]["multiNodeParams"] == by_count
