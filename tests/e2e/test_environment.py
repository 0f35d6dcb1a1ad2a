"""--env and --sudo: values arrive exact, and are written down nowhere."""

import os
import secrets
import shutil
from pathlib import Path

import pytest

from harness import wait_until

VALUES = [
    b"", b" spaces  kept ", b"a=b=c", b"it's \"quoted\"", b"$HOME `id` $(id) ${x} !!", b"back\\slash\\", b"~", b"*",
    b"two\nlines\n\n", b"\r\t", b"-n", "日本語".encode(), bytes(range(1, 256)), b"\xe6'\xff\\", b"x" * 100_000,
]
AS_EITHER_USER = pytest.mark.parametrize("flags", [[], pytest.param(["--sudo"], marks=pytest.mark.root)], ids=str)


@pytest.fixture
def pod(solo):
    return solo


def environment_seen(pod, *flags, env=None):
    result = pod.run(*pod.hosts, *flags, "--output", "first", "--command", "/usr/bin/env -0", env=env, text=False)
    assert result.returncode == 0, result.stderr
    return {os.fsdecode(name): value for name, _, value in (e.partition(b"=") for e in result.stdout.split(b"\0"))}


def files_holding(secret, *folders):
    paths = (Path(parent, name) for folder in folders for parent, _, names in os.walk(folder) for name in names)
    return [path for path in paths if path.is_file() and not path.is_symlink() and secret.encode() in path.read_bytes()]


def record_arguments(pod, *programs):
    """Catches the argv of children too short-lived for a process listing."""
    for program in filter(shutil.which, programs):
        pod.install(program, f'echo {program} "$@" >>~/argv\nexec {shutil.which(program)} "$@"')


def assert_written_nowhere(pod, secret):
    worker = pod.workers[0]
    assert [line for line in pod.client_processes() + worker.processes() if secret in line] == []
    assert files_holding(secret, pod.folder, worker.var_tmp) == []
    search = "grep -rlsFf - /tmp /dev/shm"
    assert worker.sh(search, input=secret).stdout + pod.sh(search, input=secret).stdout == ""
    assert secret not in worker.sshd_log()


@AS_EITHER_USER
def test_any_value_arrives_exact(pod, flags):
    given = {f"GIVEN_{index}": value for index, value in enumerate(VALUES)}
    local = {f"LOCAL_{index}": value for index, value in enumerate(VALUES)}
    entries = [name.encode() + b"=" + value for name, value in given.items()] + list(local)
    seen = environment_seen(pod, *flags, *(word for entry in entries for word in ("--env", entry)),
                            env={name: os.fsdecode(value) for name, value in local.items()})
    assert {name: seen.get(name) for name in given | local} == given | local


@pytest.mark.needs("fish")
def test_the_login_shell_parses_no_value(pod):
    pod.workers[0].set_login_shell(shutil.which("fish"))
    assert environment_seen(pod, "--env", "A=\\'(id) $x\\")["A"] == b"\\'(id) $x\\"


def test_names_that_a_shell_script_might_use_itself_arrive(pod):
    names = "run dir script name rank mark record status s at IFS PATH HOME TMPDIR PYTHONUNBUFFERED".split()
    seen = environment_seen(pod, *(f"--env={name}=/tmp" for name in names))
    assert {name: seen.get(name) for name in names} == dict.fromkeys(names, b"/tmp")


def test_nothing_else_travels_and_nothing_stays_for_the_next_run(pod):
    seen = environment_seen(pod, "--env", "WANTED", env={"WANTED": "1", "UNWANTED": "1"})
    assert seen["WANTED"] == b"1" and "UNWANTED" not in seen
    assert "WANTED" not in environment_seen(pod)


def test_layers_add_up_by_name(pod):
    (pod.cwd / "tpu-config.toml").write_text(
        'env = ["LOCAL", "A=file", "B=file", "C=file", "UNSET"]\n[profile.p]\nenv = ["B=profile", "C=profile"]\n'
    )
    seen = environment_seen(pod, "--profile", "p", "--env", "C=flag", "--env", "UNSET=flag", env={"LOCAL": "here"})
    expected = {"LOCAL": b"here", "A": b"file", "B": b"profile", "C": b"flag", "UNSET": b"flag"}
    assert {name: seen[name] for name in expected} == expected


@pytest.mark.parametrize("entry, said", [
    ("HF_TOKEN", "HF_TOKEN is not set"), ("1A=hunter2", "NAME=VALUE"), ("=hunter2", "NAME=VALUE"),
    ("sk-hunter2", "NAME=VALUE"), ("TPU_CONFIG_RANK=hunter2", "TPU_CONFIG_RANK"), ("UID=hunter2", "UID"),
])
def test_a_bad_entry_is_refused_without_showing_its_value(cli, entry, said):
    result = cli("--hosts", "worker.invalid", "--env", entry, "--command", "true")
    assert result.returncode == 2 and said in result.stderr
    assert "hunter2" not in result.stderr


def test_a_value_split_from_its_name_is_not_shown(cli):
    result = cli("--hosts", "worker.invalid", "--command", "true", "--env", "TOKEN", "hunter2", env={"TOKEN": "x"})
    assert result.returncode == 2 and "hunter2" not in result.stderr


@pytest.mark.parametrize("flag", ["--debug", "--show_config"])
def test_a_preview_names_variables_without_their_values(cli, flag):
    result = cli("--tpu_name", "t", "--env", "GIVEN=hunter2", "--env", "LOCAL", "--command", "true", flag,
                 env={"LOCAL": "hunter2"})
    assert result.returncode == 0
    assert "GIVEN" in result.stdout + result.stderr and "LOCAL" in result.stdout + result.stderr
    assert "hunter2" not in result.stdout + result.stderr


@pytest.mark.parametrize("target, flags", [
    ("hosts", ["--once", "--upload", "job.sh"]),
    ("hosts", ["--detach", "--timeout", "1h"]),
    pytest.param("hosts", ["--sudo", "--once"], marks=pytest.mark.root),
    pytest.param("tpu", [], marks=pytest.mark.gcloud),
], ids=str)
def test_a_secret_is_in_no_argv_log_or_file(pod, target, flags):
    secret, worker = secrets.token_hex(16), pod.workers[0]
    record_arguments(pod, "ssh", "rsync", "gcloud")
    (pod.cwd / "job.sh").write_text('#!/bin/bash\necho "${#TOKEN}" >up\nuntil [ -e go ]; do sleep 0.05; done\n')
    run = pod.start(*getattr(pod, target), *flags, "--env", "TOKEN", "--command_file", "job.sh", "--verbose",
                    *([] if "--detach" in flags else ["--log_dir", "logs"]), env={"TOKEN": secret})
    wait_until(lambda: (worker.home / "up").exists())
    assert_written_nowhere(pod, secret)
    worker.write("go", "")
    result = run.finish()
    assert result.returncode == 0 and secret not in result.stdout + result.stderr
    wait_until(lambda: not worker.processes())
    assert_written_nowhere(pod, secret)
    assert (worker.home / "up").read_text() == f"{len(secret)}\n"
    assert worker.address in (pod.client_home / "argv").read_text()


def test_the_search_finds_a_secret_that_is_put_in_a_command(pod):
    secret = secrets.token_hex(16)
    assert pod.run(*pod.hosts, "--command", f": {secret}").returncode == 0
    assert files_holding(secret, pod.workers[0].var_tmp)


def test_a_failing_step_is_reported_without_the_value(pod):
    result = pod.run(*pod.hosts, "--env", "TOKEN=hunter2", "--command", 'true; test -z "$TOKEN"; true')
    assert result.returncode == 1 and "$TOKEN" in result.stderr
    assert "hunter2" not in result.stderr
    assert files_holding("hunter2", pod.workers[0].var_tmp) == []


@pytest.mark.root
def test_sudo_runs_the_steps_as_root_with_the_users_home(pod):
    (pod.cwd / "job.sh").write_text('#!/bin/sh\necho "$(id -u) $HOME $PWD $TPU_CONFIG_RANK"; exit 7\n')
    result = pod.run(*pod.hosts, "--sudo", "--output", "first", "--command_file", "job.sh")
    assert result.stdout == "0 /home/tester /home/tester 0\n"
    assert result.returncode == 1 and "exit 7" in result.stderr


@pytest.mark.root
def test_sudo_that_wants_a_password_runs_nothing(pod):
    pod.workers[0].forbid_sudo()
    result = pod.run(*pod.hosts, "--sudo", "--command", "touch ~/ran")
    assert result.returncode == 1 and "password" in result.stderr
    assert not (pod.workers[0].home / "ran").exists()
