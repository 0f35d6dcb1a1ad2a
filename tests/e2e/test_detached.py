"""Runs that outlive their client: --detach, --name, --replace, runs, attach and stop."""

import json
import signal

import pytest

from harness import wait_until

AWAIT_GO = "until [ -e ~/go ]; do sleep 0.05; done"
JOB = f"echo $TPU_CONFIG_RUN >>~/starts; echo up; {AWAIT_GO}; echo finished"


def detach(pod, command, *flags):
    result = pod.run(*pod.hosts, "--detach", "--command", command, *flags)
    assert result.returncode == 0, result.stderr
    return result.stdout.removesuffix("\n")


def states(pod, run):
    events = map(json.loads, pod.run("runs", *pod.hosts, "--output", "json").stdout.splitlines())
    return [event["status"] for event in events if event["id"] == run]


def starts(worker):
    path = worker.home / "starts"
    return path.read_text().split() if path.exists() else []


def release(pod):
    for worker in pod.workers:
        worker.write("go", "")


def await_idle(pod):
    wait_until(lambda: not any(worker.processes() for worker in pod.workers))


def test_a_detached_run_outlives_its_client_and_connections(pod):
    run = detach(pod, JOB)
    assert states(pod, run) == ["running", "running"]
    assert pod.run("disconnect").returncode == 0
    wait_until(lambda: not pod.client_processes())
    release(pod)
    await_idle(pod)
    assert [starts(worker) for worker in pod.workers] == [[run], [run]]
    result = pod.run("attach", *pod.hosts, run)
    assert result.returncode == 0
    assert sorted(result.stdout.splitlines()) == ["[0] finished", "[0] up", "[1] finished", "[1] up"]


def test_a_launch_that_missed_a_worker_fails_but_gives_the_id(pod):
    pod.workers[1].power_off()
    result = pod.run(*pod.hosts, "--detach", "--connect_timeout", "1s", "--command", JOB)
    assert result.returncode == 3
    assert result.stdout.split() == wait_until(lambda: starts(pod.workers[0]))


def test_runs_shows_each_workers_state(make_pod):
    pod = make_pod(3)
    assert "no run" in pod.run("runs", *pod.hosts).stderr
    run = detach(pod, f"case $TPU_CONFIG_RANK in 0) {AWAIT_GO};; 1) exit 7;; esac", "--name", "train")
    wait_until(lambda: states(pod, run) == ["running", "failed", "ok"])
    result = pod.run("runs", *pod.hosts)
    assert result.returncode == 0
    _, row = result.stdout.splitlines()
    assert row.split()[:2] == [run, "train"] and "running [0], exit 7 [1], ok [2]" in row


def test_runs_lists_what_it_can_and_names_a_worker_that_is_down(pod):
    run = detach(pod, JOB)
    pod.workers[1].power_off()
    result = pod.run("runs", *pod.hosts, "--connect_timeout", "1s")
    assert result.returncode == 3
    assert run in result.stdout and "[1] unreachable" in result.stderr


def test_attach_replays_follows_and_exits_as_the_run_does(solo):
    detach(solo, f"echo before; echo warning >&2; {AWAIT_GO}; echo after; exit 7")
    attached = solo.start("attach", *solo.hosts, "--output", "first")
    attached.stdout.read_until("before\n")
    release(solo)
    result = attached.finish()
    assert (result.returncode, result.stdout) == (1, "before\nafter\n")
    assert "warning" in result.stderr and "exit 7" in result.stderr


def test_attach_survives_a_dropped_connection_without_repeating_output(solo):
    detach(solo, f"seq 5; {AWAIT_GO}; echo 6")
    wait_until(lambda: "sleep 0.05" in solo.workers[0].processes())
    attached = solo.start("attach", *solo.hosts, "--output", "first", "--tail", "2")
    attached.stdout.read_until("5\n")
    assert solo.workers[0].drop_connections()
    release(solo)
    result = attached.finish()
    assert (result.returncode, result.stdout) == (0, "4\n5\n6\n")


def test_attach_takes_output_and_log_dir(pod):
    detach(pod, r"echo same; printf '\377\0%s' $TPU_CONFIG_RANK >&2")
    result = pod.run("attach", *pod.hosts, "--output", "fold", "--log_dir", "logs")
    assert result.returncode == 0 and result.stdout.count("same") == 1
    assert {path.name: path.read_bytes() for path in (pod.cwd / "logs").iterdir()} == {
        "0.out": b"same\n", "1.out": b"same\n", "0.err": b"\xff\x000", "1.err": b"\xff\x001",
    }


@pytest.mark.parametrize("leave, status", [
    (lambda client: client.write("\x03"), 130), (lambda client: client.hang_up(), -signal.SIGHUP),
    (lambda client: client.terminate(), 130), (lambda client: client.kill(), -signal.SIGKILL),
], ids=["ctrl-c", "hang-up", "term", "kill"])
def test_leaving_attach_leaves_the_run(solo, leave, status):
    run = detach(solo, JOB)
    attached = solo.start("attach", *solo.hosts, "--fail_fast", terminal=True)
    attached.stdout.read_until("up\r\n")
    leave(attached)
    assert attached.wait() == status
    wait_until(lambda: not any(line.startswith("tail") for line in solo.workers[0].processes()))
    assert states(solo, run) == ["running"]


def test_another_computer_can_attach_and_stop(solo):
    run = detach(solo, JOB, "--name", "train")
    solo.kill_masters()
    elsewhere = {"HOME": solo.cwd / "home", "XDG_RUNTIME_DIR": solo.cwd / "run"}
    for folder in elsewhere.values():
        folder.mkdir(mode=0o700)
    other_address = ["--hosts", solo.workers[0].internal_address]
    attached = solo.start("attach", "train", *other_address, env=elsewhere)
    attached.stdout.read_until("up\n")
    assert solo.run("stop", "train", *other_address, env=elsewhere).returncode == 0
    assert attached.finish().returncode == 130
    assert states(solo, run) == ["stopped"]


def test_a_run_is_found_when_its_host_is_named_alone(pod):
    run = detach(pod, JOB, "--name", "train")
    second = ["--hosts", pod.workers[1].address]
    assert run in pod.run("runs", *second).stdout
    assert pod.run(*second, "--name", "train", "--command", "true").returncode == 2
    assert pod.run("stop", "train", *second).returncode == 0
    assert states(pod, run) == ["running", "stopped"]


def test_a_foreground_run_whose_client_was_killed_can_be_attached(solo):
    client = solo.start(*solo.hosts, "--command", JOB)
    client.stdout.read_until("up\n")
    client.kill()
    client.wait()
    attached = solo.start("attach", *solo.hosts, "--output", "first")
    attached.stdout.read_until("up\n")
    release(solo)
    result = attached.finish()
    assert (result.returncode, result.stdout) == (0, "up\nfinished\n")
    assert len(starts(solo.workers[0])) == 1


def test_stop_ends_a_foreground_run_and_its_client_says_so(solo):
    client = solo.start(*solo.hosts, "--command", JOB)
    client.stdout.read_until("up\n")
    assert solo.run("stop", *solo.hosts).returncode == 0
    result = client.finish()
    assert result.returncode == 130 and "stopped" in result.stderr


@pytest.mark.parametrize("flags", [[], pytest.param(["--sudo"], marks=pytest.mark.root)], ids=str)
def test_stop_ends_every_child_and_spares_other_runs(solo, flags):
    worker = solo.workers[0]
    other = detach(solo, "sleep 600")
    run = detach(solo, "setsid sleep 601 & (trap '' TERM; sleep 602) & timeout 1h sleep 603", *flags)
    wait_until(lambda: {f"sleep {seconds}" for seconds in range(600, 604)} <= set(worker.processes()))
    assert solo.run("stop", run, *solo.hosts, "--grace", "1s").returncode == 0
    assert [line for line in worker.processes() if "sleep 60" in line] == ["sleep 600"]
    assert (states(solo, run), states(solo, other)) == (["stopped"], ["running"])


def test_stop_does_not_claim_a_worker_that_it_could_not_reach(pod):
    run = detach(pod, JOB)
    pod.workers[1].refuse_logins()
    pod.workers[1].drop_connections()
    result = pod.run("stop", *pod.hosts, "--connect_timeout", "1s")
    assert result.returncode == 3 and "[1] unreachable" in result.stderr
    pod.workers[1].refuse_logins(False)
    assert states(pod, run) == ["stopped", "running"]


def test_with_no_id_the_only_live_run_is_taken_and_else_attach_takes_the_latest(solo):
    for verb in ("attach", "stop"):
        assert solo.run(verb, *solo.hosts).returncode == 2
    run = detach(solo, JOB)
    assert solo.run(*solo.hosts, "--command", "echo quick").returncode == 0
    attached = solo.start("attach", *solo.hosts)
    attached.stdout.read_until("up\n")
    assert solo.run("stop", *solo.hosts).returncode == 0
    assert run in attached.finish().stderr
    assert "quick" in solo.run("attach", *solo.hosts).stdout
    assert solo.run("stop", *solo.hosts).returncode == 2


def test_stop_does_not_guess(solo):
    runs = [detach(solo, JOB, "--name", name) for name in ("train", "eval")]
    unsaid, misspelt = solo.run("stop", *solo.hosts), solo.run("stop", "trian", *solo.hosts)
    assert unsaid.returncode == 2 and "train, eval" in unsaid.stderr
    assert misspelt.returncode == 2 and "trian" in misspelt.stderr
    assert [states(solo, run) for run in runs] == [["running"], ["running"]]


def test_stop_with_an_empty_id_stops_nothing(solo):
    """As from `tpu-config stop "$id"` after a launch that failed."""
    run = detach(solo, JOB)
    assert solo.run("stop", "", *solo.hosts).returncode == 2
    assert states(solo, run) == ["running"]


def test_a_live_namesake_refuses_a_launch_before_any_upload(pod):
    first = detach(pod, JOB, "--name", "train", "--worker", "1")
    (pod.cwd / "code").touch()
    result = pod.run(*pod.hosts, "--name", "train", "--detach", "--upload", "code", "--command", JOB)
    assert (result.returncode, result.stdout) == (2, "")
    assert first in result.stderr and "--replace" in result.stderr
    assert list(pod.workers[0].home.iterdir()) == []

    release(pod)
    await_idle(pod)
    detach(pod, "echo second", "--name", "train")
    assert pod.run("attach", "train", *pod.hosts, "--output", "first").stdout == "second\n"


def test_replace_waits_for_the_checkpoint_before_it_starts(solo):
    worker = solo.workers[0]
    first = detach(solo, f"trap 'touch ~/saving; {AWAIT_GO}; echo saved >~/checkpoint; exit' TERM; sleep 600 & wait",
                   "--name", "train")
    wait_until(lambda: "sleep 600" in worker.processes())
    second = solo.start(*solo.hosts, "--name", "train", "--replace", "--output=first", "--command", "cat ~/checkpoint")
    wait_until(lambda: (worker.home / "saving").exists())
    assert states(solo, first) == ["running"]
    release(solo)
    result = second.finish()
    assert (result.returncode, result.stdout) == (0, "saved\n")
    assert states(solo, first) == ["stopped"]


def test_replace_on_some_workers_leaves_the_others(pod):
    first = detach(pod, JOB, "--name", "train", "--replace")
    detach(pod, JOB, "--name", "train", "--replace", "--worker", "1")
    assert states(pod, first) == ["running", "stopped"]
    assert pod.run("stop", "train", *pod.hosts).returncode == 0
    assert "running" not in pod.run("runs", *pod.hosts).stdout


@pytest.mark.parametrize("flags", [[], ["--name=train", "--upload=absent"], ["--name=train", "--env=UNSET"]], ids=str)
def test_a_mistaken_replace_stops_nothing(solo, flags):
    run = detach(solo, JOB, "--name", "train")
    assert solo.run(*solo.hosts, "--replace", "--command", "true", *flags).returncode == 2
    assert states(solo, run) == ["running"]


def test_detached_fail_fast_gates_the_start(pod):
    pod.workers[1].power_off()
    result = pod.run(*pod.hosts, "--detach", "--fail_fast", "--connect_timeout", "1s", "--command", JOB)
    assert (result.returncode, result.stdout) == (3, "")
    await_idle(pod)
    assert starts(pod.workers[0]) == []


def test_attach_with_fail_fast_does_the_rest(pod):
    launch = pod.run(*pod.hosts, "--detach", "--fail_fast", "--command", f"((TPU_CONFIG_RANK == 0)) || exit 7; {JOB}")
    assert "only the start" in launch.stderr
    run = launch.stdout.strip()
    wait_until(lambda: states(pod, run) == ["running", "failed"])
    assert pod.run("attach", *pod.hosts, "--fail_fast").returncode == 1
    assert states(pod, run) == ["stopped", "failed"]


def test_a_run_cut_by_a_reboot_is_lost_and_frees_its_name(solo):
    run = detach(solo, JOB, "--name", "train")
    solo.workers[0].sh("until grep -qs up /var/tmp/tpu-config-*/*/*/out; do sleep 0.02; done")
    solo.workers[0].reboot()
    assert states(solo, run) == ["lost"]
    result = solo.run("attach", *solo.hosts, "--output", "first")
    assert (result.returncode, result.stdout) == (3, "up\n")
    assert states(solo, detach(solo, JOB, "--name", "train")) == ["running"]
