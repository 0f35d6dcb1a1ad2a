"""Runs the configuration and commands of docs/guide.md, as the page has them."""

import re
import signal
import tomllib

import pytest
from standin import names

from harness import CHECKOUT, wait_until

pytestmark = [pytest.mark.gcloud, pytest.mark.needs("python3.11")]

GUIDE = (CHECKOUT / "docs/guide.md").read_text()
TOKEN = {"HF_TOKEN": "hf_guide"}
TRAIN = """\
import os, pathlib, sys, time
pathlib.Path("results/start").write_text(f"VERSION {sys.prefix} {os.environ['HF_TOKEN']}")
pathlib.Path("results/arguments").write_text(" ".join(sys.argv[1:]))
print("training, attempt", os.environ["TPU_CONFIG_ATTEMPT"])
while not os.path.exists("../go"):
    time.sleep(0.05)
"""


def blocks(language):
    text = GUIDE
    for theirs, ours in {"my-tpu": names.TPU, "us-east1-d": names.ZONE, "v6e-16": "v4-8", "my-project": "test-project"}.items():
        text = text.replace(theirs, ours)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


@pytest.fixture
def pod(make_pod):
    return make_pod(1, absent=True)  # A venv takes seconds to make.


@pytest.fixture
def project(pod):
    (pod.cwd / "requirements.txt").write_text("pip\n")  # The pod has no index, and a venv has this already.
    (pod.cwd / "train.py").write_text(TRAIN.replace("VERSION", "first"))
    return pod.cwd


class Reader:
    """Types the page's commands in order."""

    def __init__(self, pod):
        self.pod, self.commands = pod, "".join(blocks("sh")).splitlines()
        self.run("init")
        config = pod.cwd / "tpu-config.toml"
        assert tomllib.loads(config.read_text()) == tomllib.loads(blocks("toml")[0])
        # The pod has no index, and so neither py-spy nor another Python than its own.
        text = config.read_text().replace(', "py-spy"', "").replace('recipes = [', 'recipes = ["python version=3.11", ')
        config.write_text(f"settle = '1s'\n{text}")

    def start(self, about):
        assert about in self.commands[0]
        return self.pod.spawn(["bash", "--norc", "-c", f"exec {self.commands.pop(0)}"], env=TOKEN)

    def run(self, about, input=None):
        result = self.start(about).finish(input, timeout=180)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


def await_start(pod, version):
    log = pod.workers[0].home / "project/results/start"
    wait_until(lambda: log.exists() and log.read_text() == f"{version} /home/tester/venv hf_guide", timeout=180)


def test_every_command(pod, project):
    reader = Reader(pod)
    assert "python train.py" in reader.run("--debug") and not pod.creates()
    (project / "stale.py").touch()
    reader.run("--detach")
    await_start(pod, "first")

    assert "attempt 1 is running" in reader.run("status")
    assert reader.run("logs") == "[0] training, attempt 1\n"
    attached = reader.start("attach")
    attached.stdout.read_until("training")
    attached.send_signal(signal.SIGINT)
    assert attached.finish().returncode == 130
    assert reader.run("exec").startswith("[0] Python 3.11")
    assert pod.workers[0].hostname in reader.run("shell", input="hostname\n")
    assert re.search(rf"{names.TPU} .*READY.* train\n", reader.run("list"))

    (project / "train.py").write_text(TRAIN.replace("VERSION", "fixed"))
    (project / "stale.py").unlink()
    reader.run("--replace")
    await_start(pod, "fixed")
    assert not (pod.workers[0].home / "project/stale.py").exists()
    reader.run("stop")
    wait_until(lambda: not pod.workers[0].processes())
    assert (len(pod.creates()), pod.deletes()) == (1, [])
    reader.run("delete")
    assert (reader.commands, pod.tpus()) == ([], [])


def test_the_night(pod, project):
    reader = Reader(pod)
    reader.run("--debug")
    reader.run("--detach")
    await_start(pod, "first")
    pod.preempt()
    wait_until(lambda: len(pod.creates()) == 2 and "attempt 2" in pod.run("logs", "train").stdout, timeout=180)
    pod.workers[0].write("go", "")
    wait_until(lambda: not pod.tpus(), timeout=120)
    assert (project / "fetched/0/results/start").read_text().startswith("first")
    assert (project / "fetched/0/results/arguments").read_text() == "--lr 3e-4"
    morning = pod.run("logs", "train")
    assert morning.stdout == "[0] training, attempt 2\n"
    assert "history" in morning.stderr and "ERROR" not in morning.stderr
    assert "NOT_FOUND" in pod.run("logs", "another").stderr
