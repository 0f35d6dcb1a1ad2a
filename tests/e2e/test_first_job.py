"""What a newcomer meets: init, --debug on a terminal, exec and ssh-config."""

import re
import shlex
import tomllib

import pytest
from standin import names

from harness import wait_until
from harness.scripts import AWAIT_GO, lines

FIRST_POD = ["--tpu_name", names.TPU, "--tpu_zone", names.ZONE, "--tpu_type", "v4-8"]
PLAIN = {"NO_COLOR": "1", "TERM": "xterm"}


def on_terminal(pod, *args):
    result = pod.start(*args, terminal=True, env=PLAIN).finish()
    assert result.returncode == 0, result.stdout
    return result.stdout.splitlines()


def test_init_needs_the_pod_and_overwrites_nothing(cli):
    missing = cli("init", "--tpu_name", "t")
    assert missing.returncode == 2 and "--tpu_zone" in missing.stderr and "--tpu_type" in missing.stderr
    assert list(cli.cwd.iterdir()) == []
    assert cli("init", *FIRST_POD, "--spot", env={"CLOUDSDK_CORE_PROJECT": "of-gcloud"}).returncode == 0
    written = (cli.cwd / "tpu-config.toml").read_text()
    assert tomllib.loads(written).items() >= {"project": "of-gcloud", "spot": True}.items()
    assert cli("init", *FIRST_POD, "--project", "p").returncode == 2
    assert (cli.cwd / "tpu-config.toml").read_text() == written


def test_init_asks_on_a_terminal_and_its_plan_fits_the_screen(solo):
    (solo.cwd / "train.py").touch()
    init = solo.start("init", "--tpu_name", "t", "--project", "p", terminal=True)
    for question, answer in (("zone", names.ZONE), ("type", "v4-12"), ("not a known type", "v4-8")):
        init.stdout.read_until(question)
        init.write(answer + "\n")
    assert init.wait() == 0
    screen = on_terminal(solo, "--profile", "train", "--debug")
    plan = "\n".join(screen[: screen.index("")])
    assert len(screen) <= 30 and "warning" not in plan and "\x1b" not in plan
    assert re.findall(r"^  ([$-] \w+)", plan, re.M) == ["$ CREATE", "- REPLACE", "- DELETE"]
    assert all(part in " ".join(plan.split()) for part in ("v4-8, NOT spot", "without limit", "every 10m", "15m later"))
    assert "    recipe jax" in screen and '    python train.py "$@"' in screen
    assert not any("conda" in line for line in screen)
    assert any("$ KEEP" in line for line in on_terminal(solo, "--profile", "train", "--no_delete_after", "--debug"))


def test_a_terminal_gets_the_users_own_steps_and_verbose_unfolds_the_rest(solo):
    (solo.cwd / "setup.sh").write_text("#!/bin/bash\necho one\necho '\x1b[2Khidden'\n")
    flags = [*solo.tpu, "--command_file", "setup.sh", "--debug"]
    command, _, *steps, last = on_terminal(solo, *flags)
    assert command.startswith("gcloud compute tpus tpu-vm ssh") and "--command SCRIPT" in command
    assert [step.strip() for step in steps] == ["# setup.sh", "#!/bin/bash", "echo one", r"echo '\x1b[2Khidden'"]
    assert re.match(r"\d+ lines .* folded; --verbose shows them", last)
    assert on_terminal(solo, *flags, "--verbose") == solo.run(*flags).stdout.splitlines()


@pytest.mark.gcloud
def test_from_a_train_py_to_a_finished_job_and_no_tpu(make_pod):
    pod = make_pod(1, absent=True)
    (pod.cwd / "train.py").write_text("print('trained')\n")
    *_, see_plan, launch = pod.run("init", *FIRST_POD).stdout.splitlines()
    # The pod has no package index to install from.
    config = pod.cwd / "tpu-config.toml"
    venv = 'commands = ["python3 -m venv --without-pip ~/venv"]'
    config.write_text("settle = '1s'\n" + re.sub(r"recipes = .*", venv, config.read_text()))
    plan = pod.run(*shlex.split(see_plan)[1:])
    assert plan.returncode == 0 and "warning" not in plan.stderr and not pod.creates()
    assert pod.run(*shlex.split(launch)[1:], timeout=180).returncode == 0
    wait_until(lambda: pod.deletes() and not pod.tpus(), timeout=180)
    assert pod.run("logs", "train").stdout == "[0] trained\n"


def test_exec_runs_beside_the_job_with_its_folder_venv_and_variables(pod):
    for worker in pod.workers:
        worker.write("venv/bin/activate", "export VIRTUAL_ENV=~/venv\n")
    (pod.cwd / "job.sh").write_text(f"#!/bin/bash\n{AWAIT_GO}\n")
    profile = "[profile.train]\nname = 'train'\nvenv = 'venv'\nenv = ['A=1']\ncommand_file = 'job.sh'\ndetach = true\n"
    (pod.cwd / "tpu-config.toml").write_text(profile)
    assert pod.run(*pod.hosts, "--profile", "train").returncode == 0
    kept = "setup = 'absent'\nupload = ['absent']\nrestarts = 3\nreplace = true\n"
    (pod.cwd / "tpu-config.toml").write_text(profile + kept)
    beside = ["exec", *pod.hosts, "--profile", "train", "--worker", "1"]
    result = pod.run(*beside, "--", "sh", "-c", "echo $PWD $VIRTUAL_ENV $A")
    assert lines(result) == ["[1] /home/tester /home/tester/venv 1"]
    pdb = pod.start(*beside, "--interactive", "1", "--", "sh", "-c", "test -t 0 && echo ready && read a; exit $a", terminal=True)
    pdb.stdout.read_until("ready")
    pdb.write("7\n")
    assert "exit 7" in pdb.stdout.read() and pdb.wait() == 1
    assert re.search(r"train .*running \[0-1\]", pod.run("runs", *pod.hosts).stdout)


@pytest.mark.parametrize("keys, folder", [
    ("commands = ['ls']", "/usr/share"), ("upload = ['.']", "~"), ("recipes = ['jax']", "~"),
    ("command_file = 'script'", "~"), ("command_file = 'list'", "/usr/share"), ("workdir = '/w'", "/w"),
])
def test_exec_starts_where_the_steps_do(cli, keys, folder):
    (cli.cwd / "script").write_text("#!/bin/sh\nls\n")
    (cli.cwd / "list").write_text("ls\n")
    (cli.cwd / "tpu-config.toml").write_text(f"tpu_name = 't'\n{keys}\n")
    assert f"'set -e; cd {folder}; pwd'" in cli("exec", "--debug", "--", "pwd").stdout


@pytest.mark.gcloud
def test_ssh_scp_and_rsync_reach_the_workers_by_the_printed_names(pod):
    printed = pod.run("ssh-config", *pod.tpu)
    assert printed.returncode == 0, printed.stderr
    (pod.cwd / "blocks").write_text(printed.stdout)
    (pod.cwd / "code").write_text("edited")
    result = pod.sh(f"""set -e
        ssh -F blocks {names.TPU} hostname
        scp -F blocks code {names.TPU}-w0:by-scp
        rsync -e 'ssh -F blocks' code {names.TPU}-w1:by-rsync""")
    assert (result.returncode, result.stdout) == (0, pod.workers[0].hostname + "\n"), result.stderr
    assert [(worker.home / name).read_text() for worker, name in zip(pod.workers, ("by-scp", "by-rsync"))] == ["edited"] * 2
    pod.recreate()
    stranger = pod.sh(f"ssh -F blocks {names.TPU} true")
    assert stranger.returncode == 255 and "Host key verification failed" in stranger.stderr
