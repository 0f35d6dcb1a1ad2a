"""What the first release wrote and accepted, which every later one must honour. data/README.md lists it."""

import json
import os
import re
import shlex
import shutil
import signal
import tomllib
from pathlib import Path

import pytest

from harness import wait_until
from harness.scripts import AWAIT_GO, go, outcomes

FORMAT_1 = Path(__file__).parent / "data/format-1"
INTERFACE, LIVE, SETUPS = FORMAT_1 / "interface", FORMAT_1 / "live", FORMAT_1 / "setups"
JSON = ("--output", "json")


def frozen(path):
    return json.loads(path.read_text())


def events(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def install_records(worker, folder):
    base = worker.var_tmp / f"tpu-config-{worker.sh('id -u').stdout.strip()}"
    shutil.copytree(folder, base)
    owner = worker.home.stat()
    for path in (base, *base.rglob("*")):
        os.chown(path, owner.st_uid, owner.st_gid)
    base.chmod(0o700)


@pytest.fixture
def pod(solo):
    return solo


# --once marks and an upload's manifest

SETUP_FLAGS = frozen(SETUPS / "flags.json")


def prepare_setups(pod):
    shutil.copytree(SETUPS / "inputs", pod.cwd, dirs_exist_ok=True)
    pod.workers[0].write("venv/bin/activate", "export VIRTUAL_ENV=~/venv\n")


def set_up(pod, name):
    """Whether the steps were said to be skipped, and whether they ran."""
    result = pod.run(*pod.hosts, *JSON, *shlex.split(SETUP_FLAGS[name]))
    assert result.returncode == 0, result.stderr
    return outcomes(result)[0].get("skipped", False), (pod.workers[0].home / "ran").exists()


@pytest.fixture
def set_up_before(pod):
    prepare_setups(pod)
    install_records(pod.workers[0], SETUPS / "records")


@pytest.mark.parametrize("name", SETUP_FLAGS)
def test_a_released_mark_skips_its_steps_every_time(pod, set_up_before, name):
    assert [set_up(pod, name), set_up(pod, name)] == [(True, False)] * 2


@pytest.mark.parametrize(
    "name, file", [("script", "setup.sh"), ("list", "setup.txt"), ("recipe", "note.toml"), ("upload", "proj/install")]
)
def test_a_released_mark_does_not_skip_edited_steps(pod, set_up_before, name, file):
    (pod.cwd / file).write_text((pod.cwd / file).read_text().replace("echo ", "echo edited "))
    assert set_up(pod, name) == (False, True)


def test_a_released_manifest_tells_what_is_stale_in_a_subfolder(pod, set_up_before):
    for name in ("lib/model.py", "lib/checkpoint"):
        pod.workers[0].write(f"code/{name}", "")
    shutil.rmtree(pod.cwd / "proj/lib")
    assert pod.run(*pod.hosts, "--upload", "proj:code", "--upload_delete").returncode == 0
    assert [path.name for path in (pod.workers[0].home / "code/lib").iterdir()] == ["checkpoint"]


# A job that was live when tpu-config was upgraded

(LIVE_RUN,) = (path.stem for path in (LIVE / "records/kept").iterdir())


def listed(pod):
    return [(e["id"], e["name"], e["status"]) for e in events(pod.run("runs", *pod.hosts, *JSON))]


@pytest.fixture
def job(pod):
    """Starts the job with the release's own program, so that it has the release's supervisor."""
    worker = pod.workers[0]
    worker.write("launch", (LIVE / "launch").read_bytes())
    assert worker.sh("bash --norc launch", input="go\n").returncode == 0
    wait_until((worker.home / "up").exists)
    return worker


def test_a_live_record_that_nothing_supervises_is_lost(pod):
    install_records(pod.workers[0], LIVE / "records")
    assert listed(pod) == [(LIVE_RUN, "serve", "lost")]
    result = pod.run("attach", "serve", *pod.hosts, *JSON)
    assert (result.returncode, outcomes(result)[0]["status"]) == (3, "lost")
    assert sorted(e["text"] for e in events(result) if e["event"] == "line") == ["serving", "warning"]
    assert pod.run(*pod.hosts, "--name", "serve", "--command", "true").returncode == 0


def test_a_released_job_is_listed_and_followed_to_its_end(pod, job):
    assert listed(pod) == [(LIVE_RUN, "serve", "running")]
    attach = pod.start("attach", "serve", *pod.hosts, "--output", "first")
    attach.stdout.read_until("serving\n")
    go(pod)
    result = attach.finish()
    assert (result.returncode, result.stdout) == (0, "serving\ndone\n")
    assert listed(pod) == [(LIVE_RUN, "serve", "ok")]


def test_a_released_job_can_be_stopped(pod, job):
    assert pod.run("stop", "serve", *pod.hosts).returncode == 0
    assert (job.home / "terminated").exists()
    assert listed(pod) == [(LIVE_RUN, "serve", "stopped")]
    wait_until(lambda: not job.processes())


def test_a_released_job_holds_its_name_until_it_is_replaced(pod, job):
    launch = (*pod.hosts, "--name", "serve", "--command", "test -e ~/terminated")
    assert pod.run(*launch).returncode == 2
    assert listed(pod) == [(LIVE_RUN, "serve", "running")]
    assert pod.run(*launch, "--replace").returncode == 0


# Verbs, flags, keys and recipes

FLAGS = frozen(INTERFACE / "flags.json")
SETTINGS = frozen(INTERFACE / "settings.json")


@pytest.fixture
def project(cli):
    """`cli`, in a folder whose tpu-config.toml names a TPU and a command."""
    shutil.copytree(INTERFACE, cli.cwd, dirs_exist_ok=True)
    (cli.bin / "rsync").symlink_to(shutil.which("rsync"))  # fetch looks for it, even under --debug.
    return cli


def refusals(cli, lines):
    results = {line: cli(*shlex.split(line)) for line in lines}
    return {line: result.stderr for line, result in results.items() if result.returncode != 0}


def shown_settings(cli, flags):
    result = cli(*shlex.split(flags), "--show_config")
    assert result.returncode == 0, result.stderr
    return tomllib.loads(result.stdout.replace(str(cli.cwd), "FOLDER"))


@pytest.mark.parametrize("verb", FLAGS["verbs"], ids=lambda verb: verb or "run")
def test_a_verb_takes_every_flag_that_it_took(project, verb):
    taken = [flag for flag in FLAGS["flags"] if flag not in FLAGS["verbs"][verb]["refused"]]
    assert refusals(project, (f"{verb} {flag} --debug" for flag in taken)) == {}


def test_every_other_spelling_and_recipe_parameter_is_taken(project):
    assert refusals(project, (INTERFACE / "command-lines.txt").read_text().splitlines()) == {}


@pytest.mark.parametrize("flags", SETTINGS)
def test_a_config_file_gives_the_same_settings(project, flags):
    shown = shown_settings(project, flags)
    assert {key: shown.get(key) for key in SETTINGS[flags]} == SETTINGS[flags]


def test_a_users_recipe_gets_its_parameters(pod):
    shutil.copytree(INTERFACE, pod.cwd, dirs_exist_ok=True)
    result = pod.run(*pod.hosts, "--output", "first", "--recipe", "./every-field.toml", "bucket=a b", "--", "word")
    assert (result.returncode, result.stdout) == (0, (INTERFACE / "every-field.out").read_text())


def variables(pod):
    """What a script sees on the last worker, with the run's id left out."""
    show = "env | grep -E '^(TPU_CONFIG_|PYTHONUNBUFFERED=|GIVEN=)'; echo PATH=${PATH%%:*}; echo PWD=$PWD"
    show += "; echo hostfile=$(cat $TPU_CONFIG_HOSTFILE)"
    flags = ("--worker", "1", "--peer_ssh", "--env", "GIVEN=a b", "--output", "first")
    result = pod.run(*pod.hosts, *flags, "--command", show)
    assert result.returncode == 0, result.stderr
    seen = dict(line.split("=", 1) for line in result.stdout.splitlines())
    assert seen.pop("TPU_CONFIG_RUN") in pod.run("runs", *pod.hosts).stdout.split()
    del seen["TPU_CONFIG_HOSTFILE"]  # The file's content is promised, not its place.
    return seen


def test_a_script_sees_the_same_variables(make_pod):
    assert variables(make_pod(2)).items() >= frozen(INTERFACE / "variables.json").items()


# Exit statuses and JSON. Each function below plays the case of that name in outcomes.json.

OUTCOMES = frozen(INTERFACE / "outcomes.json")
WAITING = ("--command", f"echo ready; {AWAIT_GO}")
CASES = {}


def case(play):
    CASES[play.__name__] = play
    return play


def launch(pod, *args):
    return pod.run(*pod.hosts, *JSON, *args)


def start_waiting(pod, *args):
    run = pod.start(*pod.hosts, *JSON, *WAITING, *args)
    run.stdout.read_until("ready")
    return run


@case
def ok(pod):
    return launch(pod, "--command", "echo out; echo err >&2")


@case
def failed(pod):
    return launch(pod, "--command", "exit 255")


@case
def long_line(pod):
    return launch(pod, "--command", "head -c 1100000 /dev/zero | tr '\\0' x")


@case
def skipped(pod):
    launch(pod, "--once", "--command", "true")
    return launch(pod, "--once", "--command", "true")


@case
def detached(pod):
    return launch(pod, "--detach", *WAITING)


@case
def bad_flag(pod):
    return launch(pod, "--command", "true", "--grace", "soon")


@case
def name_taken(pod):
    launch(pod, "--name", "job", "--detach", *WAITING)
    return launch(pod, "--name", "job", "--command", "true")


@case
def unreachable(pod):
    pod.workers[0].power_off()
    return launch(pod, "--connect_timeout", "0", "--command", "true")


@case
def lost(pod):
    run = start_waiting(pod, "--connect_timeout", "2s")
    pod.workers[0].power_off()
    return run.finish()


@case
def gone(pod):
    pod.set_state("PREEMPTED")
    return pod.run(*pod.tpu, *JSON, "--command", "true")


@case
def timed_out(pod):
    return launch(pod, "--timeout", "0.2s", "--command", AWAIT_GO)


@case
def interrupted(pod):
    run = start_waiting(pod)
    run.send_signal(signal.SIGINT)
    return run.finish()


@case
def stopped(pod):
    run = start_waiting(pod, "--name", "job")
    assert pod.run("stop", "job", *pod.hosts).returncode == 0
    return run.finish()


@case
def reader_left(pod):
    run = pod.start(*pod.hosts, "--command", "yes")
    run.stdout.read_until("y\n")
    run.stdout.close()
    result = run.finish()
    result.stdout = ""
    return result


@case
def attached(pod):
    launch(pod, "--name", "job", "--command", "echo out; exit 7")
    return pod.run("attach", "job", *pod.hosts, *JSON)


@case
def runs(pod):
    launch(pod, "--command", "exit 7")
    launch(pod, "--name", "job", "--detach", *WAITING)
    return pod.run("runs", *pod.hosts, *JSON)


def shape(event):
    """The event, with the JSON type in place of each value that differs from run to run or may be reworded."""
    types = {str: "a string", int: "a number", float: "a number"}
    loose = {"id", "started", "seconds", "reason"}
    if re.fullmatch("x+", str(event.get("text"))):
        loose.add("text")
    return {key: types.get(type(value), value) if key in loose else value for key, value in event.items()}


def typed(event):
    """Python takes false for 0."""
    return {(key, json.dumps(value)) for key, value in shape(event).items()}


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.gcloud] * (n == "gone")) for n in OUTCOMES])
def test_an_outcome_has_the_same_exit_status_and_events(pod, name):
    released, result = OUTCOMES[name], CASES[name](pod)
    assert result.returncode == released["exit"], result.stderr
    ours = [typed(event) for event in events(result)]
    assert [event for event in released["events"] if not any(typed(event) <= other for other in ours)] == []


# The history

@pytest.mark.gcloud
def test_a_history_of_format_1_opens_whole(pod):
    shutil.copytree(FORMAT_1.with_name("history-1"), pod.client_home / ".local/state/tpu-config")
    ask = lambda *words: pod.run(*words, "--tpu_name", "my-tpu", "--tpu_zone", "us-central1-a", *JSON)
    attempts = [(event["attempt"], event["ended_by"]) for event in events(ask("status", "train")) if event["event"] == "attempt"]
    assert attempts == [(1, "exit 1 on [0]"), (2, "succeeded")]
    lines = [(event["stream"], event["text"]) for event in events(ask("logs", "train", "--attempt", "1"))]
    assert (len(lines), lines[0], lines[-1]) == (7, ("stdout", "attempt 1"), ("stderr", "ValueError: bad shard"))
