"""`submit`, with the real gcloud against the pod's Cloud Build and Vertex AI, and real builds by buildah."""

import json
import os
import re
import shlex
import shutil
import signal
import sysconfig
import tomllib

import pytest

from harness import CHECKOUT, wait_until
from harness.vertex import Vertex
from recipes.recipe_kit.wheels import Wheel, source_tree

IMAGE = "gcr.io/test-project/t5x"
WHERE = ["--region", "us-central1", "--image", IMAGE, "--tpu_type", "v2-8"]
SUBMIT = ["submit", *WHERE, "--command", "true"]
JOB = "projects/test-project/locations/us-central1/customJobs/1001"
WORDS = ["--gin_file=a b.gin", "--gin.LENGTHS={'inputs': 512, 'targets': 2}", '--gin.TASK="$c4*"', "é\nyes"]
EXAMPLE = CHECKOUT / "config/examples/t5x-vertex.toml"


@pytest.fixture
def pod(solo):
    return solo


@pytest.fixture
def vertex(pod):
    return Vertex(pod)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.fsencode(content))


def shown(result):
    """What --debug printed, by the name of each part."""
    assert result.returncode == 0, result.stderr
    parts = re.split(r"^# ---- (\S+)", result.stdout, flags=re.M)[1:]
    return {name: text.strip() for name, text in zip(parts[::2], parts[1::2])}


def pool_in(result):
    return json.loads(shown(result)["job.json"])["workerPoolSpecs"][0]


def test_debug_shows_the_dockerfile_the_spec_and_both_commands_and_starts_nothing(cli):
    write(cli.cwd, {"code/a": "", "tpu-config.toml": "[profile.deps]\nupload = ['code']\ncommands = ['make']\n"})
    flags = ["--setup", "deps", "--env", "A=$(B)", "--project", "p", "--spot", "--timeout", "2h", "--debug"]
    parts = shown(cli("submit", *WHERE, *flags, "--command", 'train "$@"', "--", *WORDS))

    instructions = parts["image/Dockerfile"].splitlines()
    assert instructions[0] == "FROM python:3.12"
    assert [line.split()[0] for line in instructions[-6:]] == ["ADD", "COPY", "RUN", "COPY", "ENTRYPOINT", "CMD"]
    assert "make" in parts["image/setup.sh"] and 'train "$@"' in parts["image/run.sh"]
    assert parts["image/upload-1.tar"] == f"puts {cli.cwd}/code at ~/code"
    spec = json.loads(parts["job.json"])
    container = spec["workerPoolSpecs"][0]["containerSpec"]
    assert container["args"] == WORDS and {"name": "A", "value": "$$(B)"} in container["env"]
    assert spec["scheduling"] == {"strategy": "SPOT", "timeout": "7200s"}
    build, create = parts["commands"].splitlines()
    assert build == f"gcloud builds submit image --tag {IMAGE}:TAG --async --project p"
    assert create.startswith("gcloud ai custom-jobs create --region us-central1 --display-name t5x ")
    assert create.endswith(" --config job.json --project p")


@pytest.mark.parametrize("tpu_type, machine", [
    ("v2-8", {"machineType": "cloud-tpu", "acceleratorType": "TPU_V2", "acceleratorCount": 8}),
    ("v3-32", {"machineType": "cloud-tpu", "acceleratorType": "TPU_V3", "acceleratorCount": 32}),
    ("v5litepod-8", {"machineType": "ct5lp-hightpu-8t", "tpuTopology": "2x4"}),
    ("v5e-16", {"machineType": "ct5lp-hightpu-4t", "tpuTopology": "4x4"}),
    ("tpu7x-32", {"machineType": "tpu7x-standard-4t", "tpuTopology": "2x2x4"}),
    ("v6e-1", {"machineType": "ct6e-standard-1t", "tpuTopology": "1x1"}),
])
def test_the_type_picks_the_machine(cli, tpu_type, machine):
    pool = pool_in(cli("submit", *WHERE[:4], "--tpu_type", tpu_type, "--command", "true", "--debug"))
    assert (pool["machineSpec"], pool["replicaCount"]) == (machine, 1)


@pytest.mark.parametrize("flags, complaint", [
    ("--env TOKEN", "others in the project can read a job's spec and its image"),
    ("--env_file secrets", "others in the project can read a job's spec and its image"),
    ("--setup secret", "does not pass on your TOKEN"),
    ("--setup absent", "absent"),
    ("--env EMPTY=", "EMPTY is empty"),
    ("--worker 0", "--worker: is for a pod that is reached over ssh"),
    ("--tpu_name t", "--tpu_name: is for a pod that is reached over ssh"),
    ("--restarts 2", "--restarts: is for a pod that is reached over ssh"),
    ("--peer_ssh", "--peer_ssh: is for a pod that is reached over ssh"),
    ("--recipe ray", "needs ssh to the workers"),
    ("--tpu_type v4-8", "Vertex AI does not offer v4-8"),
    ("--tpu_type v5e-16 --spot", "no spot TPUs of several hosts"),
    ("--region us-central1-a", "is not a region"),
    ("--image docker.io/me/t5x", "is not gcr.io/PROJECT/NAME"),
    ("--image gcr.io/p/t5x:v1", "leave out the tag"),
    ("--base_image 'a\nRUN b'", "is not an image's name"),
    ("--upload absent", "absent: no such file or folder"),
    ("-- word", "$@"),
])
def test_bad_input_is_the_one_complaint(cli, flags, complaint):
    config = f"region = 'us-central1'\nimage = '{IMAGE}'\ntpu_type = 'v2-8'\n"
    config += "[profile.secret]\nenv = ['TOKEN']\ncommands = ['true']\n"
    write(cli.cwd, {"tpu-config.toml": config, "secrets": "TOKEN=hunter2\n"})
    result = cli("submit", "--command", "true", *shlex.split(flags), env={"TOKEN": "hunter2"})
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr.replace("\n", " ") and "hunter2" not in result.stderr
    assert result.stderr.count("tpu-config: ") == 1 + flags.count("\n")


def test_all_that_is_missing_is_named_at_once(cli):
    complaints = cli("submit").stderr
    assert all(word in complaints for word in ("--region", "--image", "--tpu_type", "no steps"))


def test_a_config_can_serve_a_pod_too_but_a_job_key_that_does_nothing_is_named(cli):
    write(cli.cwd, {"tpu-config.toml": "tpu_name = 't'\ntpu_zone = 'z'\nstall_timeout = '5m'\n"})
    result = cli(*SUBMIT, "--debug")
    assert result.returncode == 0
    assert re.findall("warning: (.*)", result.stderr) == ["tpu-config.toml:3: stall_timeout has no effect on submit"]


@pytest.mark.parametrize("setup, mode", [("t5x", "train"), ("github", "eval"), ("copybara", "infer")])
def test_each_profile_of_the_t5x_example_composes(cli, setup, mode):
    write(cli.cwd, {"tpu-config.toml": EXAMPLE.read_text(), "t5x/a": "", "project/a": "", "copybara-out/a": ""})
    parts = shown(cli("submit", "--setup", setup, "--profile", mode, "--debug"))
    recipe = tomllib.loads((CHECKOUT / "config/recipes/t5x.toml").read_text())
    assert recipe["script"] in parts["image/setup.sh"] and f"run_mode={mode}" in parts["image/run.sh"]


@pytest.mark.gcloud
def test_a_job_is_built_submitted_and_followed_to_its_end(pod, vertex):
    vertex.stage("job-state", "RUNNING")
    early = [{"textPayload": "Waiting for a TPU", "resource": {"labels": {"task_name": "service"}}}, "step 1"]
    vertex.stage("job-log", *early)
    scratch = pod.cwd / "scratch"
    scratch.mkdir()
    run = pod.start("submit", *WHERE, "--name", "train", "--command", 'train "$@"', "--", *WORDS, env={"TMPDIR": scratch})
    run.stdout.read_until("step 1", timeout=120)
    assert list(scratch.iterdir()) == []
    vertex.stage("job-log", *early, {"jsonPayload": {"message": "step 2"}}, {"textPayload": "hot", "severity": "ERROR"})
    vertex.stage("job-state", "SUCCEEDED")
    result = run.finish()

    assert (result.returncode, result.stdout) == (0, "[0] step 1\n[0] step 2\n"), result.stderr
    for line in ("the job is RUNNING", "Vertex AI: Waiting for a TPU", "[0] hot", "the job ended as SUCCEEDED"):
        assert result.stderr.count(line) == 1
    (build,), (job,) = vertex.builds(), vertex.jobs()
    assert vertex.container()["imageUri"] == f"{IMAGE}@{build['results']['images'][0]['digest']}"
    assert (job["displayName"], vertex.container()["args"]) == ("train", WORDS)


@pytest.mark.gcloud
def test_an_image_is_built_again_only_when_it_must_be(pod, vertex):
    def asks_for_a_build(*flags):
        before = vertex.calls().count("create_build")
        pod.run("submit", *WHERE, "--upload", "code", "--command", 'true "$@"', "--detach", *flags, timeout=120)
        return vertex.calls().count("create_build") > before

    write(pod.cwd, {"code/model.py": "1"})
    assert asks_for_a_build()
    os.utime(pod.cwd / "code/model.py", (1, 1))
    assert not asks_for_a_build("--env", "A=1", "--", "other", "words")
    first, second = (job["jobSpec"]["workerPoolSpecs"][0]["containerSpec"] for job in vertex.jobs())
    assert first["imageUri"] == second["imageUri"]

    vertex.stage("fail-create_build", "403")  # Which spares the rest of each launch.
    assert asks_for_a_build("--rebuild")
    write(pod.cwd, {"code/model.py": "2"})
    assert asks_for_a_build()
    write(pod.cwd, {"code/model.py": "1"})
    shutil.rmtree(vertex.folder / "images")
    assert asks_for_a_build()


@pytest.mark.gcloud
def test_nothing_is_built_for_a_job_that_could_not_be_made(pod, vertex):
    vertex.stage("fail-list_jobs", "403")
    result = pod.run(*SUBMIT)
    assert result.returncode == 3 and "cannot use Vertex AI: PERMISSION_DENIED" in result.stderr
    assert sorted(vertex.calls()) == ["list_builds", "list_jobs"]


@pytest.mark.gcloud
def test_a_failed_build_shows_its_cause_and_submits_nothing(pod, vertex):
    vertex.stage("build-status", "FAILURE")
    vertex.stage("build-log", "Step 6/9", "ERROR: No matching distribution found for flux")
    result = pod.run(*SUBMIT, timeout=120)
    assert result.returncode == 1 and vertex.jobs() == []
    assert "No matching distribution found for flux" in result.stderr
    assert "ended as FAILURE, so no job was submitted: Build step failure" in result.stderr


@pytest.mark.gcloud
def test_a_failed_job_is_exit_1_though_a_look_and_its_log_failed(pod, vertex):
    vertex.stage("job-state", "FAILED")
    vertex.stage("fail-get_job", "401 once")
    vertex.stage("fail-read_log", "403")
    result = pod.run(*SUBMIT, "--output", "json", timeout=120)
    assert result.returncode == 1 and "cannot read the job's log" in result.stderr
    reason = "The replica workerpool0-0 exited with a non-zero status of 1."
    assert json.loads(result.stdout) == {
        "event": "vertex_job", "name": JOB, "state": "FAILED", "exit_status": 1, "reason": reason
    }


@pytest.mark.gcloud
def test_a_job_that_cannot_be_seen_is_not_called_ended(pod, vertex):
    vertex.stage("fail-get_job", "403")
    result = pod.run(*SUBMIT, timeout=120)
    assert result.returncode == 3 and "the job may still be running" in result.stderr
    assert f"to cancel it: tpu-config stop {JOB}" in result.stderr


@pytest.mark.gcloud
def test_ctrl_c_cancels_the_build(pod, vertex):
    vertex.stage("build-status", "WORKING")
    run = pod.start(*SUBMIT, terminal=True)
    run.stdout.read_until("has started", timeout=120)
    run.write("\x03")
    assert run.finish().returncode == 130
    assert [build["status"] for build in vertex.builds()] == ["CANCELLED"] and vertex.jobs() == []


@pytest.mark.gcloud
def test_ctrl_c_cancels_the_job_even_while_it_is_being_created(pod, vertex):
    vertex.stage("job-state", "RUNNING")
    vertex.stage("hold-create_job")
    run = pod.start(*SUBMIT, "--detach")
    wait_until(vertex.jobs, timeout=120)
    run.send_signal(signal.SIGINT)
    run.stderr.read_until("cancelling the job")
    (vertex.folder / "hold-create_job").unlink()
    assert run.finish().returncode == 130
    assert [job["state"] for job in vertex.jobs()] == ["JOB_STATE_CANCELLED"]


@pytest.mark.gcloud
def test_detach_leaves_one_job_though_replies_were_lost(pod, vertex):
    for call in ("create_build", "create_job"):
        vertex.stage(f"fail-{call}", "503 once after")
    result = pod.run(*SUBMIT, "--detach", timeout=120)
    assert result.returncode == 0, result.stderr
    assert sorted(build["status"] for build in vertex.builds()) == ["CANCELLED", "SUCCESS"]
    (live,) = (job["name"] for job in vertex.jobs() if job["state"] == "JOB_STATE_PENDING")
    assert result.stdout == f"{live}\n"

    word = re.search("to cancel it: tpu-config stop (.*)", result.stderr)[1]
    assert pod.run("stop", word, "--debug").stdout.startswith(f"gcloud ai custom-jobs cancel {live} ")


@pytest.mark.gcloud
def test_a_killed_submit_leaves_no_copy_of_the_uploads(pod, vertex):
    vertex.stage("hold-list_jobs")
    write(pod.cwd, {"weights": "large", "scratch/own": ""})
    run = pod.start(*SUBMIT, "--upload", "weights", env={"TMPDIR": pod.cwd / "scratch"})
    wait_until(lambda: list(pod.cwd.glob("scratch/*/image/*.tar")))
    run.send_signal(signal.SIGKILL)
    wait_until(lambda: not list(pod.cwd.glob("scratch/tpu-config-*")))


@pytest.mark.gcloud
def test_the_other_verbs_know_a_submitted_job(pod, vertex):
    vertex.stage("job-state", "RUNNING")
    vertex.stage("job-log", "step 1", "loss 9", "step 2")
    pod.run(*SUBMIT, "--name", "train", "--detach", timeout=120).check_returncode()
    assert pod.run("status", "train").stdout.startswith("train is RUNNING; it started ")
    assert pod.run("logs", "1001", "--grep", "step", "--tail", "1").stdout == "[0] step 2\n"

    attached = pod.start("attach", "train")
    attached.stdout.read_until("step 2", timeout=120)
    attached.send_signal(signal.SIGINT)
    assert attached.finish().returncode == 130 and "cancel_job" not in vertex.calls()

    elsewhere = {"XDG_STATE_HOME": pod.cwd / "another computer"}
    stopped = pod.run("stop", JOB, "--output", "json", env=elsewhere)
    assert (stopped.returncode, json.loads(stopped.stdout)["state"]) == (0, "CANCELLED")


@pytest.mark.gcloud
def test_attach_waits_for_late_lines_and_exits_with_the_jobs_status(pod, vertex):
    vertex.stage("job-state", "FAILED")
    vertex.stage("job-log", "step 1")
    pod.run(*SUBMIT, "--detach", timeout=120).check_returncode()
    attached = pod.start("attach")
    attached.stdout.read_until("step 1", timeout=120)
    vertex.stage("job-log", "step 1", "ValueError")
    result = attached.finish()
    assert (result.returncode, result.stdout) == (1, "[0] step 1\n[0] ValueError\n")


def test_a_name_that_a_pod_has_too_means_the_newer_run(pod):
    def means_submitted(*flags):
        result = pod.run("stop", "train", "--debug", *config, *flags, env=state)
        assert result.returncode == 0, result.stderr
        return f"custom-jobs cancel {JOB}" in result.stdout

    config = ["--config_file", "pod.toml"]
    state = {"XDG_STATE_HOME": pod.cwd / "state"}
    stored = {"format": 1, "name": "train", "full_name": JOB, "project": "p", "submitted": 1, "has_ended": False}
    write(pod.cwd, {"state/tpu-config/submitted/a.json": json.dumps(stored)})
    write(pod.cwd, {"pod.toml": f"hosts = ['{pod.hosts[1]}']\n"})
    assert means_submitted() and not means_submitted(*pod.hosts)
    pod.run(*config, "--name", "train", "--command", "true", env=state).check_returncode()
    assert not means_submitted()


def build_and_run(pod, vertex, *flags):
    submitted = pod.run("submit", "--base_image", vertex.BASE, "--detach", *flags, timeout=120)
    assert submitted.returncode == 0, submitted.stderr
    built = vertex.build()
    assert built.returncode == 0, built.stdout + built.stderr
    return vertex.run()


@pytest.mark.gcloud
@pytest.mark.root
@pytest.mark.needs("buildah", "git", "dpkg-query")
def test_the_t5x_example_builds_and_its_entry_point_runs_t5x(pod, vertex):
    editable = Wheel("t5x", "0", extras={"tpu": []}, files={"t5x.pth": "/root/t5x\n"})
    main = "import json, sys, my_tasks, t5, sentencepiece\nprint(json.dumps(sys.argv[1:]))\n"
    write(pod.cwd / "t5x", source_tree(editable) | {"t5x/__init__.py": "__version__ = 1\n", "t5x/main.py": main})
    wheels = [Wheel("t5", "1"), Wheel("sentencepiece", "1")]
    write(pod.cwd / "project", {"my_tasks.py": ""} | {wheel.filename: wheel.build() for wheel in wheels})
    offline = "env = ['PIP_NO_INDEX=1', 'PIP_RETRIES=0', 'PIP_FIND_LINKS=/root/project']\n"
    python = f"python version={sysconfig.get_python_version()}"  # No other can be downloaded.
    example = re.sub(r"""recipes = \[(?=\s*["']t5x )""", f"recipes = ['{python}', ", EXAMPLE.read_text())
    write(pod.cwd, {"tpu-config.toml": offline + example})

    result = build_and_run(pod, vertex, "--profile", "eval", "--", *WORDS)
    assert result.returncode == 0, result.stderr
    own = ["--run_mode=eval", '--gin.MODEL_DIR="gs://my-bucket/model/logs"', "--tfds_data_dir=gs://my-bucket/tfds"]
    assert json.loads(result.stdout.splitlines()[-1]) == own + WORDS


JOB_SCRIPT = r"""#!/bin/bash
trap 'sleep 0.2; echo saved; exit' TERM
printf '<%s>' "$@"; echo
echo "$(id -un) in $PWD, rank $TPU_CONFIG_RANK of $TPU_CONFIG_SIZE, $GREETING, $(cat built /etc/renamed /tmp/note)"
cd "\$HOME's \"code\"" && find . -mindepth 1 ! -type d -printf '%P %y %m %u\n' -o -empty -printf '%P/\n' | sort
stat -c %a /tmp
read -r _ _ _ _ group _ </proc/self/stat; read -r _ _ _ entry_point _ <"/proc/$group/stat"
kill -TERM "$entry_point"; sleep 60
"""


@pytest.mark.gcloud
@pytest.mark.root
@pytest.mark.needs("buildah", "git")
def test_the_image_has_the_uploads_as_a_worker_would_and_passes_on_term(pod, vertex):
    long_name = "n" * 120
    ignored = {".gitignore": "ignored\n", "ignored": "", "excluded": "", "not-for-gcloud": "", "not-for-docker": ""}
    ignored |= {".gcloudignore": "not-for-gcloud\n", ".dockerignore": "not-for-docker\n.dockerignore\n"}
    write(pod.cwd / "code", ignored | dict.fromkeys(["-a\\tb", long_name, "tool"], ""))
    pod.sh("cd code; git init -q; chmod 644 ./* .g*e; chmod 755 tool; ln -s nowhere link; mkdir ../empty").check_returncode()
    config = "[profile.deps]\nenv = [\"WHEN=it's built\"]\n"
    # The machine's own sudo is in the mounted /usr, so ours is named.
    config += "commands = ['/opt/tpu-config/bin/sudo -E sh -c \"echo \\$WHEN >~/built\"']\n"
    write(pod.cwd, {"tpu-config.toml": config, "job.sh": JOB_SCRIPT, "note": " noted"})
    place = "$HOME's \"code\""
    uploads = [f"code:{place}", f"empty:{place}/empty", "note:/etc/renamed", "note:/tmp"]

    flags = [*WHERE, "--setup", "deps", *(f"--upload={upload}" for upload in uploads), "--upload_exclude", "excluded"]
    flags += ["--env", "GREETING=hi there", "--command_file", "job.sh", "--", "", "$(date)", "$$"]
    result = build_and_run(pod, vertex, *flags)
    assert result.stdout.splitlines() == [
        "<><$(date)><$$>",
        "root in /root, rank 0 of 1, hi there, it's built",
        " noted noted",
        "-a\\tb f 644 root",
        ".gcloudignore f 644 root",
        ".gitignore f 644 root",
        "empty/",
        "link l 777 root",
        f"{long_name} f 644 root",
        "tool f 755 root",
        "1777",
        "saved",
    ], result.stderr
    assert result.returncode == 143


@pytest.mark.gcloud
def test_a_refused_default_limit_gives_way_to_a_shorter_one_but_the_users_own_does_not(pod, vertex):
    vertex.stage("fail-create_job", "400 once")
    result = pod.run(*SUBMIT, "--detach", timeout=120)
    assert result.returncode == 0 and "so it ends this job after 28d" in result.stderr, result.stderr
    assert [job["jobSpec"]["scheduling"]["timeout"] for job in vertex.jobs()] == [f"{28 * 86400}s"]

    vertex.stage("fail-create_job", "400 once")
    assert (pod.run(*SUBMIT, "--detach", "--timeout", "90d", timeout=120).returncode, len(vertex.jobs())) == (3, 1)


def entry_point(worker, steps, **variables):
    """The bash that runs these steps as the image would."""
    worker.write("start.sh", (CHECKOUT / "lib/vertex/image/start.sh").read_text())
    worker.write("steps", steps)
    return shlex.join(["env", "TPU_CONFIG_RUN=id", *(f"{name}={value}" for name, value in variables.items()), "bash", "start.sh", "steps"])


def test_a_container_that_is_started_again_repeats_its_steps_only_after_a_term(pod):
    (worker,) = pod.workers
    for run, (ending, statuses, starts) in enumerate([("exit 7", [7, 7], 1), ("kill -9 $PPID", [137, 1], 1), ("kill $PPID; sleep 9", [143, 143], 2)]):
        line = entry_point(worker, f"echo >>starts-{run}; sleep 0.2; {ending}", TPU_CONFIG_RUN=run)
        assert [worker.sh(f"{line}; exit").returncode for _ in statuses] == statuses
        assert (worker.home / f"starts-{run}").read_text() == "\n" * starts


def test_the_first_host_ends_only_when_the_others_have(make_pod):
    first, second = make_pod(2).workers
    hosts = dict(TPU_CONFIG_SIZE=2, TPU_WORKER_HOSTNAMES=f"{first.internal_address},{second.internal_address}")
    saving = entry_point(second, "until [ -e go ]; do sleep 0.05; done", TPU_WORKER_ID=1, **hosts)
    second.sh(f"setsid {saving} &>log &")
    wait_until(lambda: first.sh(f": </dev/tcp/{second.internal_address}/28471").returncode == 0)

    first.sh(f"({entry_point(first, 'true', TPU_WORKER_ID=0, **hosts)}; echo $? >status) &>log &")
    wait_until(lambda: "waiting for host 1" in (first.home / "log").read_text())
    assert not (first.home / "status").exists()
    second.write("go", "")
    wait_until(lambda: first.sh("cat status").stdout == "0\n")

    blind = first.sh(entry_point(first, "true", TPU_CONFIG_SIZE=2, TPU_CONFIG_RUN="other"))
    assert blind.returncode == 0 and "cannot wait for the others" in blind.stderr
