"""An upload crosses the link once, and the workers pass it on."""

import os
import signal

import pytest

from harness import wait_until
from harness.peers import KILL_RELAY, find_hub, isolate, slow_down_pulls, wrap
from harness.scripts import COUNT, starts, statuses

SIZE = 2 << 20
UPLOAD = ["--upload", "proj", "--command", COUNT]


@pytest.fixture
def pod(make_pod):
    pod = make_pod(3, link=(2, 1000))
    (pod.cwd / "proj/deep dir").mkdir(parents=True)
    (pod.cwd / "proj/deep dir/#weights\n1").write_bytes(os.urandom(SIZE))
    (pod.cwd / "proj/run.sh").touch(0o750)
    (pod.cwd / "proj/latest").symlink_to("/nowhere")
    (pod.cwd / "proj/empty").mkdir(0o700)
    return pod


def contents(folder):
    return {
        path.relative_to(folder): (path.lstat().st_mode, path.is_symlink() and os.readlink(path), path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


def have_it(pod):
    return [contents(worker.home / "proj") == contents(pod.cwd / "proj") for worker in pod.workers]


def await_nothing_left(workers):
    wait_until(lambda: not any(w.processes() or w.sh("ls -d /dev/shm/*relay*").stdout for w in workers))


def start_slowly(pod, *flags):
    for worker in pod.workers:
        slow_down_pulls(worker)
    run = pod.start(*pod.hosts, *UPLOAD, *flags)
    wait_until(lambda: sum(bool(list(w.home.glob("proj/deep dir/.#w*"))) for w in pod.workers) == 2 and find_hub(pod))
    return run, find_hub(pod)


@pytest.mark.parametrize("flags, crossings", [([], 1), (["--name", "a", "--detach"], 1), (["--upload_direct"], 3)], ids=str)
def test_how_often_it_crosses_the_link(pod, flags, crossings):
    result = pod.run(*pod.hosts, *UPLOAD, *flags)
    assert result.returncode == 0 and "[0-2] uploaded 2 changed files, 2.0 MiB" in result.stderr
    assert crossings < pod.link_bytes() / SIZE < crossings + 0.2
    await_nothing_left(pod.workers)
    assert (have_it(pod), starts(pod)) == ([True] * 3, [1] * 3)
    assert not any((worker.home / ".ssh").exists() for worker in pod.workers)


def test_the_list_of_many_small_files_crosses_the_link_once(make_pod):
    pod = make_pod(3, link=(2, 1000))
    (pod.cwd / "proj").mkdir()
    for index in range(2000):
        (pod.cwd / f"proj/{os.urandom(60).hex()}").write_text(str(index))
    pod.run(*pod.hosts, "--command", "true").check_returncode()

    def link_bytes(*flags):
        before = pod.link_bytes()
        result = pod.run(*pod.hosts, *flags)
        assert result.returncode == 0 and "uploaded 2000 changed files" in result.stderr, result.stderr
        return pod.link_bytes() - before

    assert link_bytes(*UPLOAD) < 1.2 * link_bytes("--upload", "proj:alone", "--worker", "0")
    assert have_it(pod) == [True] * 3


def test_single_files_and_a_worker_with_a_link_of_its_own(pod):
    (pod.cwd / "big").write_bytes(os.urandom(SIZE))
    pod.workers[1].sh("mkdir proj disk; ln -s ../disk 'proj/deep dir'").check_returncode()
    assert pod.run(*pod.hosts, *UPLOAD, "--upload", "big:in/renamed").returncode == 0
    assert 3 < pod.link_bytes() / SIZE < 4.2
    assert (pod.workers[1].home / "proj/deep dir").is_symlink()
    for worker in pod.workers:
        assert (worker.home / "in/renamed").read_bytes() == (pod.cwd / "big").read_bytes()
        assert (worker.home / "proj/deep dir/#weights\n1").stat().st_size == SIZE


def test_a_small_change_needs_no_rsync_and_a_change_on_a_worker_is_undone(pod):
    assert pod.run(*pod.hosts, *UPLOAD).returncode == 0
    pod.install("rsync", "exit 1")
    (pod.cwd / "proj/run.sh").write_bytes(bytes(range(256)))
    assert "[0-2] uploaded 1 changed file, 256 B" in pod.run(*pod.hosts, *UPLOAD).stderr
    pod.workers[1].sh("cd proj; printf x | dd of=run.sh conv=notrunc; touch -r /home/tester/proj/latest run.sh")
    pod.workers[2].sh("chmod 600 proj/run.sh").check_returncode()
    result = pod.run(*pod.hosts, *UPLOAD)
    assert "[1] uploaded 1 changed file" in result.stderr and "[0,2] uploaded 0 changed files" in result.stderr
    assert have_it(pod) == [True] * 3


def test_of_two_uploads_to_one_place_the_later_wins_every_time(pod):
    for folder in "ab":
        (pod.cwd / folder).mkdir()
        (pod.cwd / folder / "config").write_text(folder)
    for _ in range(2):
        result = pod.run(*pod.hosts, "--upload", "a:job", "--upload", "b:job", "--command", "cat job/config")
        assert sorted(result.stdout.splitlines()) == ["[0] b", "[1] b", "[2] b"]


@pytest.mark.parametrize("hinder, said", [
    (isolate, "could not copy from a peer (ssh: connect to host"),
    (lambda worker: wrap(worker, "ssh-keygen", "exit 1"), "could not start an sshd"),
])
def test_where_it_cannot_be_passed_on_it_goes_directly(pod, hinder, said):
    for worker in pod.workers:
        hinder(worker)
    result = pod.run(*pod.hosts, *UPLOAD)
    assert result.returncode == 0 and said in result.stderr and result.stderr.count("goes directly") == 1
    assert (have_it(pod), starts(pod)) == ([True] * 3, [1] * 3)
    await_nothing_left(pod.workers)


def test_the_others_go_on_when_the_hub_dies(pod):
    run, hub = start_slowly(pod, "--connect_timeout", "1", "--output", "json")
    hub.power_off()
    lives = [worker is not hub for worker in pod.workers]
    assert statuses(run.finish()) == ["ok" if alive else "unreachable" for alive in lives]
    assert (have_it(pod), starts(pod)) == ([True] * 3, lives)


def test_the_key_reads_the_upload_and_does_nothing_else(pod):
    run, hub = start_slowly(pod)
    peer = next(worker for worker in pod.workers if worker is not hub)
    enter = 'cd /dev/shm/*relay*/; export SSH_AUTH_SOCK=$PWD/agent RSYNC_RSH="ssh -F $PWD/ssh"; '
    listing = peer.sh(enter + 'rsync -e "$RSYNC_RSH" hub::0/')
    assert "run.sh" in listing.stdout, listing.stderr
    assert peer.sh(enter + 'rsync -e "$RSYNC_RSH" known_hosts hub::0/').returncode != 0
    assert not (hub.home / "proj/known_hosts").exists()
    assert peer.sh(enter + "$RSYNC_RSH hub touch ran </dev/null").stdout.startswith("@RSYNCD")
    assert not any(worker.sh("grep -rl 'PRIVATE KEY' /dev/shm /var/tmp /tmp ~").stdout for worker in pod.workers)
    hub.sh(KILL_RELAY)
    assert (run.finish().returncode, have_it(pod)) == (0, [True] * 3)
    await_nothing_left(pod.workers)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_key_goes_with_the_client(pod, how):
    run, _ = start_slowly(pod)
    run.send_signal(how)
    run.finish()
    await_nothing_left(pod.workers)
    assert (sum(have_it(pod)), starts(pod)) == (1, [0] * 3)


def test_a_worker_out_of_reach_and_parallel_do_not_hold_it_up(pod):
    pod.workers[0].refuse_logins()
    run = pod.start(*pod.hosts, *UPLOAD, "--parallel", "2")
    wait_until(lambda: starts(pod) == [0, 1, 1])
    pod.workers[0].refuse_logins(False)
    assert (run.finish().returncode, have_it(pod)) == (0, [True] * 3)
