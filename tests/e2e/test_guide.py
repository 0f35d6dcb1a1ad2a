"""Runs the configuration and commands of docs/guide.md, as the page has them."""

import re
import signal

import pytest
from standin import names

from harness import CHECKOUT, wait_until

pytestmark = [pytest.mark.gcloud, pytest.mark.needs("python3.11")]

GUIDE = (CHECKOUT / "docs/guide.md").read_text()
TOKEN = {"HF_TOKEN": "hf_guide"}
TRAIN = """\
import os, pathlib, sys, time
pathlib.Path("logs").mkdir(exist_ok=True)
pathlib.Path("logs/start").write_text(f"VERSION {sys.prefix} {os.environ['HF_TOKEN']}")
print("training")
while not os.path.exists("../go"):
    time.sleep(0.05)
sys.exit(int(pathlib.Path("../go").read_text() or 0))
"""


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.S | re.M)


@pytest.fixture
def pod(make_pod):
    return make_pod(1)  # A venv takes seconds to make.


@pytest.fixture
def project(pod):
    (config,) = blocks("toml")
    for theirs, ours in {"my-tpu": names.TPU, "us-central2-b": names.ZONE, "v4-16": "v4-8"}.items():
        config = config.replace(theirs, ours)
    (pod.cwd / "tpu-config.toml").write_text(config)
    (pod.cwd / "requirements.txt").write_text("pip\n")  # The pod has no index, and a venv has this already.
    (pod.cwd / "train.py").write_text(TRAIN.replace("VERSION", "first"))
    return pod.cwd


def started(worker, version):
    log = worker.home / "project/logs/start"
    return log.exists() and log.read_text() == f"{version} /home/tester/venv hf_guide"


def test_the_day(pod, project):
    (worker,) = pod.workers
    commands = "".join(blocks("sh")).splitlines()

    def start_next(about):
        assert about in commands[0]
        return pod.spawn(["bash", "--norc", "-c", f"exec {commands.pop(0)}"], env=TOKEN)

    def run_next(about, input=None):
        result = start_next(about).finish(input, timeout=180)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    run_next("setup")
    run_next("doctor")
    assert "python train.py" in run_next("--debug").stdout
    (project / "stale.py").touch()
    run_id = run_next("train").stdout.strip()
    wait_until(lambda: started(worker, "first"))

    assert re.search(rf"{run_id} +train .* running \[0\]", run_next("runs").stdout)
    attached = start_next("attach")
    attached.stdout.read_until("training")
    attached.send_signal(signal.SIGINT)
    assert attached.finish().returncode == 130
    run_next("fetch")
    assert (pod.client_home / "results/0/logs/start").read_text().startswith("first")
    assert worker.hostname in run_next("shell", input="hostname\n").stdout

    (project / "train.py").write_text(TRAIN.replace("VERSION", "fixed"))
    (project / "stale.py").unlink()
    run_next("--replace")
    wait_until(lambda: started(worker, "fixed"))
    assert not (worker.home / "project/stale.py").exists()
    run_next("stop")
    wait_until(lambda: not worker.processes())
    assert commands == []


def test_the_loop_relaunches_after_preemption_and_only_then(pod, project):
    (worker,) = pod.workers
    (script,) = blocks("bash")
    (project / "recreate-tpu.sh").write_text("#!/bin/sh\necho recreating; read -r done\n")
    (project / "recreate-tpu.sh").chmod(0o755)
    own_config = pod.client_home / ".config/tpu-config/config.toml"
    own_config.parent.mkdir()
    own_config.write_text('connect_timeout = "3s"\n')

    loop = pod.spawn(["bash", "--norc", "-c", script], env=TOKEN)
    loop.stdout.read_until("training", timeout=180)
    pod.set_state("PREEMPTED")
    worker.power_off()
    loop.stdout.read_until("recreating")
    pod.recreate()
    loop.write("\n")
    wait_until(lambda: started(worker, "first"), timeout=180)
    worker.write("go", "")
    result = loop.finish()
    assert result.returncode == 0, result.stderr

    worker.write("go", "7")
    failed = pod.sh(script, env=TOKEN)
    assert failed.returncode == 1 and "recreating" not in failed.stdout
    assert "[0] skipped" in failed.stderr
