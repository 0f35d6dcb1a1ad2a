"""Masters, retries and reconnecting: at most one start, and no byte lost or doubled."""

import shutil
import signal

import pytest

from harness import wait_until
from harness.scripts import AWAIT_GO, COUNT, go, lines, start_until_ready, starts, statuses

SLOW_MKDIR = '#!/bin/bash\n/bin/mkdir "$@" || exit\n[[ $1 != */quick/* ]] || { touch ~/claimed; ' + AWAIT_GO + "; }\n"


def logins(worker):
    return worker.sshd_log().count("Accepted publickey")


def test_a_repeat_run_reuses_the_connection_until_disconnect(pod):
    for _ in range(3):
        assert pod.run(*pod.hosts, "--command", "true").returncode == 0
    assert [logins(worker) for worker in pod.workers] == [1, 1]
    assert "closed 2 connections" in pod.run("disconnect", *pod.hosts).stderr
    wait_until(lambda: pod.client_processes() == [])
    assert list((pod.runtime_dir / "tpu-config").iterdir()) == []


def test_persist_0_keeps_nothing(pod):
    assert pod.run(*pod.hosts, "--persist", "0", "--command", "true").returncode == 0
    assert list((pod.runtime_dir / "tpu-config").iterdir()) == []
    wait_until(lambda: pod.client_processes() == [], timeout=8)


def test_a_stale_socket_gives_way_to_one_new_master(pod):
    pod.run(*pod.hosts, "--command", "true")
    pod.kill_masters()
    assert pod.run(*pod.hosts, "--ssh_flag", "-v", "--command", COUNT).returncode == 0
    pod.kill_masters()
    assert pod.run(*pod.hosts, "--command", COUNT).returncode == 0
    assert (starts(pod), len(pod.client_processes())) == ([2, 2], 2)


def test_a_master_that_came_and_died_during_the_login_costs_only_a_retry(pod):
    # KnownHostsCommand runs after ssh has found the socket's name free, and before it takes it.
    pod.install(
        "ssh",
        """for word; do [ "${word%%=*}" != ControlPath ] || socket=${word#*=}; done
        ! mkdir "$socket.raced" || set -- -o "KnownHostsCommand=/bin/touch $socket" "$@"
        exec /usr/bin/ssh "$@" """,
    )
    result = pod.run(*pod.hosts, "--connect_timeout", "10", "--command", COUNT)
    assert (result.returncode, starts(pod), [logins(worker) for worker in pod.workers]) == (0, [1, 1], [2, 2])


def test_others_go_ahead_while_one_refuses_logins(pod):
    pod.workers[1].refuse_logins()
    run = pod.start(*pod.hosts, "--command", f"{COUNT}; echo done")
    run.stdout.read_until("[0] done")
    run.stderr.read_until("still trying to reach [1]: the login was refused")
    pod.workers[1].refuse_logins(False)
    assert (run.finish().returncode, starts(pod)) == (0, [1, 1])


def test_an_unreachable_worker(pod):
    pod.workers[1].power_off()
    result = pod.run(*pod.hosts, "--connect_timeout", "1", "--output", "json", "--command", "true")
    assert (result.returncode, statuses(result)) == (3, ["ok", "unreachable"])
    assert "[1] unreachable: Connection refused" in result.stderr and "add: --worker 1" in result.stderr


def test_a_locked_key_gets_the_ssh_add_line_at_once_and_works_from_the_agent(pod):
    pod.sh("for key in ~/.ssh/id_*; do [[ $key = *.pub ]] || ssh-keygen -qp -N secret -f $key; done").check_returncode()
    result = pod.start(*pod.hosts, "--connect_timeout", "1h", "--command", "true", terminal=True).finish()
    assert result.returncode == 3 and result.stdout.count("ssh-add ") == 1 and "Enter passphrase" not in result.stdout
    remedy = result.stdout.split("run: ")[1].splitlines()[0]
    pod.install("ask", "echo secret")
    with_agent = f"SSH_ASKPASS=ask SSH_ASKPASS_REQUIRE=force {remedy} && tpu-config {' '.join(pod.hosts)} --command true"
    assert pod.spawn(["ssh-agent", "sh", "-c", with_agent]).wait() == 0


def test_an_agent_that_hangs_holds_up_nothing(pod):
    pod.install("ssh-add", "exec sleep 600")
    pod.workers[1].refuse_logins()
    result = pod.run(*pod.hosts, "--connect_timeout", "1", "--output", "json", "--command", "true")
    assert (result.returncode, statuses(result)) == (3, ["ok", "unreachable"])
    assert "[1] unreachable: the login was refused" in result.stderr


def test_an_error_on_the_client_in_mid_run_still_reports_each_worker(pod):
    script = f"[ $TPU_CONFIG_RANK = 0 ] || {AWAIT_GO}; {COUNT}"
    run = pod.start(*pod.hosts, "--output", "json", "--command", script)
    run.stdout.read_until('"result"')
    wait_until(lambda: any(line.startswith("sleep") for line in pod.workers[1].processes()))
    (pod.runtime_dir / "tpu-config").chmod(0o755)
    pod.kill_masters()
    result = run.finish()
    assert (result.returncode, statuses(result)) == (3, ["ok", "lost"])
    assert "not a private folder" in result.stderr and "it may still be running" in result.stderr
    (pod.runtime_dir / "tpu-config").chmod(0o700)
    go(pod)
    assert (pod.run("attach", *pod.hosts).returncode, starts(pod)) == (0, [1, 1])


def test_a_run_connects_again_after_a_logout_has_removed_its_sockets(make_pod):
    pod = make_pod(1)
    run = pod.start(*pod.hosts, "--command", f"echo ready; {AWAIT_GO}; {COUNT}")
    run.stdout.read_until("ready")
    shutil.rmtree(pod.runtime_dir / "tpu-config")
    pod.kill_masters()
    go(pod)
    assert (run.finish().returncode, starts(pod)) == (0, [1])


def test_a_changed_host_key_is_refused_and_the_remedy_works(make_pod):
    pod = make_pod(workers=1)
    pod.workers[0].change_host_key()
    result = pod.run(*pod.hosts, "--connect_timeout", "1h", "--command", COUNT)
    assert (result.returncode, starts(pod)) == (3, [0])
    quiet = pod.run(*pod.hosts, "--ssh_flag", "-o LogLevel=QUIET", "--connect_timeout", "1h", "--command", COUNT)
    assert "host key has changed" in quiet.stderr
    pod.sh(result.stderr.split("run: ")[1].splitlines()[0]).check_returncode()
    assert pod.run(*pod.hosts, "--ssh_flag", "-o StrictHostKeyChecking=accept-new", "--command", COUNT).returncode == 0


def test_hosts_follow_the_users_ssh_config_as_it_changes(pod):
    config = pod.client_home / ".ssh/config"
    usual = config.read_text() if config.exists() else ""
    for worker in pod.workers:
        config.write_text(f"Host box\n HostName {worker.address}\n RequestTTY force\n RemoteCommand top\n{usual}")
        assert lines(pod.run("--hosts", "tester@box:22", "--command", "hostname")) == [f"[0] {worker.hostname}"]


@pytest.mark.parametrize("fault", ["sessions", "masters"])
def test_output_is_whole_across_many_drops(pod, fault):
    script = f"{COUNT}; n=0; until [ -e ~/go ]; do seq $((n+1)) $((n+=500)) | tee -a ~/sent /dev/stderr; echo mark >&2; sleep 0.01; done"
    run = pod.start(*pod.hosts, "--output", "none", "--log_dir", "logs", "--command", script)
    logs = [pod.cwd / f"logs/{worker.index}.out" for worker in pod.workers]
    size = lambda log: log.stat().st_size if log.exists() else 0
    for _ in range(4):
        before = [size(log) for log in logs]
        wait_until(lambda: all(size(log) > old + 20_000 for log, old in zip(logs, before)))
        assert pod.kill_masters() if fault == "masters" else all([w.drop_connections() for w in pod.workers])
    go(pod)
    assert (run.finish().returncode, starts(pod)) == (0, [1, 1])
    for worker, log in zip(pod.workers, logs):
        sent = (worker.home / "sent").read_text()
        assert log.read_text() == sent
        assert log.with_suffix(".err").read_text().replace("mark\n", "") == sent


@pytest.mark.parametrize("frozen", ["sshd", "master"])
def test_a_frozen_connection_is_reopened(make_pod, frozen):
    pod = make_pod(workers=1)
    run = start_until_ready(pod, *pod.hosts, "--command", f"{COUNT}; echo ready; {AWAIT_GO}; seq 1000000")
    if frozen == "sshd":
        assert pod.workers[0].freeze_connections()
    else:
        pod.sh("pkill -STOP -xf 'ssh .* ControlPersist=.*'").check_returncode()
    go(pod)
    result = run.finish()
    assert (result.returncode, starts(pod)) == (0, [1])
    assert result.stdout == "[0] ready\n" + "".join(f"[0] {n}\n" for n in range(1, 1000001))


def test_a_killed_follower_is_replaced(make_pod):
    pod = make_pod(workers=1)
    run = start_until_ready(pod, *pod.hosts, "--command", f"echo ready; {AWAIT_GO}; pkill tail; sleep 600 & echo end")
    pod.workers[0].drop_connections()
    wait_until(lambda: sum(line.startswith("tail ") for line in pod.workers[0].processes()) == 2)
    go(pod)
    assert run.finish().stdout == "[0] ready\n[0] end\n"


def test_a_reboot_is_lost_and_not_a_new_start(pod):
    run = start_until_ready(pod, *pod.hosts, "--command", f"{COUNT}; echo ready; {AWAIT_GO}")
    pod.workers[1].reboot()
    go(pod)
    result = run.finish()
    assert (result.returncode, starts(pod)) == (3, [1, 1]) and "[1] lost" in result.stderr


def test_a_vanished_record_is_lost_and_not_a_new_start(make_pod):
    pod = make_pod(workers=1)
    run = start_until_ready(pod, *pod.hosts, "--command", f"{COUNT}; rm -rf /var/tmp/tpu*; echo ready; {AWAIT_GO}")
    pod.workers[0].drop_connections()
    result = run.finish()
    assert (result.returncode, starts(pod)) == (3, [1]) and "it may still be running" in result.stderr


def test_a_retry_that_arrives_between_the_claim_and_the_record_follows(make_pod):
    pod = make_pod(workers=1)
    worker = pod.workers[0]
    # The first driver dawdles after its claim, until a second has come.
    worker.write("slow/mkdir", SLOW_MKDIR, mode=0o755)
    worker.write(".bashrc", "PATH=~/slow:$PATH")
    run = pod.start(*pod.hosts, "--command", f"{COUNT}; echo ran")
    wait_until((worker.home / "claimed").exists)
    worker.drop_connections()
    wait_until(lambda: sum("::hi::" in line for line in worker.processes()) >= 2)
    go(pod)
    result = run.finish()
    assert (result.returncode, result.stdout, starts(pod)) == (0, "[0] ran\n", [1])


@pytest.mark.parametrize("unwritten", ["state script out err", "script"])
def test_a_record_that_a_restart_left_half_made_is_completed(make_pod, unwritten):
    pod = make_pod(workers=1)
    worker = pod.workers[0]
    # The first driver hangs just before it says that it is ready.
    hook = 'printf() { [[ $3 != ready || -e ~/ready ]] || { touch ~/ready; sleep 600; }; builtin printf "$@"; }'
    worker.write(".bashrc", hook + "; export -f printf")
    run = pod.start(*pod.hosts, "--command", f"{COUNT}; echo ran")
    wait_until((worker.home / "ready").exists)
    worker.sh(f"cd /var/tmp/tpu-config-*/quick/* && truncate -s 0 {unwritten}").check_returncode()
    worker.reboot()
    result = run.finish()
    assert (result.returncode, result.stdout, starts(pod)) == (0, "[0] ran\n", [1])


def test_a_stalled_driver_that_writes_the_record_late_does_no_harm(make_pod):
    pod = make_pod(workers=1)
    worker = pod.workers[0]
    # The first driver dawdles after its claim, until the second has given up on it and started the script.
    worker.write("slow/mkdir", SLOW_MKDIR, mode=0o755)
    hook = 'printf() { [[ $3 != begin* || ! -e ~/go ]] || touch ~/written; builtin printf "$@"; }; export -f printf'
    worker.write(".bashrc", f"PATH=~/slow:$PATH; {hook}")
    run = pod.start(*pod.hosts, "--command", f"{COUNT}; echo ready; until [ -e ~/written ]; do sleep 0.05; done")
    wait_until((worker.home / "claimed").exists)
    worker.drop_connections()
    run.stdout.read_until("ready")
    go(pod)
    assert (run.finish().returncode, starts(pod)) == (0, [1])
    replay = pod.run("attach", *pod.hosts)
    assert (replay.returncode, replay.stdout) == (0, "[0] ready\n")


@pytest.mark.parametrize(
    "script, flags, status",
    [(COUNT, [], 0), (f"rm -rf /var/tmp/*; {COUNT}", [], 3), (f"{COUNT}; sleep 600", ["--detach"], 0)],
)
def test_a_start_that_the_client_never_hears_of_is_not_repeated(make_pod, script, flags, status):
    pod = make_pod(workers=1)
    worker = pod.workers[0]
    # The driver asks for sudo just before it says that the script has begun.
    sudo = f'#!/bin/bash\n[ $2 != true ] || {{ touch ~/asked; {AWAIT_GO}; exit; }}\nshift; exec "$@"\n'
    worker.write("slow/sudo", sudo, mode=0o755)
    worker.write(".bashrc", "PATH=~/slow:$PATH")
    run = pod.start(*pod.hosts, "--sudo", *flags, "--command", script)
    wait_until((worker.home / "asked").exists)
    run.send_signal(signal.SIGSTOP)
    worker.drop_connections()
    go(pod)
    wait_until(lambda: starts(pod) == [1])
    run.send_signal(signal.SIGCONT)
    assert (run.finish().returncode, starts(pod)) == (status, [1])


def test_a_go_that_never_arrives_is_made_up_for(make_pod):
    pod = make_pod(workers=1)
    worker = pod.workers[0]
    # The first driver stops itself once it is ready, and dies without having read its "go".
    hook = 'printf() { builtin printf "$@"; [[ $3 != ready || -e ~/ready ]] || { touch ~/ready; kill -STOP $$; }; }'
    worker.write(".bashrc", hook + "; export -f printf")
    run = pod.start(*pod.hosts, "--command", COUNT)
    wait_until(lambda: worker.sh("pkill -9 -r T bash").returncode == 0)
    assert (run.finish().returncode, starts(pod)) == (0, [1])


def test_a_sleeping_client_never_stalls_the_script(make_pod):
    pod = make_pod(workers=1)
    script = f"echo ready; {AWAIT_GO}; head -c 30M /dev/zero; touch ~/finished"
    run = start_until_ready(pod, *pod.hosts, "--output", "first", "--command", script)
    run.send_signal(signal.SIGSTOP)
    go(pod)
    wait_until((pod.workers[0].home / "finished").exists)
    run.send_signal(signal.SIGCONT)
    result = run.finish()
    assert (result.returncode, len(result.stdout)) == (0, len("ready\n") + 30 * 2**20)


def test_more_runs_at_once_than_sshd_allows_a_connection(pod):
    script = f"{COUNT}; {AWAIT_GO}; echo $N"
    runs = [pod.start(*pod.hosts, "--env", f"N={n}", "--command", script) for n in range(14)]
    wait_until(lambda: starts(pod) == [14, 14], timeout=60)
    go(pod)
    for n, run in enumerate(runs):
        result = run.finish()
        assert (result.returncode, lines(result)) == (0, [f"[0] {n}", f"[1] {n}"])


def test_parallel_limits_how_many_run(make_pod):
    pod = make_pod(workers=4)
    run = pod.start(*pod.hosts, "--parallel", "2", "--command", f"{COUNT}; {AWAIT_GO}")
    wait_until(lambda: starts(pod) == [1, 1, 0, 0])
    pod.workers[1].write("go", "")
    wait_until(lambda: starts(pod) == [1, 1, 1, 0])
    assert logins(pod.workers[3]) == 0
    go(pod)
    assert run.finish().returncode == 0


def test_the_soft_limit_on_open_files_is_raised_and_the_hard_one_named(make_pod):
    pod = make_pod(workers=12)
    command = f"tpu-config {' '.join(pod.hosts)} --command '{COUNT}'"
    assert pod.sh(f"ulimit -Sn 32; {command}").returncode == 0
    refused = pod.sh(f"ulimit -n 48; {command}")
    assert refused.returncode == 2 and "--parallel" in refused.stderr
    assert starts(pod) == [1] * 12


def test_sockets_need_a_short_private_folder(pod):
    long = pod.cwd / ("x" * 90)
    long.mkdir()
    assert pod.run(*pod.hosts, "--command", "true", env={"XDG_RUNTIME_DIR": long}).returncode == 0
    sockets = pod.sh("find /tmp/tpu-config-* -type s").stdout.split()
    assert len(sockets) == 2 and max(map(len, sockets)) <= 86
    (pod.runtime_dir / "tpu-config").mkdir()
    (pod.runtime_dir / "tpu-config").chmod(0o777)
    assert "not a private folder" in pod.run(*pod.hosts, "--command", "true").stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["KILL", "INT"])
@pytest.mark.parametrize("verb", [["attach"], ["logs"], ["logs", "--grep", "1"]], ids=" ".join)
def test_a_client_that_leaves_in_the_middle_of_a_log_leaves_nothing_on_the_worker(make_pod, verb, number):
    pod = make_pod(1, link=(2, 8))  # The log would take half a minute.
    (worker,) = pod.workers
    pod.run(*pod.hosts, "--name", "a", "--detach", "--command", "seq 4000000 >&2").check_returncode()
    wait_until(lambda: worker.processes() == [])
    before = pod.link_bytes()
    client = pod.start(*verb, "a", *pod.hosts)
    wait_until(lambda: pod.link_bytes() > before + 100_000)
    assert worker.processes()
    client.send_signal(number)
    client.finish()
    wait_until(lambda: worker.processes() == [], timeout=20)


@pytest.mark.gcloud
def test_what_a_killed_client_left_is_removed_by_one_that_never_connects(solo):
    left = solo.runtime_dir / "tpu-config/tmp-4000000"
    left.parent.mkdir(mode=0o700)
    left.mkdir()
    for folder in (left.parent, left):
        shutil.chown(folder, solo.runtime_dir.stat().st_uid)
    solo.set_state("PREEMPTED")
    assert (solo.run(*solo.tpu, "--command", "true").returncode, left.exists()) == (4, False)
