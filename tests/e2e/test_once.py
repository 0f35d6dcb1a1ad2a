"""--once: the steps are skipped only where the very same work has succeeded."""

import pytest

from harness import wait_until

COUNT = "echo >>~/count"


def counts(pod):
    paths = [worker.home / "count" for worker in pod.workers]
    return [len(path.read_text()) if path.exists() else 0 for path in paths]


def runs_again(pod, *flags, env=None):
    before = counts(pod)
    result = pod.run(*pod.hosts, "--once", "--command", COUNT, *flags, env=env)
    assert result.returncode == 0, result.stderr
    ran = counts(pod) != before
    assert ran != ("skipped" in result.stderr)
    return ran


def test_only_new_or_failed_workers_do_the_work(make_pod):
    pod = make_pod(3)
    setup = [*pod.hosts, "--once", "--command", f"{COUNT}; test ! -e ~/broken"]
    broken = pod.workers[1].write("broken", "")
    assert pod.run(*setup, "--worker", "0-1").returncode == 1
    broken.unlink()
    second = pod.run(*setup)
    assert second.returncode == 0 and "[0] skipped" in second.stderr
    third = pod.run(*setup)
    assert third.returncode == 0 and "[0-2] skipped" in third.stderr
    assert counts(pod) == [1, 2, 1]


def test_another_string_runs(solo):
    assert runs_again(solo)
    assert not runs_again(solo)
    assert runs_again(solo, "--command", "true")
    assert runs_again(solo, "--workdir", "/tmp")
    assert runs_again(solo, "--command", ': "$@"', "--", "one")
    assert runs_again(solo, "--command", ': "$@"', "--", "another")
    assert not runs_again(solo, "--timeout", "1h", "--output", "fold", "--name", "setup")


def test_another_environment_runs(solo):
    assert runs_again(solo, "--env", "A=1", "--env", "B=2")
    assert not runs_again(solo, "--env", "B", "--env", "A=1", env={"B": "2"})
    assert runs_again(solo, "--env", "B", "--env", "A=1", env={"B": "3"})
    assert runs_again(solo, "--env", "A=1 B=2")


def test_other_uploaded_content_runs(solo):
    (solo.cwd / "proj").mkdir()
    file = solo.cwd / "proj/requirements.txt"
    file.write_text("jax==1")
    assert runs_again(solo, "--upload", "proj")
    file.write_text("jax==1")
    assert not runs_again(solo, "--upload", "proj")
    file.write_text("jax==2")
    assert runs_again(solo, "--upload", "proj")
    file.chmod(0o755)
    assert runs_again(solo, "--upload", "proj")
    file.rename(file.with_name("renamed.txt"))
    assert runs_again(solo, "--upload", "proj")
    assert runs_again(solo, "--upload", "proj:elsewhere")


def test_a_skipped_run_still_uploads(solo):
    (solo.cwd / "a").write_text("text")
    assert runs_again(solo, "--upload", "a")
    (solo.workers[0].home / "a").unlink()
    assert not runs_again(solo, "--upload", "a")
    assert (solo.workers[0].home / "a").read_text() == "text"


@pytest.mark.root
def test_as_root_it_is_other_work(solo):
    assert runs_again(solo)
    assert runs_again(solo, "--sudo")
    assert not runs_again(solo, "--sudo")


def test_without_the_flag_it_always_runs(solo):
    assert runs_again(solo)
    (solo.cwd / "tpu-config.toml").write_text("once = true\n")
    assert solo.run(*solo.hosts, "--no_once", "--command", COUNT).returncode == 0
    assert counts(solo) == [2]


def test_a_mark_outlasts_a_reboot_but_not_the_pod(solo):
    assert runs_again(solo)
    solo.workers[0].reboot()
    assert not runs_again(solo)
    solo.recreate()
    solo.trust_host_keys()
    assert runs_again(solo)


def test_a_stopped_run_that_exits_0_has_not_succeeded(solo):
    setup = [*solo.hosts, "--once", "--command", f"trap 'exit 0' TERM; {COUNT}; [ -e ~/go ] || {{ sleep 600 & wait; }}"]
    assert solo.run(*setup, "--detach").returncode == 0
    wait_until(lambda: "sleep 600" in solo.workers[0].processes())
    assert solo.run("stop", *solo.hosts).returncode == 0
    solo.workers[0].write("go", "")
    assert solo.run(*setup).returncode == 0
    assert counts(solo) == [2]


def test_a_detached_run_leaves_a_mark_and_a_skipped_one_can_be_attached(solo):
    setup = [*solo.hosts, "--once", "--detach", "--command", COUNT]
    assert solo.run(*setup).returncode == 0
    wait_until(lambda: not solo.workers[0].processes())
    second = solo.run(*setup)
    assert second.returncode == 0 and "skipped" in second.stderr
    assert solo.run("attach", second.stdout.strip(), *solo.hosts).returncode == 0
    assert counts(solo) == [1]
    assert "started on 0 workers" not in second.stderr


def test_marks_are_salted_on_each_worker(pod):
    assert runs_again(pod, "--env", "PIN=1234")
    first, second = ({path.name for path in worker.var_tmp.glob("*/once/*")} - {"salt"} for worker in pod.workers)
    assert len(first) == len(second) == 1 and first != second


def test_a_salt_that_a_power_cut_emptied_is_made_again(solo):
    assert runs_again(solo)
    solo.workers[0].sh("truncate -s 0 /var/tmp/tpu-config-*/once/salt").check_returncode()
    assert [runs_again(solo), runs_again(solo)] == [True, False]


@pytest.mark.parametrize("flags", [["--upload", "input"], ["--command_file", "input"]], ids=str)
@pytest.mark.parametrize("undone_by", [["--once"], []], ids=str)
def test_other_content_cancels_an_earlier_success(solo, flags, undone_by):
    file = solo.cwd / "input"
    file.write_text(": 1")
    assert runs_again(solo, *flags)
    file.write_text(": 2")
    assert solo.run(*solo.hosts, *undone_by, "--command", COUNT, *flags).returncode == 0
    file.write_text(": 1")
    assert [runs_again(solo, *flags), runs_again(solo, *flags)] == [True, False]


def test_other_recipe_parameters_cancel_it_and_other_variables_do_not(solo):
    (solo.cwd / "own.toml").write_text("script = 'true'\n[parameters.version]\nhelp = 'which'\ndefault = '1'\n")
    ran = lambda version, value: runs_again(solo, "--env", f"A={value}", "--recipe", "own.toml", f"version={version}")
    assert [ran(1, "a"), ran(1, "b"), ran(1, "a")] == [True, True, False]
    assert [ran(2, "a"), ran(1, "a"), ran(1, "b")] == [True, True, True]
