"""The dali recipe, with the real pip and stand-ins for NVIDIA's programs and packages."""

import pytest

from recipe_kit.wheels import Wheel, publish

pytestmark = pytest.mark.needs("dpkg-query")

NVCC = "echo 'Cuda compilation tools, release 12.4, V12.4.131'"
NVIDIA_SMI = "echo '| NVIDIA-SMI 580.65    Driver Version: 580.65    CUDA Version: 13.0     |'"
INDEXES = {"cuda110": "https://developer.download.nvidia.com/compute/redist"} | dict.fromkeys(
    ["cuda120", "cuda130"], "https://pypi.nvidia.com"
)


@pytest.fixture
def host(host):
    host.make_venv()
    for build, index in INDEXES.items():
        dali = Wheel(f"nvidia_dali_{build}", "1.5", files={"nvidia/dali/__init__.py": "__version__ = '1.5'"})
        plugin = {"nvidia/dali/plugin/tf.py": "import tensorflow"}
        plugins = [Wheel(f"nvidia_dali_tf_plugin_{build}", version, files=plugin) for version in ("1.5", "1.6")]
        publish(host, dali, *plugins, index=index)
    publish(host, Wheel("tensorflow", "2.15"), Wheel("setuptools", "69"), Wheel("wheel", "1"))
    host.program("nvcc", NVCC)
    host.program("nvidia-smi", NVIDIA_SMI)
    return host


def test_matches_the_toolkit_and_builds_the_plugin_of_the_same_version(host):
    result = host.succeeds("pip", "packages=tensorflow", "--recipe", "dali")
    assert "nvidia-dali-cuda120 1.5" in result.stdout
    assert host.installed()["nvidia_dali_tf_plugin_cuda120"] == "1.5"
    assert "--no-build-isolation" in host.pip_calls()[-1]["args"]


@pytest.mark.parametrize("words, build", [([], "cuda130"), (["cuda=11.8"], "cuda110")])
def test_without_a_toolkit_takes_the_driver_or_the_parameter(host, words, build):
    host.program("nvcc", "exit 127")
    host.succeeds("dali", "plugin=none", *words)
    assert host.installed() == {f"nvidia_dali_{build}": "1.5"}


def test_what_is_missing_is_named_before_anything_is_installed(host):
    assert "built against TensorFlow" in host.fails("dali")
    for program in ("nvcc", "nvidia-smi"):
        host.program(program, "exit 127")
    assert "DALI is for GPU hosts" in host.fails("dali", "plugin=none")
    assert host.pip_calls() == []
