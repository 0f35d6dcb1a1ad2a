"""The free-tpu recipe, against real processes that hold files in the worker's own /dev."""

import pytest

from harness import wait_until

pytestmark = pytest.mark.root

LOCK = "/tmp/libtpu_lockfile"


@pytest.fixture
def host(host):
    host.sh("mkdir /dev/vfio; touch /dev/accel0 /dev/vfio/0; chmod 666 /dev/accel0 /dev/vfio/0", root=True)
    return host


def start(host, name, holding, root=False, before=""):
    """Starts `sleep` under another name, with a file open. Returns its pid."""
    pid = host.sh(f"{before}\nln -s /bin/sleep {name}; setsid ./{name} 6000 <{holding} &>/dev/null & echo $!", root)
    wait_until(lambda: f"./{name} 6000" in host.worker.processes())
    return pid


def survivors(host):
    return [line.split()[0] for line in host.worker.processes() if line.endswith(" 6000")]


def test_ends_and_names_the_holders_only(host):
    mine = start(host, "train", "/dev/accel0")
    roots = start(host, "serve", "/dev/vfio/0", root=True)
    start(host, "bystander", "/dev/null")
    host.sh(f"touch {LOCK}", root=True)

    stdout = host.succeeds("free-tpu").stdout
    assert f"TERM to {mine} (train, user tester)" in stdout
    assert f"TERM to {roots} (serve, user root)" in stdout
    assert "KILL" not in stdout
    assert survivors(host) == ["./bystander"]
    assert host.worker.sh(f"test -e {LOCK}").returncode == 1

    assert "TERM" not in host.succeeds("free-tpu").stdout


def test_kills_a_holder_that_ignores_term(host):
    pid = start(host, "stubborn", "/dev/accel0", before="trap '' TERM")
    assert f"KILL to {pid} (stubborn" in host.succeeds("free-tpu", "grace=1").stdout
    assert survivors(host) == []


def test_fails_and_keeps_the_lock_if_a_holder_keeps_coming_back(host):
    host.write("keeper", "#!/bin/bash\nwhile true; do sleep 6000 </dev/accel0; done\n", 0o755)
    host.sh(f"touch {LOCK}; for _ in 1 2; do setsid ./keeper &>/dev/null & done")
    wait_until(lambda: len(survivors(host)) == 2)
    assert "still held by" in host.fails("free-tpu", "grace=0")
    assert host.sh(f"ls {LOCK}") == LOCK


def test_without_sudo_ends_your_own_and_says_so(host):
    start(host, "train", "/dev/accel0")
    start(host, "serve", "/dev/vfio/0", root=True)
    host.worker.forbid_sudo()
    result = host.succeeds("free-tpu")
    assert "only your own processes" in result.stderr
    assert "no process of yours holds the TPU" in result.stdout
    assert survivors(host) == ["./serve"]
