"""doctor: each problem is found, comes with its fix, and makes the status non-zero."""

import re
import shutil

import pytest

from harness import wait_until


def problems(pod, target, status, *flags, env=None):
    """What doctor printed from its first problem on."""
    result = pod.run("doctor", *target, *flags, env=env)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout[result.stdout.index("PROBLEM"):]


def rows(output):
    table = output[output.index("WORKERS"):].split("\n\n")[0]
    header, *lines = (re.split(r"\s{2,}", line) for line in table.splitlines())
    return {cells[0]: dict(zip(header, cells)) for cells in lines}


def keep_only(pod, *programs):
    """An environment in which the client has no other program."""
    for program in programs:
        (pod.bin / program).symlink_to(shutil.which(program))
    return {"PATH": pod.bin}


@pytest.mark.gcloud
def test_a_healthy_pod_passes_every_check_and_folds_into_one_row(pod):
    result = pod.run("doctor", *pod.tpu)
    assert result.returncode == 0 and "PROBLEM" not in result.stdout
    passed = "\n".join(line for line in result.stdout.splitlines() if line.startswith("ok"))
    for subject in ("gcloud", "login", "test-project", "READY", "key and agent", "connection: [0-1]"):
        assert subject in passed
    ((label, row),) = rows(result.stdout).items()
    facts = pod.workers[0].sh('. /etc/os-release; echo "$PRETTY_NAME"; python3 -V').stdout.splitlines()
    assert [label, row["OS"], f"Python {row['PYTHON']}"] == ["[0-1]", *facts]

    pod.expire_login()  # The connections are warm now, which must not hide it.
    assert "gcloud auth login" in problems(pod, pod.tpu, 3)


def test_a_missing_gcloud(solo):
    assert re.search("gcloud.*install", problems(solo, solo.tpu, 3, env=keep_only(solo, "ssh", "rsync")), re.S | re.I)


def test_a_missing_local_rsync(solo):
    result = solo.run("doctor", *solo.hosts, env=keep_only(solo, "ssh", "ssh-add", "ssh-keygen"))
    assert result.returncode == 0 and "note     rsync" in result.stdout


@pytest.mark.gcloud
def test_no_project(solo):
    (solo.client_home / ".config/gcloud/configurations/config_default").write_text("[core]\n")
    assert "gcloud config set project" in problems(solo, solo.tpu, 3)


@pytest.mark.gcloud
@pytest.mark.parametrize("state, status, fix", [("PREEMPTED", 4, "create"), ("CREATING", 3, "--wait")])
def test_a_tpu_that_is_not_ready(solo, state, status, fix):
    solo.set_state(state)
    found = problems(solo, solo.tpu, status, "--project", "test-project")
    assert state in found and fix in found


@pytest.mark.gcloud
def test_the_wait_that_it_suggests_works_for_doctor_too(solo):
    solo.set_state("CREATING")
    doctor = solo.start("doctor", *solo.tpu, "--project", "test-project", "--wait", "1h")
    doctor.stderr.read_until("CREATING")
    solo.set_state("READY")
    assert doctor.finish().returncode == 0


def test_a_key_with_a_passphrase_needs_the_agent(solo):
    solo.sh("ssh-keygen -qp -a 1 -N secret -f ~/.ssh/id_ed25519").check_returncode()
    key = ["--ssh_key_file", solo.client_home / ".ssh/id_ed25519", "--connect_timeout", "1s"]
    assert "ssh-add" in problems(solo, solo.hosts, 3, *key)

    with_agent = solo.sh("""printf '#!/bin/sh\\necho secret\\n' >ask; chmod +x ask
        SSH_ASKPASS=./ask SSH_ASKPASS_REQUIRE=force ssh-agent sh -c '
            ssh-add ~/.ssh/id_ed25519 && tpu-config doctor --hosts @$POD/hosts --ssh_key_file ~/.ssh/id_ed25519'""")
    assert with_agent.returncode == 0, with_agent.stdout + with_agent.stderr


def test_an_agent_that_hangs_is_named(solo):
    solo.install("ssh-add", "exec sleep 600")
    assert "agent does not answer" in problems(solo, solo.hosts, 3)


def test_each_bad_connection_has_its_own_cause_and_the_rest_are_examined(make_pod):
    pod = make_pod(4)
    pod.workers[1].power_off()
    pod.workers[2].refuse_logins()
    pod.workers[3].change_host_key()
    found = problems(pod, pod.hosts, 3, "--connect_timeout", "1s")
    for label, cause in {1: "Connection refused", 2: "login was refused", 3: "host key"}.items():
        assert re.search(rf"\[{label}\] .*{cause}.*\n +fix: \S", found), found
    assert list(rows(found)) == ["[0]"]


def test_a_warm_connection_does_not_hide_a_refused_login(solo):
    assert solo.run(*solo.hosts, "--command", "true").returncode == 0
    solo.workers[0].refuse_logins()
    assert "[0]" in problems(solo, solo.hosts, 3, "--connect_timeout", "1s")


@pytest.mark.root
def test_the_odd_worker_stands_out(make_pod):
    pod = make_pod(3)
    pod.workers[1].hide_program("python3")
    result = pod.run("doctor", *pod.hosts)
    table = rows(result.stdout)
    assert set(table) == {"[0,2]", "[1]"}
    assert [cell for row in table.values() for cell in row.values() if "*" in cell] == ["none *"]
    assert result.returncode == 1 and re.search(r"\[1\] differs.*PYTHON\n +fix: ", result.stdout)


def test_the_users_own_lock_file_stops_no_job(solo):
    solo.workers[0].sh("touch /tmp/libtpu_lockfile").check_returncode()
    assert solo.run("doctor", *solo.hosts).returncode == 0


@pytest.mark.root
def test_a_full_disk_and_another_users_lock(pod):
    pod.workers[0].sh("touch /tmp/libtpu_lockfile", root=True).check_returncode()
    pod.workers[1].fill_disk()
    found = problems(pod, pod.hosts, 1)
    assert re.search(r"\[0\] .*libtpu_lockfile\n +fix: .*free-tpu", found)
    assert re.search(r"\[1\] .*free\n +fix: ", found)


@pytest.mark.root
def test_it_names_who_holds_the_tpu_and_its_fix_works(solo):
    worker = solo.workers[0]
    worker.sh("touch /dev/accel{0..3}; setsid sleep 600 3</dev/accel2 &>/dev/null &", root=True).check_returncode()
    wait_until(lambda: "sleep 600" in worker.processes())
    result = solo.run("doctor", *solo.hosts)
    row = rows(result.stdout)["[0]"]
    assert (result.returncode, row["TPU DEVICES"], row["HELD BY"]) == (1, "4", "sleep")
    fix = re.search(r"fix: .*tpu-config (.*)", result.stdout)[1].split()
    assert solo.run(*solo.hosts, *fix).returncode == 0
    assert solo.run("doctor", *solo.hosts).returncode == 0


@pytest.mark.root
def test_a_worker_without_rsync(solo):
    solo.workers[0].hide_program("rsync")
    result = solo.run("doctor", *solo.hosts)
    assert result.returncode == 0 and "packages=rsync" in result.stdout
