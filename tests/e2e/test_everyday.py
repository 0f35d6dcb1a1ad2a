"""Small conveniences: dotenv, exclusions, conda, patterns, bare words, a config above, and shell's setting."""

import os

import pytest

from harness.scripts import lines

TPU = ["--tpu_name", "t"]


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_an_env_file_arrives_and_env_wins(solo):
    (solo.cwd / ".env").write_bytes(b"\xef\xbb\xbf# keys\r\nexport A='x y' # why\r\n\r\nB = 1\r\nC=\"${B}\\t2\"")
    flags = [*solo.hosts, "--env_file", ".env", "--env", "B=flag", "--command", 'echo "$A|$B|$C"']
    assert solo.run(*flags).stdout == "[0] x y|flag|1\t2\n"
    assert "x y" not in "".join(solo.run(*flags, "--debug").stderr)


def test_upload_exclude(solo):
    for name in ("a.py", "a.pyc", "pkg/b.pyc", "pkg/data", "data/big", "pkg/out/x", "out/x", "docs/deep/er/a.png"):
        (solo.cwd / "proj" / name).parent.mkdir(parents=True, exist_ok=True)
        (solo.cwd / "proj" / name).touch()
    flags = [word for pattern in ("*.pyc", "data/", "/out", "docs/**/*.png") for word in ("--upload_exclude", pattern)]
    assert solo.run(*solo.hosts, "--upload", "proj", *flags).returncode == 0
    assert files(solo.workers[0].home / "proj") == {"a.py", "pkg/data", "pkg/out/x"}


@pytest.mark.parametrize("recipe", [[], ["--recipe", "python"]], ids=str)
def test_venv_takes_a_conda_environment(solo, recipe):
    (worker,) = solo.workers
    worker.write("my env/conda-meta/history", "")
    worker.write("my env/bin/python", "#!/bin/sh\necho conda python\n", mode=0o755)
    worker.write("my env/etc/conda/activate.d/a.sh", "export HOOK=ran\n")
    result = solo.run(*solo.hosts, "--venv", "my env", *recipe, "--command", "python; echo $HOOK $CONDA_PREFIX")
    assert result.stdout.endswith("[0] conda python\n[0] ran /home/tester/my env\n"), result.stderr


def test_fetch_takes_a_pattern(solo):
    for name in ("ckpt/1/m.json", "ckpt/2/m.json", "ckpt/2/weights", "ckpt/a b/m.json"):
        solo.workers[0].write(name, "")
    assert solo.run("fetch", "~/ckpt/*/m.json", "out", *solo.hosts).returncode == 0
    assert files(solo.cwd / "out/0") == {"1/m.json", "2/m.json", "a b/m.json"}
    nothing = solo.run("fetch", "ckpt/*.pt", "out", *solo.hosts, "--allow_missing")
    assert nothing.returncode == 1 and "it has no ckpt/*.pt" in nothing.stderr


def test_fetch_can_succeed_when_only_some_have_the_file(pod):
    pod.workers[0].write("model", "")
    strict = pod.run("fetch", "model", "out", *pod.hosts)
    assert strict.returncode == 1 and "--allow_missing" in strict.stderr
    result = pod.run("fetch", "model", "out", *pod.hosts, "--allow_missing")
    assert result.returncode == 0 and "[1] has no model" in result.stderr


def test_bare_words_run_as_they_are(solo):
    assert solo.run(*solo.hosts, "--", "printf", "<%s>", "a b", "$HOME;").stdout == "[0] <a b><$HOME;>\n"


@pytest.mark.parametrize("theirs, ours", [("kill", "stop"), ("ssh", "shell"), ("top", "status"), ("tail", "logs")])
def test_another_tools_verb_points_to_ours(cli, theirs, ours):
    result = cli(theirs, "train", *TPU)
    assert result.returncode == 2 and result.stderr.splitlines() == [result.stderr.strip()] and f"tpu-config {ours}" in result.stderr


@pytest.fixture
def below(cli):
    """Puts `cli` two folders below the root of a checkout, and gives that root's config file."""
    root = cli.cwd
    (root / ".git").mkdir()
    cli.cwd = root / "src/deep"
    cli.cwd.mkdir(parents=True)
    return root / "tpu-config.toml"


def test_a_config_is_sought_above_only_if_no_pod_is_named(cli, below):
    below.write_text("tpu_name = 'above'\n[profile.a]\ncommand_file = 'a.sh'\n")
    below.with_name("a.sh").write_text("echo from-a\n")
    shown = cli("--profile", "a", "--debug").stdout
    assert "ssh above" in shown and "from-a" in shown
    assert "no config file has [profile.a]" in cli(*TPU, "--profile", "a", "--debug").stderr
    (cli.cwd.parent / ".git").mkdir()
    assert "no TPU is named" in cli("--debug", "--", "ls").stderr


@pytest.mark.parametrize("line, said", [("hosts = ['a']", "may not set hosts"), ("env_file = ['.env']", "only in a [profile")])
def test_a_config_above_is_trusted_no_more(cli, below, line, said):
    below.write_text(line)
    assert said in cli("--debug", "--", "ls").stderr


@pytest.mark.root
def test_a_config_above_must_be_the_users_own(cli, below):
    if os.getuid() != 0:
        pytest.skip("needs to give a file away")
    below.write_text("tpu_name = 'above'\n")
    os.chown(below, 4242, 4242)
    result = cli("--debug", "--", "ls")
    assert result.returncode == 2 and "belongs to another user" in result.stderr


def test_shell_has_the_profiles_folder_venv_and_variables_and_the_rank(pod):
    worker = pod.workers[1]
    worker.write("venv/bin/activate", "export VIRTUAL_ENV=~/venv\n")
    worker.write("my project/a", "")
    (pod.cwd / "tpu-config.toml").write_text("[profile.a]\nworkdir = 'my project'\nvenv = 'venv'\nenv = ['TOKEN', 'UNSET']\n")
    look = "echo $PWD $VIRTUAL_ENV $TOKEN $TPU_CONFIG_RANK; cat /proc/[0-9]*/cmdline | grep -ac hunter[2]\n"
    result = pod.run("shell", *pod.hosts, "--profile", "a", "--worker", "1", input=look, env={"TOKEN": "hunter2"})
    assert lines(result) == ["/home/tester/my project /home/tester/venv hunter2 1", "0"] and "UNSET is not set" in result.stderr
    assert pod.run("shell", *pod.hosts, input="echo $TPU_CONFIG_RANK $TPU_CONFIG_SIZE\n").stdout == "0 2\n"
