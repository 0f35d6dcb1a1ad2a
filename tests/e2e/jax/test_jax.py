"""Real JAX in three processes, one a worker. ./dev jax runs these."""

import os
import shutil
from pathlib import Path

import pytest

from harness import wait_until

pytestmark = [pytest.mark.jax, pytest.mark.root]

TRAIN = Path(__file__).with_name("train.py")


@pytest.fixture
def pod(make_pod):
    environment = os.environ["TPU_CONFIG_TEST_JAX_ENV"]
    pod = make_pod(3, share=[environment])
    shutil.copy(TRAIN, pod.cwd)
    # JAX catches TERM, so every stop takes the whole grace.
    (pod.cwd / "tpu-config.toml").write_text(
        f"venv = '{environment}'\nupload = ['train.py']\nenv = ['JAX_PLATFORMS=cpu']\ngrace = '5s'\nfail_fast = true\n"
        "commands = ['python train.py \"$@\"']\n"
    )
    return pod


def test_a_worker_that_raises_ends_the_run_and_is_named(pod):
    run = pod.start(*pod.hosts, "--fail_on", "^Traceback", "--", "raise")
    run.stderr.read_until("ValueError", timeout=120)
    result = run.finish(timeout=15)
    first = result.stderr.partition("failed on 3 of 3")[2].partition("after that:")[0]
    assert result.returncode == 1 and "  [1] failed" in first and "ValueError: shard 1 is corrupt" in first


def test_stacks_names_the_line_on_which_a_worker_hangs(pod):
    assert pod.run(*pod.hosts, "--detach", "--", "hang").returncode == 0
    line = next(number for number, text in enumerate(TRAIN.read_text().splitlines(), 1) if "must name" in text)
    odd_one = lambda: pod.run("stacks", *pod.hosts).stdout.split("\n\n")[0]
    wait_until(lambda: (found := odd_one()).startswith("[1]\n") and f"load_batch (train.py:{line})" in found, timeout=120)


def test_pdb_works_on_one_rank(pod):
    run = pod.start(*pod.hosts, "--interactive", "1", "--", "break", terminal=True)
    run.stdout.read_until("(Pdb) ", timeout=120)
    run.write("p step * 111\r")
    run.stdout.read_until("333")
    run.write("c\r")
    result = run.finish()
    assert result.returncode == 0 and result.stdout.count("weights ") == 3


@pytest.mark.gcloud
def test_three_preemptions_end_in_the_weights_of_an_undisturbed_run(pod):
    undisturbed = pod.run(*pod.hosts, "--output", "first", "--", "none", timeout=120).stdout
    pod.delete_tpu()
    run = pod.start(*pod.tpu, "--create", "--spot", "--tpu_type", "v4-24", "--name", "train", "--restarts", "3",
                    "--settle", "2s", "--delete_after", "success", "--env", f"CHECKPOINTS={pod.BUCKET}", "--", "await-preemption")
    for term in (True, False, True):
        run.stdout.read_until("[1] preempt me", timeout=180)
        pod.preempt(term=term, pause=1)
    result = run.finish(timeout=180)
    assert (result.returncode, len(pod.creates()), pod.tpus()) == (0, 4, []), result.stderr
    ours = lambda lines: [line for line in lines if line.startswith(("step ", "weights "))]
    assert ours(line[4:] for line in result.stdout.splitlines() if line.startswith("[1] ")) == ours(undisturbed.splitlines())
    assert "weights " in undisturbed
