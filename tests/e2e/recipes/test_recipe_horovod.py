"""The horovod recipe, with the real pip and apt and a Horovod that compiles nothing."""

import pytest

from recipe_kit.repositories import AptRepository, GitRepository
from recipe_kit.wheels import Wheel, publish, source_tree

pytestmark = [pytest.mark.root, pytest.mark.needs("apt-get", "git")]

TOOLS = ["build-essential", "cmake", "git", "python3-dev", "openmpi-bin", "libopenmpi-dev"]
PARTS = ["TensorFlow", "PyTorch", "MXNet", "MPI", "Gloo", "NCCL"]
VERSIONS = {
    "setuptools": ["69", "80"],
    "wheel": ["1"],
    "packaging": ["1"],
    "numpy": ["1.23", "1.26", "2.0"],
    "tensorflow": ["2.15", "2.19"],
    "torch": ["2.0.1", "2.1.0"],
    "mxnet": ["1.9"],
    "keras": ["2.15"],
    "pyspark": ["3"],
}


def horovod(version):
    extras = {"tensorflow": ["tensorflow"], "keras": ["keras"], "pytorch": ["torch"], "mxnet": ["mxnet"]}
    scripts = {"horovodrun": '#!/bin/sh\n[ "$1" = --check-build ] && cat ~/check-build\n'}
    return Wheel("horovod", version, extras=extras | {"spark": ["pyspark"]}, scripts=scripts)


def will_report(host, *built):
    host.write("check-build", "".join(f"    [{'X' if part in built else ' '}] {part}\n" for part in PARTS))


@pytest.fixture
def debs(host):
    """The worker's apt repository. It has a stand-in for each tool that this machine lacks."""
    debs = AptRepository(host)
    for name in TOOLS:
        if host.worker.sh(f"dpkg -s {name}").returncode:
            debs.publish(name, "999")  # newer than any version that another package breaks
    return debs


@pytest.fixture
def builder(venv_host, debs):
    wheels = [Wheel(name, version) for name, versions in VERSIONS.items() for version in versions]
    publish(venv_host, horovod("0.28.1"), *wheels)
    return venv_host


def choices(call):
    return {name.removeprefix("HOROVOD_"): value for name, value in call["horovod"].items() if "CMAKE" not in name}


def test_frameworks_come_first_and_a_second_choice_rebuilds(builder):
    will_report(builder, "TensorFlow", "MPI")
    result = builder.succeeds("horovod", "frameworks=keras,spark", "--command", "env")
    assert "[X] TensorFlow" in result.stdout
    assert "HOROVOD_" not in result.stdout
    first, *_, build = builder.pip_calls()
    assert "tensorflow<2.16" in first["args"]
    assert {"--no-cache-dir", "--no-build-isolation"} <= set(build["args"])
    wanted = ["WITH_TENSORFLOW", "WITHOUT_PYTORCH", "WITHOUT_MXNET", "WITH_MPI", "WITHOUT_GLOO"]
    assert choices(build) == dict.fromkeys(wanted, "1")
    assert {"tensorflow": "2.15", "keras": "2.15", "pyspark": "3"}.items() <= builder.installed().items()

    will_report(builder, "PyTorch", "MXNet", "Gloo")
    result = builder.succeeds("horovod", "frameworks=pytorch mxnet", "controller=gloo")
    assert "Successfully installed horovod-0.28.1" in result.stdout
    assert "torch will be older" in result.stderr
    wanted = ["WITHOUT_TENSORFLOW", "WITH_PYTORCH", "WITH_MXNET", "WITHOUT_MPI", "WITH_GLOO"]
    assert choices(builder.pip_calls()[-1]) == dict.fromkeys(wanted, "1")
    assert {"torch": "2.0.1", "numpy": "1.23"}.items() <= builder.installed().items()


def test_a_new_torch_stops_the_release_before_the_build_but_not_github(builder):
    builder.sh("venv/bin/python -m pip install torch==2.1.0; rm pip-calls")
    assert "does not build against torch 2.1 or later" in builder.fails("horovod", "frameworks=pytorch")
    assert builder.pip_calls() == []

    GitRepository(builder, "https://github.com/horovod/horovod.git").commit(source_tree(horovod("0.29.dev0")))
    will_report(builder, "PyTorch", "MPI")
    builder.succeeds("horovod", "frameworks=pytorch", "version=github")
    assert {"torch": "2.1.0", "horovod": "0.29.dev0"}.items() <= builder.installed().items()


def test_nccl_is_installed_asked_for_and_checked(builder, debs):
    builder.sh("rm -f /usr/include/nccl.h", root=True)
    builder.sh("dpkg --purge --force-depends libnccl2 libnccl-dev", root=True)
    assert "add NVIDIA's CUDA repository" in builder.fails("horovod", "gpu=nccl")

    debs.publish("libnccl2")
    debs.publish("libnccl-dev", files={"usr/include/nccl.h": "header"})
    will_report(builder, "TensorFlow", "MPI")
    assert "the build lacks nccl" in builder.fails("horovod", "gpu=nccl")
    assert builder.sh("cat /usr/include/nccl.h") == "header"
    assert choices(builder.pip_calls()[-1])["GPU_OPERATIONS"] == "NCCL"


def test_extras_alone_are_refused(builder):
    assert "needs one of tensorflow" in builder.fails("horovod", "frameworks=spark")
