"""The apt recipe, against the real apt and a repository on the worker's disk."""

import pytest

from harness import wait_until
from recipe_kit.repositories import AptRepository

pytestmark = [pytest.mark.root, pytest.mark.needs("apt-get")]

LOCKS = ["/var/lib/dpkg/lock-frontend", "/var/lib/apt/lists/lock", "/var/cache/apt/archives/lock"]

HOLDER = """
import fcntl, pathlib, sys, time
lock = open(sys.argv[1], "w")
fcntl.lockf(lock, fcntl.LOCK_EX)
pathlib.Path("held").touch()
while not pathlib.Path("release").exists():
    time.sleep(0.05)
pathlib.Path("ended-by-itself").touch()
"""


@pytest.fixture
def repository(host):
    repository = AptRepository(host)
    repository.publish("demo", files={"DEBIAN/postinst": "#!/bin/sh\necho $DEBIAN_FRONTEND >/etc/demo-frontend\n"})
    return repository


def hold(host, lock):
    host.write("holder.py", HOLDER)
    host.sh(f"setsid python3 holder.py {lock} &>/dev/null &", root=True)
    wait_until((host.home / "held").exists)


def test_installs_without_prompts_and_then_needs_no_sudo(host, repository):
    repository.publish("other", "2.5")
    assert "other 2.5" in host.succeeds("apt", "packages=demo,other").stdout
    assert host.sh("cat /etc/demo-frontend") == "noninteractive"

    host.worker.forbid_sudo()
    assert "demo 1.0" in host.succeeds("apt", "packages=demo other").stdout


@pytest.mark.parametrize("lock", LOCKS)
def test_waits_for_a_lock_and_leaves_its_holder_alone(host, repository, lock):
    hold(host, lock)
    run = host.pod.start(*host.pod.hosts, "--recipe", "apt", "packages=demo")
    run.stderr.read_until(f"waiting for {lock}")
    host.write("release", "")
    result = run.finish()
    assert result.returncode == 0, result.stderr
    assert "demo 1.0" in result.stdout
    assert (host.home / "ended-by-itself").exists()


def test_gives_up_on_a_lock_at_the_timeout(host, repository):
    hold(host, LOCKS[1])
    assert f"gave up on {LOCKS[1]}" in host.fails("apt", "packages=demo", "timeout=0")
    assert any("holder.py" in line for line in host.worker.processes())


def test_an_upgrade_keeps_an_edited_configuration_file(host, repository):
    for version in ("1", "2"):
        repository.publish("tool", version, {"etc/tool.conf": version, "DEBIAN/conffiles": "/etc/tool.conf\n"})
    assert "tool 1" in host.succeeds("apt", "packages=tool=1").stdout
    host.sh("echo mine >/etc/tool.conf", root=True)
    assert "tool 2" in host.succeeds("apt", "packages=tool=2").stdout
    assert host.sh("cat /etc/tool.conf") == "mine"


def test_goes_on_past_a_dead_repository(host, repository):
    host.sh("echo 'deb file:/gone ./' >>/etc/apt/sources.list", root=True)
    result = host.succeeds("apt", "packages=demo")
    assert "the update failed" in result.stderr
    assert "demo 1.0" in result.stdout


def test_an_unknown_name_fails_and_is_not_tried_as_a_pattern(host, repository):
    assert "Unable to locate package de.o" in host.fails("apt", "packages=de.o")


def test_refuses_what_apt_would_read_as_an_option_a_removal_or_a_glob(host, repository):
    for word in ("--reinstall", "demo-", "dem*"):
        assert f"'{word}' is not a package name" in host.fails("apt", f"packages={word}")
