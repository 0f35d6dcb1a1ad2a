"""With real JAX and the config that init writes, the first lines of status tell each kind of night from the others."""

import fcntl
import os
import re
import shutil
from pathlib import Path

import pytest
from standin import names

from harness import wait_until

pytestmark = [pytest.mark.jax, pytest.mark.root, pytest.mark.gcloud]

PATIENCE = 240
# The pod has no index. JAX is in the venv already, and py-spy beside its Python.
PIP = """\
import os, sys
if os.path.exists(os.path.expanduser("~/index-is-down")):
    sys.exit("ERROR: No matching distribution found for jax[tpu]")
if "--target" in sys.argv:
    folder = sys.argv[sys.argv.index("--target") + 1] + "/bin"
    os.makedirs(folder, exist_ok=True)
    if not os.path.exists(f"{folder}/py-spy"):
        os.symlink(f"{sys.base_prefix}/bin/py-spy", f"{folder}/py-spy")
"""
# Each night must show its own words, and those of no other.
SIGNS = {
    "success": r"\Atrain: succeeded at ",
    "import": "ModuleNotFoundError: No module named 'flaxx'",
    "crash": r"\[1\].*ValueError: shard 1 is corrupt",
    "hang": r"train: stalled at ",
    "setup": r"train: failed at .*, in the setup of attempt 1",
    "capacity": r"\Atrain: waiting for capacity",
    "restarts": r"train: was lost at .*--restarts 1 used up",
    "fetch": r"\A--fetch has not succeeded: no worker has project/reslts",
    "orphan": r"\Athe keeper of train has died.*\ntrain: attempt 1 is still running",
    "finished orphan": r"\Athe keeper of train has died.*\ntrain: attempt 1 has finished",
}
LINGERS = r"test-tpu is still running and billing, up .*--linger deletes it in 1[45]m.*tpu-config stop train"


class Night:
    def __init__(self, pod, environment):
        self.pod, self._environment = pod, environment
        shutil.copy(Path(__file__).with_name("train.py"), pod.cwd)
        pod.run("init", *pod.tpu, "--tpu_type", "v4-16", "--spot").check_returncode()
        # A create returns only once its TPU has been furnished.
        self._made = pod.client_home / "made"
        pod.install("gcloud", f"""[ "$4" = create ] || exec {shutil.which("gcloud")} "$@"
            {shutil.which("gcloud")} "$@" || exit
            touch {self._made}; while [ -e {self._made} ]; do sleep 0.1; done""")

    def start(self, fault, *flags):
        return self.pod.start("--profile", "train", "--detach", "--settle", "1s", "--env", "JAX_PLATFORMS=cpu", *flags,
                              "--", fault)

    def furnish(self, has_index=True):
        wait_until(self._made.exists, PATIENCE)
        for worker in self.pod.workers:
            worker.sh(f"{self._environment}/bin/python -m venv --system-site-packages --without-pip venv").check_returncode()
            worker.write("venv/lib/python3.12/site-packages/pip/__init__.py", "")
            worker.write("venv/lib/python3.12/site-packages/pip/__main__.py", PIP)
            if not has_index:
                worker.write("index-is-down", "")
        self._made.unlink()

    def launch(self, fault, *flags):
        command = self.start(fault, *flags)
        self.furnish()
        result = command.finish(timeout=PATIENCE)
        assert result.returncode == 0, result.stderr

    def attach(self):
        result = self.pod.run("attach", "train", timeout=PATIENCE)
        print(result.stdout, result.stderr)
        return result.returncode

    def await_line(self, line):
        follower = self.pod.start("logs", "train", "--follow")
        follower.stdout.read_until(line, PATIENCE)
        follower.kill()

    def await_no_keeper(self):
        (lock,) = self.pod.client_home.glob(".local/state/tpu-config/jobs/*/*/lock")

        def is_free():
            with lock.open("r+") as file:
                try:
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError:
                    return False
            return True

        wait_until(is_free, PATIENCE)

    def kill_keeper(self):
        pid = re.search(r"\(pid (\d+)\)", self.pod.run("status", "train").stdout)[1]
        self.pod.sh(f"kill -KILL {pid}").check_returncode()
        self.await_no_keeper()

    def expect(self, night, *more):
        result = self.pod.run("status", "train")
        print(result.stdout, result.stderr)
        head = "\n".join(result.stdout.splitlines()[:4])
        assert [name for name, sign in SIGNS.items() if re.search(sign, head)] == [night], head
        assert [words for words in more if not re.search(words, head)] == [], head


@pytest.fixture
def night(make_pod):
    environment = os.environ["TPU_CONFIG_TEST_JAX_ENV"]
    return Night(make_pod(2, share=[environment], absent=True), environment)


def test_a_success(night):
    night.launch("none")
    assert night.attach() == 0
    night.await_no_keeper()
    night.expect("success", "fetched project/results to .*fetched/ at ", f"{names.TPU} was deleted at .*no TPU is left")
    assert list(night.pod.cwd.glob("fetched/**/weights.npy")) and night.pod.tpus() == []


def test_a_crash_at_an_import(night):
    night.launch("import")
    assert night.attach() == 1
    night.expect("import", r"\Atrain: failed at .*, in attempt 1", LINGERS)


def test_a_crash_on_one_worker(night):
    night.launch("raise")
    assert night.attach() == 1
    night.expect("crash", r"\Atrain: failed at .*, in attempt 1", LINGERS)


def test_a_hang(night):
    night.launch("hang", "--stall_timeout", "30s")
    assert night.attach() == 124
    night.expect("hang", "--stall_timeout", LINGERS)
    assert "load_batch (train.py:" in night.pod.run("logs", "train", "--worker", "1").stderr


def test_a_failed_setup(night):
    command = night.start("none")
    night.furnish(has_index=False)
    assert command.finish(timeout=PATIENCE).returncode == 1
    night.expect("setup", r"recipe jax.*No matching distribution found", LINGERS)


def test_no_capacity(night):
    night.pod.set_stockout()
    assert night.start("none").finish(timeout=PATIENCE).returncode == 0
    night.expect("capacity", "no more capacity", "its keeper runs on this computer", "it has no TPU just now")


def test_restarts_used_up(night):
    night.launch("wait", "--restarts", "1")
    night.await_line("waiting for go")
    night.pod.preempt(term=True, pause=0.5)
    night.furnish()
    wait_until(lambda: any("train.py" in line for line in night.pod.workers[1].processes()), PATIENCE)
    night.pod.preempt()
    night.await_no_keeper()
    night.expect("restarts", "in attempt 2", "(?i)preempted", f"{names.TPU} was deleted at ")


def test_a_failed_fetch(night):
    night.launch("none", "--fetch", "project/reslts:typo")
    assert night.attach() == 1
    night.await_no_keeper()
    night.expect("fetch", "train: succeeded", "still running and billing.*it was not deleted")


def test_a_dead_keeper_with_a_live_job_and_then_a_finished_one(night):
    night.launch("wait")
    night.await_line("waiting for go")
    night.kill_keeper()
    night.expect("orphan", "give the same command again", "still running and billing")
    night.pod.workers[1].write("go", "")
    # A Python that is exiting has no command line any more, so wait for its supervisor too.
    wait_until(lambda: not any(worker.processes() for worker in night.pod.workers), PATIENCE)
    night.expect("finished orphan", "is not wound up", "still running and billing")
