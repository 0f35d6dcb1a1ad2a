"""What the binary does before it starts anything: --debug, --show_config and bad input."""

import shutil
import subprocess
import tomllib

import pytest

TPU = ["--tpu_name", "t", "--tpu_zone", "z"]


def test_debug_prints_only_the_command(cli):
    result = cli(*TPU, "--use_alpha", "--command", "echo a", "echo b", "--dry-run")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == (
        "gcloud alpha compute tpus tpu-vm ssh t --zone z --command 'set -e; cd /usr/share; echo a; echo b' --worker all\n"
    )


@pytest.mark.needs("zsh")
def test_debug_gives_the_same_argv_in_bash_and_zsh(cli):
    text = "echo \"it's\" $HOME `id` !! \\n =x ~ * é \x1b[0m\t# end\n"
    shown = cli(*TPU, "--command_file", "-", "--debug", input=text).stdout
    argvs = [
        subprocess.run([shell, "-c", "gcloud() { printf '%s\\0' \"$@\"; }\n" + shown], capture_output=True, text=True)
        .stdout.split("\0")
        for shell in (shutil.which("bash"), shutil.which("zsh"))
    ]
    assert argvs[0] == argvs[1]
    assert len(argvs[0]) == 12 and text in argvs[0][8]


def test_debug_tells_the_rest_as_comments(cli):
    (cli.cwd / "code").mkdir()
    result = cli(*TPU, "--upload", "code", "--env", "TOKEN=hunter2", "--detach", "--command", "ls", "--debug")
    assert result.stdout.startswith("gcloud ") and result.stdout.count("\n") == 1
    assert [line.split()[:2] for line in result.stderr.splitlines()] == [["#", "upload"], ["#", "env"], ["#", "--detach:"]]
    assert "hunter2" not in result.stdout + result.stderr


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "no last newline": lambda text: text.rstrip("\n"),
    "all three": lambda text: "\ufeff" + text.rstrip("\n").replace("\n", "\r\n"),
}
FILES = {
    "s.sh": (["--command_file"], "#!/bin/bash\necho a \\\n  é\n"),
    "list.txt": (["--command_file"], "# c\n\ncat <<X\na\nX\n"),
    "c.toml": (["--config_file"], 'project = "p"\n\ncommands = ["""\na\nb"""]\n'),
    "c.yaml": (["--config_file"], "commands:\n\n- a\n- b\n"),
    "c.json": (["--config_file"], '{\n"commands": ["a"]\n}\n'),
    "r.toml": (["--recipe"], "script = '''\na\nb\n'''\n"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_as_people_save_it_gives_the_same_command(cli, name):
    flags, text = FILES[name]
    (cli.cwd / name).write_bytes(text.encode())
    clean = cli(*TPU, *flags, name, "--debug")
    assert clean.returncode == 0, clean.stderr
    for how, save in SAVED.items():
        (cli.cwd / name).write_bytes(save(text).encode())
        assert cli(*TPU, *flags, name, "--debug").stdout == clean.stdout, how
    (cli.cwd / name).write_bytes(text.encode("utf-16"))
    assert f"{name}: is UTF-16" in cli(*TPU, *flags, name, "--debug").stderr


def test_every_problem_is_told_at_once(cli):
    (cli.cwd / "tpu-config.toml").write_text("tpu_zon = 'z'\n")
    (cli.cwd / "empty.sh").write_text("\n")
    (cli.cwd / "folder").mkdir()
    files = ["--command_file", "empty.sh", "--command_file", "folder", "--command_file", "missing.sh"]
    result = cli(*files, "--comand", "--env", "UNSET", "--upload", "nothing")
    assert (result.returncode, result.stdout) == (2, "")
    for part in ("tpu-config.toml:1:", '"--command"?', "no TPU is named", "empty.sh: is empty", "folder: is a folder",
                 "missing.sh: No such file", "UNSET is not set", "nothing: no such file"):
        assert part in result.stderr


@pytest.mark.parametrize(
    "args, message",
    [
        ([], "no steps"),
        (["--command"], "needs a value"),
        (["--command", " "], "is empty"),
        (["--command", "ls", "--", "-l"], '"$@"'),
        (["--command_file", "/dev/zero"], "limit of 120 KiB"),
        (["--config_file", "/dev/zero"], "limit of 1.0 MiB"),
        (["--command_file", "/bin/true"], "binary"),
        (["--install_accelerate", "--accelerate_version", "1; id"], "not latest, dev"),
        (["--command", "ls", "--gcloud_only", "--worker", "1", "--sudo"], "gcloud alone cannot do --worker, --sudo"),
        (["--command", "ls", "--profile", "x"], "[profile.x]"),
        (["--command", "ls", "--tail", "3"], "is for tpu-config attach"),
        (["--command", "rm", "-rf", "x"], "one pair of quotes"),
        (["--command", "ls", "--ssh_flag", "Port=2"], "take that for the host"),
        (["--config_file", "/etc/os-release"], "end its name in .yaml"),
        (["--=x"], "unknown flag"),
        (["attach"], "a verb must be the first word"),
        (["--command", "ls"], "cloud.google.com/sdk/docs/install"),
    ],
)
def test_bad_input(cli, args, message):
    result = cli(*TPU, *args)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def alias_bomb(levels):
    rows = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 3000)}]" for n in range(1, levels + 1)]
    return "\n".join(["a0: &a0 x", *rows, f"commands: *a{levels}"])


HOSTILE = {
    "arrays.toml": "a = " + "[" * 100_000,
    "keys.toml": "a" + ".a" * 200_000 + " = 1",
    "tables.toml": "[a" + ".a" * 9_900 + "]",
    "lists.yaml": "a: " + "[" * 100_000,
    "blocks.yaml": "a:\n" + "- " * 100_000,
    "wide.yaml": alias_bomb(2),
    "deep.yaml": alias_bomb(9),
    "itself.yaml": "commands: &c [*c]",
    "lists.json": "[" * 100_000 + "]" * 100_000,
}


@pytest.mark.parametrize("name", HOSTILE)
def test_nesting_and_alias_bombs_are_refused(cli, name):
    (cli.cwd / name).write_text(HOSTILE[name])
    result = cli(*TPU, "--config_file", name, "--command", "ls", "--debug")
    assert result.returncode == 2
    assert result.stderr.startswith(f"tpu-config: {name}:") and len(result.stderr) < 500


def test_show_config_is_toml_with_origins(cli):
    (cli.cwd / "tpu-config.toml").write_text("\ntpu_name = 't'\n")
    shown = cli("--show_config", "--command", "echo 'a'").stdout
    assert tomllib.loads(shown)["commands"] == ["echo 'a'"]
    assert 'tpu_name = "t"  # tpu-config.toml:2' in shown


def test_help_and_version_work_beside_a_broken_config(cli):
    (cli.cwd / "tpu-config.toml").write_text("[")
    assert "Examples:" in cli("-h").stdout
    assert cli("--version").stdout.startswith("tpu-config 0.")


def test_recipes_are_listed_and_explained(cli):
    assert "free-tpu" in cli("recipes").stdout
    assert "Choices: pypi, github" in " ".join(cli("recipes", "easydel").stdout.split())
    assert cli("recipes", "nope").returncode == 2


def test_a_config_that_cannot_be_read_is_the_only_complaint(cli):
    (cli.cwd / "tpu-config.toml").write_text("tpu_name = 't\n")
    (complaint,) = cli("--profile", "train").stderr.splitlines()
    assert "tpu-config.toml:1: not valid TOML" in complaint


def test_the_case_of_a_configs_ending_does_not_matter(cli):
    (cli.cwd / "POD.YAML").write_text("tpu_name: t\ncommands: [ls]\n")
    assert cli("--config_file", "POD.YAML", "--debug").returncode == 0
