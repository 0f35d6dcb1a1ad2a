"""Packages a clone of HEAD, removes the clone, and uses what each way of installing leaves."""

import json
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import CHECKOUT, Pod

pytest_plugins = ["conftest"]  # The end-to-end tests' markers, and their rule that CI skips nothing.

WAYS = ["deb", "tarball", "cmake", "wheel"]


@dataclass
class Release:
    folder: Path
    deb: Path
    wheel: Path
    prefixes: dict[str, Path]


def output(*argv, cwd=None):
    return subprocess.run(argv, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def install_deb(deb, root):
    """Into an empty dpkg database, so the dependencies are left to the test on a worker."""
    for name in ("info", "updates"):
        (root / "var/lib/dpkg" / name).mkdir(parents=True)
    forced = ["--force-depends", "--force-not-root", "--force-bad-path"]
    output("dpkg", f"--root={root}", f"--log={root}/dpkg.log", *forced, "--install", deb)
    return root / "usr"


def install_wheel(wheel, venv):
    output(sys.executable, "-m", "venv", venv)
    output(venv / "bin/pip", "install", "--no-index", wheel, cwd=venv)
    return venv


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    clone, build = folder / "clone", folder / "clone/build-package"
    output("git", "clone", "--quiet", CHECKOUT.as_uri(), clone)
    subprocess.run([clone / "dev", "package", "-DTPU_CONFIG_WERROR=ON"], check=True)
    (deb,), (tarball,), (wheel,) = build.glob("*.deb"), build.glob("*.tar.gz"), build.glob("*.whl")

    output("cmake", "--install", build, "--prefix", folder / "a prefix")
    output("tar", "-xf", tarball, cwd=folder)
    prefixes = {
        "deb": install_deb(deb, folder / "root"),
        "tarball": folder / tarball.name.removesuffix(".tar.gz"),
        "cmake": folder / "a prefix",
        "wheel": install_wheel(wheel, folder / "venv"),
    }
    kept = [Path(shutil.copy(package, folder)) for package in (deb, wheel)]
    shutil.rmtree(clone)
    return Release(folder, *kept, prefixes)


@pytest.fixture
def pod(release):
    with Pod(share=[release.folder]) as started:
        yield started


@pytest.mark.parametrize("target", ["hosts", pytest.param("tpu", marks=pytest.mark.gcloud)])
@pytest.mark.parametrize("way", WAYS)
def test_the_installed_binary_runs_a_recipe_an_upload_and_a_script(release, pod, way, target):
    (pod.cwd / "data").mkdir()
    (pod.cwd / "data/word").write_text("uploaded\n")
    (pod.cwd / "job.sh").write_text('#!/bin/sh\necho "$(cat data/word) $TPU_CONFIG_RANK $VIRTUAL_ENV" >result\n')
    for worker in pod.workers:  # The recipe then needs no particular Python.
        worker.sh("/usr/bin/python3 -m venv --without-pip --system-site-packages venv").check_returncode()

    steps = ["--upload", "data", "--recipe", "python", "--command_file", "job.sh", "--output", "json"]
    path = f"{release.prefixes[way]}/bin:{pod.sh('printf %s $PATH').stdout}"
    result = pod.spawn(["env", f"PATH={path}", "tpu-config", *getattr(pod, target), *steps]).finish()

    assert result.returncode == 0, result.stderr
    events = map(json.loads, result.stdout.splitlines())
    assert [event["status"] for event in events if event["event"] == "result"] == ["ok", "ok"]
    for rank, worker in enumerate(pod.workers):
        assert (worker.home / "result").read_text() == f"uploaded {rank} /home/tester/venv\n"


@pytest.mark.parametrize("way", WAYS)
def test_the_manual_and_completions_are_installed(release, way):
    prefix = release.prefixes[way]
    zsh = "vendor-completions" if way == "deb" else "site-functions"
    for shell, path in (("bash", "bash-completion/completions/tpu-config"), ("zsh", f"zsh/{zsh}/_tpu-config")):
        assert (prefix / "share" / path).read_text() == output(prefix / "bin/tpu-config", "generate", shell)
    assert "--tpu_zone" in output("man", "--manpath", prefix / "share/man", "tpu-config")
    doc = prefix / "share/doc/tpu-config"
    assert "Apache License" in (doc / ("copyright" if way == "deb" else "LICENSE")).read_text()
    assert (doc / "docs/reference.md").read_text() == output(prefix / "bin/tpu-config", "generate", "reference")


@pytest.mark.parametrize("way", ["deb", "tarball", "wheel"])
def test_a_package_has_the_notices_of_the_libraries_in_it(release, way):
    notices = release.prefixes[way] / "share/doc/tpu-config/third-party"
    for library in ("libc6-dev", "libfmt-dev", "libtomlplusplus-dev", "libyaml-cpp-dev", "nlohmann-json3-dev"):
        assert "Copyright" in (notices / f"{library}.txt").read_text()
    assert "LESSER GENERAL PUBLIC LICENSE" in (notices / "LGPL-2.1").read_text()


@pytest.mark.root
def test_the_tarballs_binary_needs_no_other_file(release, pod):
    worker = pod.workers[0]
    alone = f"chroot {release.prefixes['tarball']}/bin /tpu-config"
    result = worker.sh(f"{alone} --tpu_name t --recipe jax --debug", root=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("gcloud compute tpus tpu-vm ssh t ") and "jax[tpu]" in result.stdout


@pytest.mark.root
def test_dpkg_asks_for_ssh_and_rsync_installs_and_removes(release, pod):
    whole, bare = pod.workers
    found = "tpu-config --version; man -w tpu-config; zsh -fc 'autoload +X _tpu-config'"
    result = whole.sh(f"set -e; dpkg --install {release.deb}; {found}; dpkg --purge tpu-config", root=True)
    assert result.returncode == 0, result.stderr
    assert "/usr/share/man/man1/tpu-config.1.gz" in result.stdout
    assert whole.sh("find /usr/bin /usr/share -name '*tpu-config*'", root=True).stdout == ""

    bare.sh("dpkg --remove --force-depends openssh-client rsync", root=True).check_returncode()
    refusal = bare.sh(f"dpkg --install {release.deb}", root=True)
    assert refusal.returncode != 0
    assert "depends on openssh-client" in refusal.stderr and "depends on rsync" in refusal.stderr


def test_the_wheel_names_its_version_and_processor_and_pip_removes_it(release, tmp_path):
    venv = install_wheel(release.wheel, tmp_path / "venv")
    version = output(venv / "bin/tpu-config", "--version").split()[1]
    assert release.wheel.name == f"tpu_config-{version}-py3-none-manylinux_2_17_{platform.machine()}.whl"
    output(venv / "bin/pip", "uninstall", "--yes", "tpu-config")
    assert [path for path in venv.rglob("*") if path.is_file() and "tpu" in str(path.relative_to(venv))] == []


def test_lintian_finds_nothing(release):
    result = subprocess.run(["lintian", "--fail-on", "error,warning", release.deb], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
