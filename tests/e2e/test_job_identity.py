"""A job has one identity and one set of code, and nothing but its user ends it.

The ways to break that: another job under its name (other steps, arguments, variables or setup; here or on another
computer; while it runs, between attempts or when it has finished unseen); the same job twice (named or not); edited or
touched uploads; a keeper that is killed, sent TERM or HUP, or loses its reader; a --replace that fails; gcloud pointed
elsewhere; and a keeper of an earlier release. The simulated nights have those that need no real process.
"""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import wait_until
from harness.kept import JOB, KEPT, MADE, OURS, elsewhere, job_folders, job_status, keeper_pids, kill, start
from harness.scripts import COUNT, go, starts

DATA = Path(__file__).parent / "data"


@pytest.fixture
def pod(solo):
    return solo


def finish_unseen(pod, run):
    kill(run)
    go(pod)
    wait_until(lambda: not pod.workers[0].processes())


@pytest.mark.parametrize("has_finished", [False, True], ids=["live", "finished"])
def test_another_job_of_its_name_is_refused_with_what_differs(pod, has_finished):
    (pod.cwd / "tpu-config.toml").write_text("[profile.s]\ncommands = ['true']\n")
    script = f'{COUNT}; {JOB}; echo "$@" and a long way past where a title is cut off'
    same = [*KEPT, *pod.hosts, "--retries", "1", "--env", "LR=1", "--command", script]
    first = pod.start(*same, "--", "a")
    first.stdout.read_until("attempt 1")
    finish_unseen(pod, first) if has_finished else kill(first)
    others = {"steps": [*same[:-1], script + "!", "--", "a"], "arguments": [*same, "--", "b"],
              "variables": [*same, "--env", "LR=2", "--", "a"], "setup": [*same, "--setup", "s", "--", "a"]}
    for part, command in others.items():
        for env in ({}, elsewhere(pod)):
            refused = pod.run(*command, env=env)
            assert refused.returncode == 2 and f"differs from it in its {part};" in refused.stderr, refused.stderr
    go(pod)
    adopted = pod.run(*same, "--", "a", env=elsewhere(pod))
    assert (adopted.returncode, starts(pod)) == (0, [1]) and "adopting" in adopted.stderr
    assert len(list(pod.cwd.glob("other computer/tpu-config/jobs/*/*/format"))) == 1


def test_the_same_command_keeps_the_frozen_uploads_and_takes_new_limits(pod):
    (pod.cwd / "code").write_text("as launched\n")
    script = f"cat code; {JOB}; cp code result; ((TPU_CONFIG_ATTEMPT > 2))"
    kill(start(pod, *pod.hosts, "--retries", "1", "--upload", "code", command=script))
    (pod.cwd / "code").write_text("edited since\n")
    go(pod)
    result = pod.run(*KEPT, *pod.hosts, "--retries", "2", "--fetch", "result:out", "--upload", "code", "--command", script)
    assert result.returncode == 0 and "frozen copy" in result.stderr, result.stderr
    assert (pod.cwd / "out/0/result").read_text() == "as launched\n"
    assert not list(job_folders(pod)[0].glob("uploads"))


def test_a_job_with_no_name_is_not_started_twice(pod):
    command = [*pod.hosts, "--deadline", "1h", "--command", f"{COUNT}; {JOB}"]
    first = pod.start(*command)
    first.stdout.read_until("attempt 1")
    assert pod.run(*command).returncode == 2
    kill(first)
    refused = pod.run(*command, env=elsewhere(pod))
    assert refused.returncode == 2 and "add: --name job-" in refused.stderr
    go(pod)
    assert (pod.run(*command).returncode, starts(pod)) == (0, [1])


def test_a_run_with_no_keeper_cannot_take_its_name_between_attempts_except_by_replace(pod):
    run = start(pod, *pod.hosts, "--retries", "100", command=f"{COUNT}; {JOB}; false")
    run.send_signal(signal.SIGSTOP)
    go(pod)
    wait_until(lambda: "exit 1" in pod.run("runs", *pod.hosts).stdout)
    plain = [*pod.hosts, "--name", "train", "--command", "true"]
    assert (pod.run(*plain).returncode, pod.run(*plain, "--replace").returncode) == (2, 0)
    assert run.finish().returncode == 130
    assert "was replaced" not in pod.run("status", "train", *pod.hosts).stdout  # The later run is what is meant.


def test_a_replace_that_launches_nothing_leaves_the_old_job_its_keeper(pod):
    (pod.cwd / "tpu-config.toml").write_text("[profile.broken]\ncommands = ['false']\n")
    old = start(pod, *pod.hosts, "--restarts", "5")
    assert pod.run(*KEPT, *pod.hosts, "--restarts", "5", "--replace", "--setup", "broken", "--command", "true").returncode == 1
    pod.workers[0].reboot()
    old.stdout.read_until("attempt 2")
    assert job_status(pod, *pod.hosts)["outcome"] is None


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=["TERM", "HUP"])
@pytest.mark.parametrize("flags", [[], ["--detach"]], ids=str)
def test_a_shutdown_ends_the_keeper_and_not_the_job(pod, flags, number):
    run = pod.start(*KEPT, *pod.hosts, "--restarts", "5", *flags, "--command", f"{JOB}; touch ~/done")
    run.stderr.read_until("started")
    if flags:
        run.wait()
    (keeper,) = keeper_pids(pod)
    os.kill(keeper, number)
    wait_until(lambda: not keeper_pids(pod))
    go(pod)
    wait_until((pod.workers[0].home / "done").exists)


def test_a_job_outlives_the_reader_of_its_output(pod):
    command = f"tpu-config {' '.join(KEPT + pod.hosts)} --fetch loss:out --command 'seq 100000; sleep 1; seq 9; echo 1 >~/loss'"
    assert pod.sh(f"{command} | head -1").stdout == "[0] 1\n"
    assert (pod.cwd / "out/0/loss").exists()


def test_ctrl_c_under_detach_only_stops_the_waiting(pod):
    (pod.cwd / "tpu-config.toml").write_text("[profile.s]\ncommands = ['echo slow; until [ -e ~/go ]; do sleep 0.05; done']\n")
    run = pod.start(*KEPT, *pod.hosts, "--retries", "1", "--setup", "s", "--detach", "--command", COUNT)
    run.stdout.read_until("slow")
    run.send_signal(signal.SIGINT)
    result = run.finish()
    assert result.returncode == 130 and "the job goes on" in result.stderr
    go(pod)
    wait_until(lambda: starts(pod) == [1])


def test_keep_needs_only_the_folder_and_the_values_on_stdin(pod):
    (pod.cwd / "project").mkdir()
    (pod.cwd / "project/code").write_text("as launched\n")
    shutil.copy(pod.folder / "hosts", pod.cwd / "project/hosts")
    script = f"cat code; echo $TOKEN; {JOB}; ((TPU_CONFIG_ATTEMPT > 1))"
    first = start(pod, "--hosts", "@project/hosts", "--retries", "1", "--upload", "project/code", "--env", "TOKEN",
                  command=script, env={"TOKEN": "s3 cret"})
    kill(first)
    shutil.rmtree(pod.cwd / "project")
    (pod.cwd / "tpu-config.toml").write_text("not TOML")
    (folder,) = job_folders(pod)
    assert not any(b"s3 cret" in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    moved = folder.rename(pod.cwd / "moved")
    for given, said in (("", "needs a value for TOKEN"), ("TOKEN=other\n", "not the values")):
        refused = pod.run("keep", moved, input=given)
        assert refused.returncode == 2 and said in refused.stderr
    go(pod)
    result = pod.sh(f"mkdir other && cd other && tpu-config keep {moved} --log_dir logs", input="\ufeffTOKEN='s3 cret'\r\n")
    assert (pod.cwd / "other/logs/0.out").read_text().endswith("attempt 2\n")
    assert result.returncode == 0 and result.stdout.endswith("[0] as launched\n[0] s3 cret\n[0] attempt 2\n"), result.stderr
    again = pod.run("keep", moved)
    assert (again.returncode, again.stdout) == (0, "") and "succeeded" in again.stderr


@pytest.mark.gcloud
def test_the_keeper_and_stop_stay_with_the_project_when_gcloud_is_pointed_elsewhere(make_pod):
    pod = make_pod(1, absent=True)
    pod.add_tpu(labels=OURS, spot=True)
    run = start(pod, *pod.tpu, *MADE, "--restarts", "5")
    pod.sh("sed -i 's/^project = .*/project = another/' $CLOUDSDK_CONFIG/configurations/config_default").check_returncode()
    pod.preempt()
    run.stdout.read_until("attempt 2", timeout=120)
    assert (pod.run("stop", "train", *pod.tpu).returncode, run.finish().returncode) == (0, 130)
    assert not [call for call in pod.api_calls() if "another" in call]


def install_frozen_job(pod, name):
    """Puts a sample's history on the client, and its records on the worker."""
    worker, state = pod.workers[0], pod.client_home / ".local/state/tpu-config"
    shutil.copytree(DATA / name / "history", state)
    base = worker.var_tmp / f"tpu-config-{worker.sh('id -u').stdout.strip()}"
    shutil.copytree(DATA / name / "records", base)
    owner = worker.home.stat()
    for path in (base, *base.rglob("*")):
        os.chown(path, owner.st_uid, owner.st_gid)
    base.chmod(0o700)
    return [*pod.hosts, *json.loads((DATA / name / "command.json").read_text())]


@pytest.mark.parametrize("sample", ["keeper-0.2", "job-1"])
def test_a_job_that_a_released_keeper_left_goes_on_and_is_not_run_again(pod, sample):
    command = install_frozen_job(pod, sample)
    refused = pod.run(*command[:-1], command[-1] + "; true")
    assert refused.returncode == 2 and "differs" in refused.stderr
    result = pod.run(*command)
    assert (result.returncode, result.stdout, starts(pod)) == (0, "[0] attempt 2\n", [0]), result.stderr
    assert job_status(pod, *pod.hosts)["attempt"] == 2
