"""Sweeps: --sweep, --tpus and --point."""

import collections
import json
import shutil
import signal
from pathlib import Path

import pytest

from harness import wait_until
from harness.kept import MADE, OURS, keeper_pids, kill
from harness.scripts import events

gcloud = pytest.mark.gcloud

NAMED = ["--name", "train", "--settle", "1s", "--grace", "1s"]
ANY = ["--tpu_name", "t", "--tpu_zone", "z", "--command", "true", "--debug"]
# /run/bucket outlives the workers.
NOTE = 'echo "$X" >>/run/bucket/starts'
GATE = 'until [ -e "/run/bucket/go-$X" ] || [ -e /run/bucket/go ]; do sleep 0.05; done'


def points(pod, *target):
    """By the value of X."""
    return {point["values"]["X"]: point for point in events(pod.run("status", "train", *target, "--output", "json"), "point")}


def states(pod, *target):
    return {value: point["state"] for value, point in points(pod, *target).items()}


def starts(pod):
    path = pod.bucket / "starts"
    return path.read_text().split() if path.exists() else []


def let_go(pod, *values):
    for name in [f"go-{value}" for value in values] or ["go"]:
        (pod.bucket / name).touch()


def files_below(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("flags, message", [
    (["--sweep", "X=1", "--sweep", "X=2"], "X is given twice"),
    (["--sweep", "X="], "X has no values"),
    (["--sweep", "X=1,2,"], "X has an empty value"),
    (["--sweep", "X=1,1"], "the point X=1 is given twice"),
    (["--sweep", "X=1", "--env", "X=2"], "X is set by --env"),
    (["--sweep", "TPU_CONFIG_POINT=1"], "is set by tpu-config"),
    (["--sweep", "@missing"], "missing"),
    ([word for name in "ABCDE" for word in ("--sweep", f"{name}=1,2,3,4,5,6,7")], "Kueue on GKE, or Ray"),
    (["--sweep", "X=1", "--tpus", "65"], "Kueue on GKE, or Ray"),
    (["--tpus", "2"], "--tpus has no effect without --sweep"),
    (["--sweep", "X=1", "--resume", "--replace"], "drop one"),
    (["--sweep", "X=1", "--fetch", ".:out"], "a sweep moves . aside"),
    (["--sweep", "X=1", "--workdir", "code/src", "--fetch", "code:out"], "a sweep moves code aside"),
    (["--sweep", "X=1", "--fetch", "a:one", "--fetch", "a/b:two"], "a/b lies in a"),
])
def test_a_bad_sweep_is_refused_before_anything_runs(cli, flags, message):
    result = cli(*ANY, *flags)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_plan_counts_points_and_tpus_and_a_discovered_file_needs_a_profile(cli):
    config = cli.cwd / "tpu-config.toml"
    config.write_text("[profile.a]\ntpus = 2\n[profile.a.sweep]\nLR = [1e-3, '3,4', '']\nSEED = [1, 2]\n")
    result = cli(*ANY, "--profile", "a", "--create", "--spot", "--tpu_type", "v6e-8")
    assert "6 points; at most 2 TPUs (spot v6e-8) are billed at once, t-0 to t-1" in result.stderr
    assert " create t-0 " in result.stdout
    assert "takes one point at a time" in cli("--profile", "a", "--hosts", "a", "--command", "true").stderr
    config.write_text("tpus = 2\nsweep = {X = [1]}\n")
    assert cli(*ANY).stderr.count("only in a [profile.NAME]") == 2


def test_each_point_gets_its_values_as_text_and_only_its_own_results(pod):
    values = ["1e-3", "a,b $(id) 'c'\né", ""]
    lines = ['{"X": 1e-3}', "", *(json.dumps({"X": value}) for value in values[1:])]
    (pod.cwd / "points").write_bytes(b"\xef\xbb\xbf" + "\r\n".join(lines).encode())
    (pod.cwd / "tpu-config.toml").write_text("[profile.setup]\ncommands = ['echo x >>~/setups; mkdir -p ~/kept']\n")
    pod.workers[0].write("kept/earlier", "not a point's")
    script = ('cd; [ -z "$(ls -A kept)" ]; mkdir made; printf %s "$X" >kept/x; echo "$SECRET" >"made/$TPU_CONFIG_POINT"; '
              'ln -s made latest; touch "$TPU_CONFIG_POINT.csv"; (sleep 600 &); echo "last $TPU_CONFIG_POINT"')
    fetches = ["--fetch", "kept:out", "--fetch", "made:out", "--fetch", "latest:out", "--fetch", "*.csv:tables"]
    result = pod.run(*pod.hosts, *NAMED, "--sweep", "@points", "--setup", "setup", "--env", "SECRET=hunter2-hunter2", *fetches,
                     "--on_event", "cat >>events", "--log_dir", "logs", "--command", script)
    assert result.returncode == 0, result.stderr
    assert "train: 3 of 3 points succeeded" in result.stderr and "moved what an earlier job left" in result.stderr

    names = {value: point["point"] for value, point in points(pod, *pod.hosts).items()}
    assert list(names) == values
    assert files_below(pod.cwd / "out") == {
        f"{name}/{worker}/{path}": text for value, name in names.items() for worker in "01"
        for path, text in (("kept/x", value), (f"made/{name}", "hunter2-hunter2\n"), (f"latest/{name}", "hunter2-hunter2\n"))}
    assert set(files_below(pod.cwd / "tables")) == {f"{name}/{worker}/{name}.csv" for name in names.values() for worker in "01"}
    first = names["1e-3"]
    assert f"{first} [1] last {first}\n" in result.stdout and (pod.cwd / f"logs/{first}/1.out").read_text() == f"last {first}\n"
    assert pod.run("logs", "train", *pod.hosts, "--point", first, "--worker", "1").stdout == f"[1] last {first}\n"
    row = next(line for line in pod.run("status", "train", *pod.hosts).stdout.splitlines() if line.startswith(first))
    assert row.split()[:3] == [first, "X=1e-3", "succeeded"] and row.endswith(f"last {first}")

    worker = pod.workers[0]
    assert (worker.home / "setups").read_text() == "x\n" and not any("sleep 600" in line for line in worker.processes())
    assert [text for name, text in files_below(worker.home / ".tpu-config-aside").items()] == ["not a point's"]
    told = [json.loads(line) for line in (pod.cwd / "events").read_text().splitlines()]
    assert collections.Counter(event["event"] for event in told) == {"start": 3, "point_end": 3, "end": 1}
    (folder,) = pod.client_home.glob(".local/state/tpu-config/sweeps/*/*")
    assert not any(b"hunter2" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_the_same_command_runs_only_what_has_not_succeeded(solo):
    code = solo.cwd / "code.sh"
    code.write_text("exit 7\n")

    def sweep(values, *flags):
        before = len(starts(solo))
        result = solo.run(*solo.hosts, *NAMED, "--upload", "code.sh", "--sweep", f"X={values}", *flags, "--command", f"{NOTE}; bash code.sh")
        return result.returncode, "".join(starts(solo)[before:]), result.stderr

    status, ran, said = sweep("1,2,3,4,5")
    assert (status, ran) == (1, "123") and "the first three points have failed" in said and "(X=2) failed: [0] exit 7" in said
    assert sweep("1,2,3,4,5")[:2] == (1, "451")

    code.write_text('[ "$X" != 2 ] || [ "$TPU_CONFIG_ATTEMPT" = 2 ]\n')
    status, ran, said = sweep("1,2,3,4,5")
    assert (status, ran) == (2, "") and "uploads" in said and "--resume" in said and "--replace" in said
    assert sweep("1,2,3,4,5", "--resume")[:2] == (1, "23451")
    status, ran, said = sweep("1,2,3,4,5", "--retries", "1")
    assert (status, ran) == (0, "22") and "skipping 4 points" in said
    assert solo.run("logs", "train", *solo.hosts, "--point", points(solo, *solo.hosts)["2"]["point"], "--attempt", "3").returncode == 2
    assert sweep("6,1,2")[:2] == (0, "6")
    assert sweep("1,2,3,4,5,6")[:2] == (0, "")
    assert sweep("1,3", "--replace")[:2] == (0, "13")
    assert states(solo, *solo.hosts) == {"1": "succeeded", "3": "succeeded"}

    assert solo.run(*solo.hosts, "--name", "train", "--command", "echo plain").returncode == 0
    assert solo.run("logs", "train", *solo.hosts).stdout == "[0] plain\n"


def test_stopping_a_point_or_all_with_a_keeper_and_without(solo):
    command = [*solo.hosts, *NAMED, "--sweep", "X=1,2,3,4,5,6", "--detach", "--command", f"{NOTE}; echo at $X; {GATE}"]

    def stop(value):
        return solo.run("stop", "train", *solo.hosts, "--point", points(solo, *solo.hosts)[value]["point"]).returncode

    def keeper():
        return events(solo.run("status", "train", *solo.hosts, "--output", "json"), "sweep")[0]["keeper"]

    def kill_keeper():
        assert solo.sh(f"kill -9 {keeper()}").returncode == 0
        wait_until(lambda: not keeper_pids(solo))

    assert solo.run(*command).returncode == 0
    wait_until(lambda: points(solo, *solo.hosts)["1"]["last_line"] == "at 1")
    for rival in (command, [*solo.hosts, "--name", "train", "--command", "true"]):
        assert solo.run(*rival).returncode == 2
    assert solo.run(*command, env={"XDG_STATE_HOME": solo.cwd / "other computer"}).returncode == 2
    assert solo.run("stop", "train", *solo.hosts, "--point", "nosuch").returncode == 2
    assert (stop("2"), stop("1")) == (0, 0)
    wait_until(lambda: starts(solo) == ["1", "3"])

    kill_keeper()
    assert "has died" in solo.run("status", "train", *solo.hosts).stdout.splitlines()[0]
    assert stop("3") == 0
    assert not any("go-" in line for line in solo.workers[0].processes())

    # Its folder alone is enough, wherever that is.
    (folder,) = solo.client_home.glob(".local/state/tpu-config/sweeps/*/*")
    moved = folder.rename(folder.with_name("moved"))
    assert solo.run("keep", moved, "--detach").returncode == 0
    moved_starts = wait_until(lambda: starts(solo)[2:])
    attached = solo.start("attach", "train", *solo.hosts)
    attached.stdout.read_until("started")
    assert (moved_starts, solo.run("stop", "train", *solo.hosts).returncode, attached.finish().returncode) == (["4"], 0, 130)
    assert list(states(solo, *solo.hosts).values()) == ["stopped"] * 4 + ["not_run"] * 2

    assert solo.run(*command).returncode == 0
    wait_until(lambda: len(starts(solo)) == 4)
    kill_keeper()
    assert solo.run("stop", "train", *solo.hosts).returncode == 0
    assert not keeper_pids(solo) and not any("go-" in line for line in solo.workers[0].processes())


def test_a_timeout_counts_for_each_point_and_a_deadline_for_all(solo):
    script = f'{NOTE}; [ "$X" = 2 ] || sleep 600'
    result = solo.run(*solo.hosts, *NAMED, "--sweep", "X=1,2", "--timeout", "2s", "--retries", "1", "--command", script)
    assert (result.returncode, starts(solo), states(solo, *solo.hosts)) == (1, ["1", "2"], {"1": "failed", "2": "succeeded"})
    result = solo.run(*solo.hosts, *NAMED, "--sweep", "X=3,4", "--deadline", "2s", "--command", script)
    assert (result.returncode, states(solo, *solo.hosts)["4"]) == (124, "not_run")

    run = solo.start(*solo.hosts, *NAMED, "--sweep", "X=5,6", "--output", "json", "--command", script)
    assert json.loads(run.stdout.readline())["point"].startswith("5-")
    run.send_signal(signal.SIGINT)
    assert run.finish().returncode == 130
    assert not any("sleep 600" in line for line in solo.workers[0].processes())


def test_a_sweep_of_format_1_goes_on(solo):
    """It was stored with 1 succeeded, 2 failed, 3 running and 4 waiting. Its hosts are this pod's."""
    folder = shutil.copytree(Path(__file__).parent / "data/sweep-1", solo.cwd / "sweep")
    let_go(solo)
    result = solo.run("keep", folder)
    assert result.returncode == 1 and "train: 3 of 4 points succeeded, 1 failed" in result.stderr
    assert starts(solo) == ["3", "4"]


@gcloud
def test_24_points_outlast_preemptions_a_tpu_that_never_comes_and_a_killed_keeper(make_pod):
    pod = make_pod(1, slices=3, absent=True)
    pod.set_stockout("test-tpu-1")
    (pod.cwd / "tpu-config.toml").write_text("[profile.setup]\ncommands = ['echo x >>/run/bucket/setups; touch ~/ready']\n")
    script = f"cd; test -e ready; X=$LR$SEED; trap 'exit 0' TERM; mkdir results; {NOTE}; {GATE}; echo $X >results/value; echo $X >>/run/bucket/ends"
    command = [*pod.tpu, *NAMED, *MADE, "--tpus", "3", "--sweep", "LR=a,b,c,d", "--sweep", "SEED=1,2,3,4,5,6", "--setup", "setup",
               "--restarts", "2", "--fetch", "results:out", "--delete_after", "end", "--command", script]
    values = [lr + seed for lr in "abcd" for seed in "123456"]

    def table():
        return events(pod.run("status", "train", *pod.tpu, "--output", "json"), "point")

    def run_until(count):
        """Lets that many points succeed, and waits until both TPUs are in the middle of the next ones."""
        let_go(pod, *values[:count])
        expected = ["succeeded"] * count + ["running"] * 2
        wait_until(lambda: len(set(starts(pod))) == count + 2, timeout=400)
        wait_until(lambda: [point["state"] for point in table()][: count + 2] == expected, timeout=400)

    run = pod.start(*command)
    run_until(2)
    pod.preempt(term=True, pause=0.2, slice=0)
    run_until(8)
    wait_until(lambda: len(pod.tpus()) >= 2)
    kill(run)
    wait_until(lambda: not keeper_pids(pod))
    let_go(pod, values[8])

    run = pod.start(*command)
    run_until(14)
    pod.preempt()
    let_go(pod)
    result = run.finish(timeout=600)

    assert result.returncode == 0, result.stderr
    assert "skipping 8 points" in result.stderr and "train: 24 of 24 points succeeded" in result.stderr
    assert sorted((pod.bucket / "ends").read_text().split()) == values
    assert len(starts(pod)) == 24 + 3 == sum(point["attempts"] for point in table())
    assert files_below(pod.cwd / "out") == {f"{p['point']}/0/results/value": "{LR}{SEED}\n".format(**p["values"]) for p in table()}
    assert {point["tpu"] for point in table()} == {"test-tpu-0", "test-tpu-2"}
    assert any(create["name"] == "test-tpu-1" for create in pod.creates())
    assert (pod.tpus(), keeper_pids(pod)) == ([], []) and pod.most_alive()["tpus"] <= 3


@gcloud
def test_a_tpu_goes_when_no_point_is_left_for_it_and_delete_takes_the_rest(make_pod):
    pod = make_pod(1, slices=3, absent=True)
    for name in ("test-tpu-0", "test-tpu-1", "test-tpu-2"):
        pod.add_tpu(name, labels=OURS, spot=True)
    command = [*pod.tpu, *NAMED, "--tpus", "3", "--sweep", "X=1,2,3", "--delete_after", "end", "--detach", "--command", f"{NOTE}; {GATE}"]
    assert pod.run(*command, timeout=200).returncode == 0
    wait_until(lambda: len(starts(pod)) == 3, timeout=200)
    let_go(pod, "2")
    wait_until(lambda: len(pod.tpus()) == 2, timeout=200)
    table = points(pod, *pod.tpu)
    assert [delete["name"] for delete in pod.deletes()] == [table["2"]["tpu"]]

    result = pod.run("delete", *pod.tpu, "--tpus", "3", "--yes", timeout=200)
    assert (result.returncode, pod.tpus(), keeper_pids(pod)) == (0, [], []), result.stderr
    assert states(pod, *pod.tpu) == {"1": "stopped", "2": "succeeded", "3": "stopped"}
