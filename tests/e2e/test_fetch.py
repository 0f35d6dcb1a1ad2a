"""fetch: each worker's files land in DIR/WORKER/, and nowhere else."""

import os
import shutil

import pytest


@pytest.fixture
def pod(solo):
    return solo


def tree(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def fetch(pod, *args):
    result = pod.run("fetch", *pod.hosts, *args)
    assert result.returncode == 0, result.stderr
    return result


def test_each_worker_gets_a_folder_of_its_own(make_pod):
    pod = make_pod(3)
    for worker in pod.workers:
        worker.write("my logs/deep/loss.txt", worker.hostname)
    fetch(pod, "my logs", "new/out dir", "--worker", "0,2")
    assert tree(pod.cwd) == {f"new/out dir/{i}/my logs/deep/loss.txt": pod.workers[i].hostname for i in (0, 2)}


@pytest.mark.parametrize("remote, arrives", [
    ("logs/a", "a"), ("logs/", "logs/a"), ("~/logs", "logs/a"), ("/home/tester/logs/a", "a"), ("~", "logs/a"),
    ("../tester/logs", "logs/a"), ("logs/..", "logs/a"),
])
def test_the_ways_to_name_a_path(pod, remote, arrives):
    pod.workers[0].write("logs/a", "text")
    fetch(pod, remote, "out")
    assert tree(pod.cwd) == {f"out/0/{arrives}": "text"}


@pytest.mark.parametrize("name", ["#1", "new\nline", "it's $(x) \"y\"", "run[1]", "run*", "back\\slash"])
def test_an_odd_name_is_taken_literally(pod, name):
    pod.workers[0].write(f"{name}/{name}", "right")
    for decoy in (f"run1/{name}", "run1/run1", f"{name}/run1"):
        pod.workers[0].write(decoy, "what a pattern would match")
    fetch(pod, f"{name}/{name}", "12:30")
    assert tree(pod.cwd) == {f"12:30/0/{name}": "right"}


def test_a_worker_without_the_path_fails_and_the_others_deliver(make_pod):
    pod = make_pod(2)
    pod.workers[0].write("checkpoint", "text")
    result = pod.run("fetch", *pod.hosts, "checkpoint", "out")
    assert result.returncode == 1
    assert "[1] failed: it has no checkpoint" in result.stderr
    assert tree(pod.cwd) == {"out/0/checkpoint": "text"}


@pytest.mark.parametrize("maker", ["touch", "mkdir"])
def test_what_cannot_be_read_is_a_failure_that_names_it(pod, maker):
    pod.workers[0].write("logs/open", "text")
    pod.workers[0].sh(f"{maker} logs/closed; chmod 0 logs/closed").check_returncode()
    result = pod.run("fetch", *pod.hosts, "logs", "out")
    assert result.returncode == 1 and "closed" in result.stderr
    assert tree(pod.cwd) == {"out/0/logs/open": "text"}


def test_a_second_fetch_brings_the_changes_and_deletes_nothing(pod):
    for name in ("same", "grown", "removed"):
        pod.workers[0].write(f"logs/{name}", "1")
    fetch(pod, "logs", "out")
    pod.workers[0].sh("printf 2 >>logs/grown; rm logs/removed").check_returncode()
    assert "fetched 1 changed file," in fetch(pod, "logs", "out").stderr
    assert tree(pod.cwd / "out/0/logs") == {"same": "1", "grown": "12", "removed": "1"}


@pytest.mark.parametrize("target", ["step-100", "/home/tester/step-100"])
def test_a_link_that_is_asked_for_by_name_brings_its_content(pod, target):
    pod.workers[0].write("step-100/weights", "text")
    (pod.workers[0].home / "latest").symlink_to(target)
    fetch(pod, "latest", "out")
    assert (pod.cwd / "out/0/latest/weights").read_text() == "text"


def test_links_never_lead_a_fetch_out_of_its_folder(pod):
    worker, outside = pod.workers[0], pod.cwd / "outside"
    outside.mkdir()
    worker.write("logs/real", "text")
    worker.sh(f"cd logs; ln -s real near; ln -s {outside} whole; ln -s ../../../outside up").check_returncode()
    fetch(pod, "logs", "out")
    assert os.readlink(pod.cwd / "out/0/logs/near") == "real"

    worker.sh("cd logs; rm whole up; mkdir whole up; echo >whole/a; echo >up/a").check_returncode()
    fetch(pod, "logs", "out")
    assert set(tree(pod.cwd)) == {f"out/0/logs/{name}" for name in ("real", "near", "whole/a", "up/a")}


def test_a_link_that_is_left_out_is_mentioned(pod):
    pod.workers[0].write("logs/real", "text")
    (pod.workers[0].home / "logs/events").symlink_to("/home/tester/logs/real")
    result = fetch(pod, "logs", "out")
    assert not os.path.lexists(pod.cwd / "out/0/logs/events")
    assert "[0] left out 1 link" in result.stderr


@pytest.mark.parametrize("script, named", [
    ("ln -s ~/disk logs/far", "logs/far"), ("ln -s ../disk/a logs/far", "logs/far"), ("mkfifo logs/pipe", "logs/pipe"),
])
def test_what_no_copy_can_bring_is_named_and_is_no_success(pod, script, named):
    pod.workers[0].sh(f"mkdir logs disk; echo 1 >logs/loss; echo 2 >disk/a; {script}").check_returncode()
    result = pod.run("fetch", *pod.hosts, "logs", "out")
    assert result.returncode == 1 and f"left out {named}" in result.stderr
    assert tree(pod.cwd) == {"out/0/logs/loss": "1\n"}


def test_a_path_behind_a_closed_folder_is_not_called_missing(pod):
    pod.workers[0].sh("mkdir -p closed/deep; touch closed/deep/a; chmod 0 closed").check_returncode()
    result = pod.run("fetch", *pod.hosts, "closed/deep/a", "out")
    pod.workers[0].sh("chmod 700 closed")
    assert result.returncode == 1 and "closed: Permission denied" in result.stderr


@pytest.mark.parametrize("times", [("5", "5"), ("5.1", "5.2"), ("5.1", "5.1")], ids=str)
def test_a_file_that_differs_with_the_same_size_and_second_is_fetched(pod, times):
    for text, time in zip("12", times):
        pod.workers[0].sh(f"mkdir -p logs; printf {text} >logs/loss; touch -d @170000000{time} logs/loss")
        fetch(pod, "logs", "out")
        assert tree(pod.cwd) == {"out/0/logs/loss": text}


def test_a_program_stays_executable_but_not_setuid(pod):
    pod.workers[0].write("tool", "", mode=0o4755)
    fetch(pod, "tool", "out")
    assert (pod.cwd / "out/0/tool").stat().st_mode & 0o7100 == 0o100


@pytest.mark.needs("fish")
def test_a_chatty_fish_does_not_disturb_it(pod):
    pod.workers[0].set_login_shell(shutil.which("fish"))
    pod.workers[0].write(".config/fish/config.fish", "echo Welcome\n")
    pod.workers[0].write("it's here/a", "text")
    fetch(pod, "it's here/a", "out")
    assert tree(pod.cwd) == {"out/0/a": "text"}


@pytest.mark.parametrize("operands, named", [(["logs"], "DIR"), (["", "out"], "empty"), (["logs", "file"], "file")])
def test_bad_operands_are_refused(pod, operands, named):
    (pod.cwd / "file").touch()
    result = pod.run("fetch", *pod.hosts, *operands)
    assert result.returncode == 2 and named in result.stderr


def test_debug_writes_nothing(pod):
    pod.workers[0].write("a", "text")
    assert fetch(pod, "a", "out", "--debug").stderr.startswith("# ")
    assert list(pod.cwd.iterdir()) == []
