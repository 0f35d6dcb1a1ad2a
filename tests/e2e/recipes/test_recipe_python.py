"""The python recipe, with the real venv module; test_recipe_uv.py has the real uv."""

import pytest

from recipe_kit.host import HOME

WHICH_PYTHON = ["--command", "python -c 'import sys; print(\"running in\", sys.prefix)'"]


def test_makes_a_venv_then_reuses_it(host):
    version = host.sh("python3 -c 'import sysconfig; print(sysconfig.get_python_version())'")
    recipe = ["python", f"version={version}", "path=my env"]
    result = host.succeeds(*recipe, *WHICH_PYTHON, "--command", "pip --version")
    assert f"Python {version}." in result.stdout
    assert f"running in {HOME}/my env" in result.stdout
    assert f"from {HOME}/my env/lib" in result.stdout

    made = (host.home / "my env/pyvenv.cfg").stat().st_mtime_ns
    assert f"running in {HOME}/my env" in host.succeeds(*recipe, *WHICH_PYTHON).stdout
    assert (host.home / "my env/pyvenv.cfg").stat().st_mtime_ns == made


def test_the_folder_is_path_then_the_venv_flag_then_the_active_venv_then_the_default(venv_host):
    venv_host.sh("for name in given flag active; do cp -a venv $name; done")
    active = ["--env", f"VIRTUAL_ENV={HOME}/active"]
    choices = {
        "given": ["path=given", "--venv", "flag", *active],
        "flag": ["--venv", "flag", *active],
        "active": active,
        "venv": [],
    }
    for folder, words in choices.items():
        assert f"running in {HOME}/{folder}\n" in venv_host.succeeds("python", *words, *WHICH_PYTHON).stdout


def test_leaves_only_the_activation_behind(venv_host):
    state = "{ pwd; set +o; trap; compgen -A function -A variable | grep -vx -e VIRTUAL_ENV -e PIPESTATUS; }"
    result = venv_host.pod.run(
        *venv_host.pod.hosts, "--command", f"{state} >before", "--recipe", "python", "--command", f"{state} >after"
    )
    assert result.returncode == 0, result.stderr
    assert (venv_host.home / "after").read_text() == (venv_host.home / "before").read_text()


def test_a_venv_of_another_version_is_refused_and_kept(venv_host):
    # 3.1 is a prefix of the version that is there.
    assert "not 3.1; remove it" in venv_host.fails("python", "version=3.1")
    assert (venv_host.home / "venv/bin/activate").exists()


def test_a_folder_with_other_content_is_refused(host):
    host.write("project/train.py", "")
    assert "is not a venv" in host.fails("python", "path=project")
    assert host.sh("ls -A project") == "train.py"


def test_a_venv_whose_python_is_gone_is_named(venv_host):
    venv_host.sh("ln -sf /gone venv/bin/python")
    assert "has lost its Python" in venv_host.fails("python")


@pytest.mark.parametrize("version", ["--help", "3.11; touch ran"])
def test_refuses_what_is_not_a_version(host, version):
    assert "is not a version" in host.fails("python", f"version={version}")


@pytest.mark.parametrize("recipe, version", [("python", "3.12"), ("jax", "3.12"), ("torch-xla", "3.11")])
def test_asks_uv_for_the_recipes_python_where_the_system_cannot_make_one(host, recipe, version):
    host.program(f"python{version}", "exit 1")
    host.program("uv", 'echo "$UV_PYTHON_PREFERENCE $*" >uv-call; exit 2')
    host.fails(recipe)
    call = host.sh("cat uv-call")
    assert call.startswith("only-managed venv ")
    assert call.endswith(f" --python {version} {HOME}/venv")


def test_a_failed_download_of_uv_stops_the_recipe(host):
    stderr = host.fails("python", "version=3.99")
    assert "curl: no network" in stderr
    assert "uv: command not found" not in stderr
