"""Every flag and input takes effect or is named, and our own words do not mislead."""

import json

import pytest

from harness import wait_until
from harness.scripts import AWAIT_GO


@pytest.fixture
def pod(solo):
    return solo


def test_a_flag_with_no_effect_and_a_value_that_is_not_expanded_are_named(cli):
    (cli.cwd / "vars").write_text("\nCACHE=~/cache\n")
    result = cli("--tpu_name", "t", "--upload_delete", "--env_file", "vars", "--debug", "--", "ls")
    assert result.returncode == 0
    assert "warning: --upload_delete has no effect" in result.stderr and "warning: vars:2: CACHE" in result.stderr


def test_workers_take_turns_under_detach_too(make_pod):
    pod = make_pod(2)
    first, second = pod.workers
    launch = pod.start(*pod.hosts, "--detach", "--parallel", "1", "--command", f"echo line; touch ~/began; {AWAIT_GO}")
    wait_until((first.home / "began").exists)
    assert launch.poll() is None and not (second.home / "began").exists()
    first.write("go", "")
    result = launch.finish()
    (run_id,) = result.stdout.split()
    assert result.returncode == 0
    second.write("go", "")
    assert sorted(pod.run("attach", run_id, *pod.hosts).stdout.splitlines()) == ["[0] line", "[1] line"]


def test_a_folder_that_cannot_be_written_is_refused_before_the_job(pod):
    # Root may write anywhere by the permissions, and still not here.
    for flags in (["--fetch", "loss:/proc/self"], ["--log_dir", "/proc/self/logs"]):
        result = pod.run(*pod.hosts, *flags, "--command", "touch ~/ran")
        assert result.returncode == 2 and "the folder" in result.stderr
    assert not (pod.workers[0].home / "ran").exists()


def test_attach_with_a_timeout_leaves_the_run(pod):
    pod.run(*pod.hosts, "--detach", "--command", AWAIT_GO)
    assert pod.run("attach", *pod.hosts, "--timeout", "0.3s").returncode == 124
    assert "running [0]" in pod.run("runs", *pod.hosts).stdout


def test_doctor_and_fetch_speak_json(pod):
    checks = [json.loads(line) for line in pod.run("doctor", *pod.hosts, "--output", "json").stdout.splitlines()]
    assert {"event": "check", "subject": "connection", "status": "ok", "text": "[0]"} in checks
    pod.workers[0].write("loss", "0.25")
    fetched = json.loads(pod.run("fetch", "loss", "out", *pod.hosts, "--output", "json").stdout)
    assert fetched == {"event": "fetch", "slice": 0, "worker": 0, "status": "ok", "files": 1, "bytes": 4}


def test_stdin_that_is_not_sent_is_named(pod):
    assert "stdin was not sent" in pod.run(*pod.hosts, "--command", "bash -s", input="touch ran\n").stderr
    assert "stdin" not in pod.run(*pod.hosts, "--command", "true").stderr


def test_a_closed_stdout_does_not_hide_a_failure(make_pod):
    pod = make_pod(2)
    script = "((TPU_CONFIG_RANK == 0)) || exit 7; sleep 2; yes"
    result = pod.sh(f"tpu-config {' '.join(pod.hosts)} --command '{script}' | head -n 1; exit $PIPESTATUS")
    assert result.returncode == 1 and "[1] exit 7" in result.stderr


def test_only_a_setup_is_called_one(pod):
    (pod.cwd / "steps.sh").write_text("true\n")
    last_line = lambda *flags: pod.run(*pod.hosts, *flags).stderr.splitlines()[-1]
    assert last_line("--command_file", "steps.sh") == "Successfully setup pod."
    assert last_line("--command_file", "steps.sh", "--name", "train").startswith("succeeded on 1 worker")
    assert last_line("--command", "ls").startswith("succeeded on 1 worker")


def test_a_retry_is_offered_only_where_some_workers_succeeded(pod):
    assert "--worker" not in pod.run(*pod.hosts, "--command", "false").stderr


def test_no_step_is_called_skipped_after_one_emptied_var_tmp(pod):
    result = pod.run(*pod.hosts, "--command", "rm -rf /var/tmp/*; true", "echo second")
    assert result.stdout == "[0] second\n" and "skipped" not in result.stderr


def test_an_upload_is_reported_before_the_job_ends(pod):
    (pod.cwd / "code").touch()
    pod.start(*pod.hosts, "--upload", "code", "--command", AWAIT_GO).stderr.read_until("uploaded 1 changed file")


def test_a_launch_that_logs_nothing_keeps_the_earlier_logs(pod):
    pod.run(*pod.hosts, "--log_dir", "logs", "--command", "echo precious")
    (pod.cwd / "tpu-config.toml").write_text("log_dir = 'logs'\n")
    assert pod.run(*pod.hosts, "--detach", "--command", "true").returncode == 0
    assert (pod.cwd / "logs/0.out").read_text() == "precious\n"
    pod.run(*pod.hosts, "--log_dir", "logs", "--command", "true")
    assert (pod.cwd / "logs/0.out").read_text() == ""


def test_a_log_goes_on_after_a_full_disk_and_shows_the_gap(pod):
    (worker,) = pod.workers
    script = f"echo before; {AWAIT_GO}; seq 9999; touch ~/full; until [ -e ~/end ]; do echo later; sleep 0.1; done"
    pod.run(*pod.hosts, "--detach", "--command", script)
    worker.fill_disk()
    worker.write("go", "")
    wait_until((worker.home / "full").exists)
    attached = pod.spawn(["sh", "-c", f"tpu-config attach {' '.join(pod.hosts)} 2>&1"])
    attached.stdout.read_until("its log is incomplete")
    worker.free_disk()
    attached.stdout.read_until("output may be missing here")
    attached.stdout.read_until("later")
    worker.write("end", "")
    assert "some output is missing" in attached.finish().stdout


def test_tail_of_a_progress_bar_is_bounded(pod):
    pod.run(*pod.hosts, "--output", "none", "--command", r"yes 45% | tr '\n' '\r' | head -c 20M; printf done")
    pod.run("attach", *pod.hosts, "--tail", "1", "--log_dir", "logs", "--output", "none")
    replayed = (pod.cwd / "logs/0.out").read_bytes()
    assert replayed.endswith(b"\rdone") and len(replayed) < 2 << 20
