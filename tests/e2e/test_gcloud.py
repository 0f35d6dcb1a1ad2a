"""The hand-over, the warm path and --gcloud_only, through the real gcloud."""

import shutil

import pytest

from harness import wait_until
from harness.scripts import AWAIT_GO, COUNT, lines, start_until_ready, starts, statuses

pytestmark = pytest.mark.gcloud


def wrap_gcloud(pod, before="", path="$PATH"):
    """The real gcloud, with its argv noted in ./calls."""
    wrapper = pod.bin / "gcloud"
    wrapper.write_text(
        f'#!/bin/bash\nprintf "%q " "$@" >>calls; echo >>calls\n{before}\nPATH={path} exec {shutil.which("gcloud")} "$@"\n'
    )
    wrapper.chmod(0o755)


def calls(pod):
    return (pod.cwd / "calls").read_text().splitlines()


@pytest.mark.parametrize("runner", [[], ["--gcloud_only"]])
def test_a_script_runs_on_every_worker_through_the_command_that_debug_shows(make_pod, runner):
    pod = make_pod(workers=4)
    (pod.cwd / "setup.sh").write_text("#!/usr/bin/env python3\nimport sys\n\nopen('done', 'w').write(sys.argv[1])\n")
    args = [*pod.tpu, *runner, "--command_file", "setup.sh"]
    wrap_gcloud(pod, before='[ -z "$PASTED" ] || exit 0')
    result = pod.run(*args, "--", "a  'b'")
    assert result.returncode == 0 and result.stderr.endswith("Successfully setup pod.\n")
    assert [(worker.home / "done").read_text() for worker in pod.workers] == ["a  'b'"] * 4
    assert ("Attempting to connect" in result.stderr) == bool(runner)
    pod.sh(pod.run(*args, "--debug", "--", "a  'b'").stdout, env={"PASTED": "1"})
    spawned, pasted = calls(pod)
    assert spawned == pasted


def test_gcloud_only_passes_on_a_failure(pod):
    result = pod.run(*pod.tpu, "--gcloud_only", "--command", "exit 7")
    assert result.returncode == 7 and "Successfully" not in result.stderr


def test_a_repeat_run_needs_no_gcloud_even_after_its_connections_have_ended(pod):
    wrap_gcloud(pod)
    run = lambda *more: pod.run(*pod.tpu, "--command", COUNT, *more).returncode
    assert (run(), run(), run("--worker", "1"), len(calls(pod))) == (0, 0, 0, 1)
    pod.kill_masters()
    assert (run(), len(calls(pod))) == (0, 1)
    assert starts(pod) == [3, 4]


def test_a_recreated_pod_is_found_anew(pod):
    assert pod.run(*pod.tpu, "--command", COUNT).returncode == 0
    pod.recreate()
    assert pod.run(*pod.tpu, "--command", COUNT).returncode == 0
    assert starts(pod) == [1, 1]


def test_masters_that_only_look_alive_are_replaced_on_the_same_routes(pod):
    wrap_gcloud(pod)
    assert pod.run(*pod.tpu, "--command", "true").returncode == 0
    for worker in pod.workers:
        worker.freeze_connections()
    assert pod.run(*pod.tpu, "--command", COUNT).returncode == 0
    # The silence may also make it ask for the TPU's health.
    assert (starts(pod), sum("describe" not in call for call in calls(pod))) == ([1, 1], 1)


def test_a_failure_on_some_workers_is_a_failure(make_pod):
    pod = make_pod(workers=4)
    result = pod.run(*pod.tpu, "--worker", "2,3", "--command", f"{COUNT}; exit 255")
    assert result.returncode == 1 and "[2-3] exit 255" in result.stderr
    assert starts(pod) == [0, 0, 1, 1]
    assert "there is no worker 4" in pod.run(*pod.tpu, "--worker", "4", "--command", "true").stderr


def test_a_token_in_a_command_stays_out_of_gclouds_logs(pod):
    assert pod.run(*pod.tpu, "--command", "true hunter2").returncode == 0
    assert pod.sh('grep -rs hunter2 ~ "$CLOUDSDK_CONFIG" "$XDG_RUNTIME_DIR"').stdout == ""


def test_a_gcloud_that_bypasses_the_link_never_causes_a_second_or_an_unguarded_run(pod):
    wrap_gcloud(pod, path="/usr/bin:/bin")
    plain = pod.run(*pod.tpu, "--command", f"{COUNT}; echo out")
    assert (plain.returncode, plain.stdout, starts(pod)) == (0, "out\nout\n", [1, 1])
    assert pod.run(*pod.tpu, "--command", "exit 7").returncode == 3
    guarded = pod.run(*pod.tpu, "--env", "A=1", "--command", COUNT)
    assert (guarded.returncode, starts(pod)) == (3, [1, 1])


def test_other_uses_of_ssh_reach_the_real_one(pod):
    wrap_gcloud(pod, before="ssh -Q key >key-types")
    assert pod.run(*pod.tpu, "--command", "true").returncode == 0
    assert "ssh-ed25519" in (pod.cwd / "key-types").read_text()


@pytest.mark.parametrize("state, message", [("PREEMPTED", "preempted"), ("STOPPED", "stopped"), (None, "was not found")])
def test_a_tpu_that_is_gone(pod, state, message):
    pod.set_state(state)
    result = pod.run(*pod.tpu, "--command", "true")
    assert result.returncode == 4 and "ERROR" in result.stderr and message in result.stderr.splitlines()[-1]


def test_an_expired_login(pod):
    pod.expire_login()
    result = pod.run(*pod.tpu, "--command", "true")
    assert result.returncode == 3 and "gcloud auth login" in result.stderr.splitlines()[-1]


def test_warnings_always_show_and_chatter_with_verbose(pod):
    pod.set_state("REPAIRING")
    quiet = pod.run(*pod.tpu, "--persist", "0", "--command", "true").stderr
    assert "WARNING" in quiet and "Attempting" not in quiet
    assert "Attempting" in pod.run(*pod.tpu, "--verbose", "--command", "true").stderr


def test_preemption_in_mid_run_wins_over_a_failure(pod):
    script = f"echo ready; [ $TPU_CONFIG_RANK = 1 ]; {AWAIT_GO}"
    run = start_until_ready(pod, *pod.tpu, "--connect_timeout", "1", "--command", script)
    pod.set_state("PREEMPTED")
    pod.workers[1].power_off()
    result = run.finish()
    assert result.returncode == 4 and "[1] lost" in result.stderr and "PREEMPTED" in result.stderr


def test_ctrl_c_while_gcloud_is_asked_about_a_loss_keeps_the_summary(pod):
    script = f"echo ready; [ $TPU_CONFIG_RANK = 1 ]; {AWAIT_GO}"
    run = start_until_ready(pod, *pod.tpu, "--connect_timeout", "1", "--command", script)
    pod.install("gcloud", "echo >>asked; exec sleep 600")
    pod.workers[1].power_off()
    # The first question comes while the worker is still being tried.
    wait_until(lambda: (pod.cwd / "asked").exists() and (pod.cwd / "asked").read_text() == "\n\n")
    run.terminate()
    result = run.finish()
    assert result.returncode == 130 and "[0] exit 1" in result.stderr and "[1] lost" in result.stderr


def test_a_stranger_at_the_old_address_is_sent_nothing(make_pod):
    pod = make_pod(workers=1)
    run = start_until_ready(pod, *pod.tpu, "--command", f"echo ready; {AWAIT_GO}")
    pod.workers[0].change_host_key()
    pod.workers[0].drop_connections()
    result = run.finish()
    assert result.returncode == 3 and "host key has changed" in result.stderr
    assert pod.workers[0].sshd_log().count("Accepted publickey") == 1


def test_the_default_zone_internal_addresses_and_a_new_key(pod):
    show = "echo $SSH_CONNECTION | cut -d' ' -f3"
    result = pod.run("--tpu_name", "tester@test-tpu", "--internal_ip", "--ssh_key_file", "new key", "--command", show,
                     env={"CLOUDSDK_COMPUTE_ZONE": "us-central1-a"})
    assert lines(result) == [f"[{w.index}] {w.internal_address}" for w in pod.workers], result.stderr
    assert (pod.cwd / "new key.pub").exists()


@pytest.mark.gcloud_alpha
def test_iap_routes_keep_their_proxy_command(make_pod):
    # There is no IAP to reach, so ssh is stopped short of starting the tunnel.
    pod = make_pod(workers=1)
    pod.install("ssh", 'echo "$@" >>ssh-calls; echo no tunnel >&2; exit 255')
    result = pod.run(*pod.tpu, "--tunnel_through_iap", "--connect_timeout", "0", "--command", "true")
    assert result.returncode == 3 and "no tunnel" in result.stderr
    assert "start-iap-tunnel 'test-tpu-w-0'" in (pod.cwd / "ssh-calls").read_text()


def test_ctrl_c_while_gcloud_works_leaves_nothing(pod):
    wrap_gcloud(pod, before="sleep 600")
    run = pod.start(*pod.tpu, "--command", COUNT)
    wait_until((pod.cwd / "calls").exists)
    run.terminate()
    assert run.finish().returncode == 130
    wait_until(lambda: pod.client_processes() == [])
    assert list((pod.runtime_dir / "tpu-config").iterdir()) == []


@pytest.mark.parametrize("by_count", [False, True])
def test_multislice(make_pod, by_count):
    pod = make_pod(workers=2, slices=2)
    pod.set_queued_by_count(by_count)
    show = "echo $TPU_CONFIG_SLICE $TPU_CONFIG_WORKER $TPU_CONFIG_RANK $TPU_CONFIG_SIZE $(hostname)"
    result = pod.run(*pod.queued, "--node", "1", "--log_dir", "logs", "--command", show)
    assert lines(result) == ["[1:0] 1 0 2 4 test-tpu-1-w-0", "[1:1] 1 1 3 4 test-tpu-1-w-1"]
    assert sorted(path.name for path in (pod.cwd / "logs").iterdir()) == ["1-0.err", "1-0.out", "1-1.err", "1-1.out"]


def test_a_slice_that_cannot_be_reached_is_a_failure(make_pod):
    pod = make_pod(workers=2, slices=2)
    pod.set_state("PREEMPTED", slice=0)
    result = pod.run(*pod.queued, "--output", "json", "--command", COUNT)
    assert (result.returncode, statuses(result)) == (4, ["unreachable", "unreachable", "ok", "ok"])
    assert starts(pod) == [0, 0, 1, 1]
