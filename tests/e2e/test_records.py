"""What the workers remember: pruning, and records that other releases wrote."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness import wait_until

FORMAT_1 = Path(__file__).parent / "data/format-1"
FROZEN_RUN = "20261225-100243-aaae33"


@pytest.fixture
def pod(solo):
    return solo


@pytest.fixture
def base(pod):
    """The worker's folder of records."""
    worker = pod.workers[0]
    return worker.var_tmp / f"tpu-config-{worker.sh('id -u').stdout.strip()}"


@pytest.fixture
def frozen(pod, base):
    """Puts the frozen records on the worker, and gives the run's state file."""
    shutil.copytree(FORMAT_1, base)
    owner = pod.workers[0].home.stat()
    for path in (base, *base.rglob("*")):
        os.chown(path, owner.st_uid, owner.st_gid)
    base.chmod(0o700)
    return base / f"kept/{FROZEN_RUN}.0/state"


def run(pod, *args):
    result = pod.run(*pod.hosts, *args)
    assert result.returncode == 0, result.stderr
    return result


def listed(pod):
    """Each run's id and state, oldest first."""
    events = map(json.loads, pod.run("runs", *pod.hosts, "--output", "json").stdout.splitlines())
    return {event["id"]: event["status"] for event in events}


def finish_detached(pod, command="true"):
    """Returns once the run has ended and pruned."""
    run_id = run(pod, "--detach", "--command", command).stdout.strip()
    # Its supervisor has the state open to the last.
    holders = f"find /proc/[0-9]*/fd -lname '*/{run_id}.0/state'"
    wait_until(lambda: not pod.workers[0].sh(holders).stdout)
    return run_id


def test_a_format_1_run_is_listed_and_replayed(pod, frozen):
    _, row = pod.run("runs", *pod.hosts).stdout.splitlines()
    assert row.split()[:2] == [FROZEN_RUN, "train"] and "exit 7 [0]" in row
    result = pod.run("attach", "train", *pod.hosts, "--output", "first", "--log_dir", "logs")
    assert (result.returncode, result.stdout) == (1, "one\ntwo\n")
    assert (pod.cwd / "logs/0.err").read_text() == "warning\n"
    assert pod.run("attach", FROZEN_RUN, *pod.hosts, "--output", "first", "--tail", "1").stdout == "two\n"
    assert pod.run("stop", FROZEN_RUN, *pod.hosts).returncode == 0


def test_a_format_1_manifest_tells_what_is_stale(pod, frozen):
    for name in ("main.py", "stale.py", "checkpoint"):
        pod.workers[0].write(f"proj/{name}", "")
    (pod.cwd / "proj").mkdir()
    (pod.cwd / "proj/main.py").touch()
    run(pod, "--upload", "proj", "--upload_delete")
    assert {path.name for path in (pod.workers[0].home / "proj").iterdir()} == {"main.py", "checkpoint"}


def test_a_format_1_mark_skips_its_steps(pod, frozen):
    (pod.cwd / "proj").mkdir()
    for name in ("main", "stale"):
        (pod.cwd / f"proj/{name}.py").write_text(f"{name}\n")
    for greeting, runs in (("hello", False), ("other", True)):
        run(pod, "--upload", "proj", "--once", "--env", f"GREETING={greeting}", "--command", "touch ran")
        assert (pod.workers[0].home / "ran").exists() == runs


def test_a_later_format_is_listed_but_refused(pod, frozen):
    frozen.write_text(frozen.read_text().replace("format 1\n", "format 999\n"))
    assert "needs a later tpu-config" in pod.run("runs", *pod.hosts).stdout
    for verb in ("attach", "stop"):
        result = pod.run(verb, "train", *pod.hosts)
        assert (result.returncode, result.stdout) == (2, "") and "upgrade" in result.stderr
    assert pod.run("attach", finish_detached(pod), *pod.hosts).returncode == 0


@pytest.mark.parametrize("state, status", [
    (b"", 2),  # No such run.
    (b"format 1\nmar", 2),  # A reservation that nobody holds.
    (b"\0\xff\nranks x\nstarted -1\nend exit 999\n", 3),  # It ended, and nobody knows how.
])
def test_a_damaged_record_is_no_success_and_hides_no_other(pod, frozen, state, status):
    frozen.write_bytes(state)
    assert pod.run("attach", FROZEN_RUN, *pod.hosts, timeout=20).returncode == status
    assert finish_detached(pod) in pod.run("runs", *pod.hosts).stdout


def test_beyond_1_gib_the_oldest_log_keeps_only_its_end_and_its_outcome(pod, base):
    older, newer = (finish_detached(pod, "head -c 520M /dev/zero; echo; echo last; exit 7") for _ in range(2))
    finish_detached(pod)
    disk_use = lambda run_id: (base / f"kept/{run_id}.0/out").stat().st_blocks * 512 >> 20
    assert (disk_use(older), disk_use(newer)) == (4, 520)
    result = pod.run("attach", older, *pod.hosts, "--output", "first")
    assert result.returncode == 1 and result.stdout.endswith("\nlast\n") and len(result.stdout) < 5 << 20
    assert "the start of its log was removed" in result.stderr


def test_quick_commands_push_out_no_detached_log_and_no_mark(pod):
    job = finish_detached(pod, "echo precious")
    setup = ["--once", "--command", "echo >>~/count"]
    run(pod, *setup)
    for _ in range(22):
        run(pod, "--command", "true")
    wait_until(lambda: not pod.workers[0].processes())
    assert len(listed(pod)) == 1 + 20
    assert pod.run("attach", job, *pod.hosts, "--output", "first").stdout == "precious\n"
    run(pod, *setup)
    assert (pod.workers[0].home / "count").read_text() == "\n"


def test_skipped_runs_do_not_pile_up(pod):
    for _ in range(23):
        run(pod, "--once", "--command", "true")
    wait_until(lambda: not pod.workers[0].processes())
    assert len(listed(pod)) == 20


def test_a_quick_run_that_is_over_the_limit_by_itself_is_trimmed_by_the_next(pod, base):
    grow = "seq 9999; fallocate -l 1100M /var/tmp/tpu-config-$UID/quick/$TPU_CONFIG_RUN.0/out"
    sizes = []
    for command in (grow, "true"):
        assert pod.run(*pod.hosts, "--command", command).returncode == 0
        wait_until(lambda: pod.workers[0].processes() == [])
        sizes.append(sum(log.stat().st_blocks * 512 for log in base.glob("quick/*/out")) >> 20)
    assert sizes == [1100, 4]
