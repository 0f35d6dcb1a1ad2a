"""accelerate, jax, torch-xla and easydel: the real pip resolves among stand-ins for their packages."""

import pytest

from recipe_kit.repositories import GitRepository
from recipe_kit.wheels import Wheel, publish, source_tree

CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def off_the_tpu(name, version, variable, value, **details):
    """A wheel whose import fails unless a variable keeps it away from the TPU."""
    code = f"import os\nassert os.environ[{variable!r}] == {value!r}\n__version__ = {version!r}\n"
    return Wheel(name, version, files={f"{name}.py": code}, **details)


def jax(version, libtpu="libtpu"):
    return off_the_tpu("jax", version, "JAX_PLATFORMS", "cpu", extras={"tpu": [libtpu]})


def torch_xla(version):
    return off_the_tpu("torch_xla", version, "PJRT_DEVICE", "CPU", extras={"tpu": ["libtpu"]})


@pytest.mark.parametrize("name", ["accelerate", "jax"])
def test_a_version_a_range_and_the_latest(venv_host, name):
    wheels = [jax(version) if name == "jax" else Wheel(name, version) for version in ("1.0", "1.5", "2.0")]
    publish(venv_host, *wheels, Wheel("libtpu", "1"))
    for words, version in [(["version=1.0"], "1.0"), (["version=>=1,<2"], "1.5"), ([], "2.0")]:
        assert f"{name} {version}\n" in venv_host.succeeds(name, *words).stdout
        assert venv_host.installed()[name] == version


@pytest.mark.needs("git")
def test_accelerate_dev_follows_the_repository_under_one_version_number(venv_host):
    repository = GitRepository(venv_host, "https://github.com/huggingface/accelerate")
    for commit in ("first", "second"):
        wheel = Wheel("accelerate", "3.0.dev0", files={"accelerate.py": f"__version__ = '{commit}'"})
        repository.commit(source_tree(wheel))
        assert f"accelerate {commit}\n" in venv_host.succeeds("accelerate", "version=dev").stdout


def test_an_old_jax_gets_its_libtpu_from_google(venv_host):
    publish(venv_host, jax("0.4.30", libtpu="libtpu_nightly"))
    releases = "https://storage.googleapis.com/jax-releases/libtpu_releases.html"
    publish(venv_host, Wheel("libtpu_nightly", "0.1"), index=releases)
    venv_host.succeeds("jax")
    assert venv_host.installed() == {"jax": "0.4.30", "libtpu_nightly": "0.1"}


def test_a_jax_that_cannot_be_imported_fails_even_beside_a_folder_of_its_name(venv_host):
    publish(venv_host, Wheel("jax", "1.0", extras={"tpu": []}, files={"jax.py": "raise ImportError('no AVX')"}))
    venv_host.write("jax/__init__.py", "__version__ = 'a checkout'")
    assert "no AVX" in venv_host.fails("jax")


def test_torch_follows_torch_xla(venv_host):
    publish(venv_host, *map(torch_xla, ["2.5.0", "2.8.1"]), Wheel("libtpu", "1"))
    publish(venv_host, *(Wheel("torch", version) for version in ["2.5.0", "2.5.1", "2.8.0", "2.9.0"]))
    assert "torch 2.8.0 torch_xla 2.8.1" in venv_host.succeeds("torch-xla").stdout
    venv_host.succeeds("torch-xla", "version=2.5.0")
    assert venv_host.installed() == {"torch": "2.5.0", "torch_xla": "2.5.0", "libtpu": "1"}


def test_no_wheel_of_torch_xla_points_at_python_3_11(venv_host):
    assert "3.11 is safe" in venv_host.fails("torch-xla")


def easydel(version, code="raise SystemExit('imported')"):
    extras = {"tpu": ["jax[tpu]"], "torch": ["torch==2.6.0"], "tensorflow": ["tensorflow"]}
    return Wheel("easydel", version, requires=["jax<2"], extras=extras, files={"easydel.py": code})


@pytest.fixture
def easydel_host(venv_host):
    publish(venv_host, easydel("0.2"), jax("1.0"), jax("2.0"), Wheel("libtpu", "1"), Wheel("tensorflow", "2.19"))
    for torch, vision in [("2.6.0", "0.21"), ("2.9.0", "0.24")]:
        for index, local in [("https://pypi.org/simple", ""), (CPU_INDEX, "+cpu")]:
            pin = [f"torch=={torch}"]
            wheels = [("torch", torch, []), ("torchvision", vision, pin), ("torchaudio", torch, pin)]
            publish(venv_host, *(Wheel(name, number + local, needs) for name, number, needs in wheels), index=index)
    return venv_host


def test_easydel_from_pypi_with_cpu_torch_and_a_jax_that_it_accepts(easydel_host):
    assert "easydel 0.2 jax 1.0 torch 2.9.0+cpu" in easydel_host.succeeds("easydel").stdout
    assert easydel_host.pip_calls()[0]["args"] == ["install", "--upgrade", "pip"]
    wanted = {"libtpu": "1", "torchvision": "0.24+cpu", "torchaudio": "2.9.0+cpu"}
    assert wanted.items() <= easydel_host.installed().items()


def test_the_torch_that_an_easydel_extra_pins_is_kept_and_matched(easydel_host):
    easydel_host.succeeds("easydel", "extras=torch,tensorflow")
    wanted = {"torch": "2.6.0+cpu", "torchvision": "0.21+cpu", "tensorflow": "2.19", "libtpu": "1"}
    assert wanted.items() <= easydel_host.installed().items()


@pytest.mark.needs("git")
def test_easydel_from_github_replaces_a_release_of_the_same_number(easydel_host):
    repository = GitRepository(easydel_host, "https://github.com/erfanzar/easydel.git")
    repository.commit(source_tree(easydel("0.2", code="print('head')")))
    easydel_host.sh("venv/bin/python -m pip install --no-deps easydel")
    easydel_host.succeeds("easydel", "source=github")
    assert easydel_host.sh("venv/bin/python -m easydel") == "head"


def test_easydel_refuses_an_old_python_before_installing(venv_host):
    (site,) = venv_host.home.glob("venv/lib/*/site-packages")
    venv_host.write(site / "old.pth", "import sys; sys.version_info = (3, 10, 12)\n")
    assert "needs Python 3.11 to 3.13" in venv_host.fails("easydel")
    assert venv_host.pip_calls() == []
