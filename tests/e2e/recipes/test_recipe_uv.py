"""The recipes that need the conda environment's real uv or its Python, which is not the system's."""

import pytest

from recipe_kit.host import HOME, Host
from recipe_kit.wheels import Wheel, publish

pytestmark = pytest.mark.ray

UV_CONFIG = f"""\
offline = true
python-downloads = "never"
index = [{{ url = "file://{HOME}/web/pypi.org/simple", default = true }}]
"""

PROJECT = """\
[project]
name = "project"
version = "1"
requires-python = ">=3.10"
dependencies = ["alpha"]
optional-dependencies = { x = ["beta"], y = ["gamma"], z = ["delta"] }
"""


@pytest.fixture
def host(make_pod, conda_env):
    """uv is not installed, but its installer can be fetched; uv's download of a Python is the conda one."""
    host = Host(make_pod(workers=1, share=[conda_env]))
    installer = f'[ "$UV_NO_MODIFY_PATH" ] && ln -s {conda_env}/bin/uv "$UV_INSTALL_DIR"'
    host.program("curl", f"[[ $* == *' https://astral.sh/uv/install.sh' ]] && echo '{installer}'")
    host.write(".config/uv/uv.toml", UV_CONFIG)
    version = host.sh(f"{conda_env}/bin/python --version").split()[1]
    download = f".local/share/uv/python/cpython-{version}-linux-$(uname -m)-gnu"
    host.sh(f"mkdir -p {download}; ln -s {conda_env}/{{bin,lib}} {download}")
    host.program("python3.12", "exit 1")
    (pip,) = conda_env.glob("lib/python3.12/ensurepip/_bundled/pip-*.whl")
    host.write("web/pypi.org/simple/pip/index.html", f'<a href="file://{pip}">{pip.name}</a>')
    publish(host, *(Wheel(name, "1.0") for name in ("alpha", "beta", "gamma", "delta")))
    return host


@pytest.fixture
def project(host, conda_env):
    host.write("my project/pyproject.toml", PROJECT)
    host.sh(f"cd 'my project'; {conda_env}/bin/uv lock")
    publish(host, Wheel("alpha", "2.0"))


def test_python_installs_uv_where_the_system_cannot_make_the_venv(host, conda_env):
    for _ in range(2):
        result = host.succeeds("pip", "packages=alpha")
        assert "Python 3.12." in result.stdout
    assert host.installed() == {"alpha": "1.0"}
    assert host.sh("realpath venv/bin/python") == str(conda_env / "bin/python3.12")


def test_uv_sync_installs_the_locked_versions_and_activates_them(host, project):
    for _ in range(2):
        command = "python -c 'import alpha, os; print(alpha.__version__, \"from\", os.getcwd())'"
        result = host.succeeds("uv-sync", "path=my project", "extras=x,y", "--command", command)
        assert f"in {HOME}/my project/.venv, synced by uv " in result.stdout
        assert f"1.0 from {HOME}\n" in result.stdout
    assert host.installed("my project/.venv") == {"alpha": "1.0", "beta": "1.0", "gamma": "1.0"}


def test_a_later_recipe_adds_to_the_venv_of_uv_sync(host, project):
    host.succeeds("uv-sync", "path=my project", "--recipe", "pip", "packages=delta")
    assert host.installed("my project/.venv") == {"alpha": "1.0", "delta": "1.0"}


def test_uv_sync_fills_the_folder_of_the_venv_flag(host, project):
    host.succeeds("uv-sync", "path=my project", "--venv", "elsewhere")
    assert host.installed("elsewhere") == {"alpha": "1.0"}


def test_uv_sync_refuses_a_stale_or_missing_lock(host, project):
    host.write("my project/pyproject.toml", PROJECT.replace('["alpha"]', '["alpha>=2"]'))
    assert "needs to be updated" in host.fails("uv-sync", "path=my project")
    host.sh("rm 'my project/uv.lock'")
    assert "has no uv.lock" in host.fails("uv-sync", "path=my project")


def test_torch_xla_finds_libpython_now_and_in_later_runs(host):
    needs_libpython = "assert 'libpython3.12.so' in open('/proc/self/maps').read()\n__version__ = '2.8.0'\n"
    torch_xla = Wheel("torch_xla", "2.8.0", extras={"tpu": []}, files={"torch_xla.py": needs_libpython})
    publish(host, torch_xla, Wheel("torch", "2.8.0"))
    host.succeeds("python")
    host.watch_pip()
    assert "libpython" not in host.sh("venv/bin/python -c 'print(open(\"/proc/self/maps\").read())'")
    host.succeeds("torch-xla")
    assert host.sh("venv/bin/python -c 'import torch_xla; print(torch_xla.__version__)'") == "2.8.0"
