"""--upload and --upload_delete: what is sent, what is left alone, and what a failure prevents."""

import os
import shutil
import signal
import stat

import pytest

from harness import wait_until
from harness.peers import wrap
from harness.scripts import AWAIT_GO

GIT = "git -c user.name=t -c user.email=t@example.com -c protocol.file.allow=always"
ODD_NAMES = [
    "with space.py", " lead and trail ", "new\nline", "-rf", "#hash", ";semi", "a*b", "[x]", "back\\slash",
    "it's \"quoted\"", "$(touch made)", "a:b", "~", "日本語", os.fsdecode(b"latin\xe9"), "sub dir/-e x",
]


@pytest.fixture
def pod(solo):
    return solo


@pytest.fixture
def home(pod):
    return pod.workers[0].home


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def tree(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def upload(pod, *args):
    result = pod.run(*pod.hosts, "--upload", *args)
    assert result.returncode == 0, result.stderr
    return result


def git(pod, script):
    result = pod.sh(f'set -e; git() {{ command {GIT} "$@"; }}; {script}')
    assert result.returncode == 0, result.stderr


def start_slow_upload(pod, *flags, terminal=False):
    """Returns with weights.bin partly sent. Only the first rsync is slow."""
    pod.install("rsync", f'mkdir ~/slowed 2>/dev/null && set -- --bwlimit=100 "$@"\nexec {shutil.which("rsync")} "$@"')
    (pod.cwd / "weights.bin").write_bytes(os.urandom(8 << 20))
    run = pod.start(*pod.hosts, "--upload", "weights.bin", "--command", "echo >>ran", *flags, terminal=terminal)
    wait_until(lambda: list(pod.workers[0].home.glob(".weights.bin.*")))
    return run


def test_every_worker_has_the_files_before_its_steps_start_in_the_home(make_pod):
    pod = make_pod(2)
    write(pod.cwd, {"proj/pkg/a.txt": "module\n", "notes.txt": "notes\n"})
    result = upload(pod, "proj", "--upload", "notes.txt", "--command", "cat proj/pkg/a.txt notes.txt")
    assert sorted(result.stdout.splitlines()) == ["[0] module", "[0] notes", "[1] module", "[1] notes"]
    assert "[0-1] uploaded 2 changed files" in result.stderr


@pytest.mark.parametrize("value, arrives", [
    ("proj/", "proj/a"),
    ("proj:deep/er", "deep/er/a"),
    ("proj:~/code", "code/a"),
    ("proj:/home/tester/whole path", "whole path/a"),
    ("proj:-it's $HOME *", "-it's $HOME */a"),
    ("proj:.", "a"),
    (".", "cwd/proj/a"),
    ("proj/a:renamed", "renamed"),
    ("proj/a:new folder/", "new folder/a"),
    ("proj/a:~", "a"),
])
def test_the_destination(pod, home, value, arrives):
    write(pod.cwd, {"proj/a": "text"})
    upload(pod, value)
    assert tree(home) == {arrives: "text"}


def test_a_source_with_a_colon_is_not_taken_for_a_host(pod, home):
    write(pod.cwd, {"run 12:30/a": "text"})
    upload(pod, "run 12:30", "--upload", "run 12:30:other")
    assert tree(home) == {"run 12:30/a": "text", "other/a": "text"}


def test_a_source_in_toml_starts_at_that_file(pod, home):
    write(pod.cwd, {"conf/job.toml": 'upload = ["src:code"]\n', "conf/src/a": "right", "src/a": "wrong"})
    assert pod.run(*pod.hosts, "--config_file", "conf/job.toml").returncode == 0
    assert tree(home) == {"code/a": "right"}


@pytest.mark.parametrize("checkout", [False, True])
def test_odd_names_arrive_and_are_deleted_exactly(pod, home, checkout):
    files = {name: str(index) for index, name in enumerate(ODD_NAMES)}
    write(pod.cwd / "my proj", files)
    if checkout:
        git(pod, "git init -q 'my proj'")
    upload(pod, "my proj")
    assert tree(home / "my proj") == files

    # What "a*b" and "[x]" would match as patterns.
    pod.workers[0].write("my proj/a-b", "theirs")
    pod.workers[0].write("my proj/x", "theirs")
    for name in files:
        (pod.cwd / "my proj" / name).unlink()
    upload(pod, "my proj", "--upload_delete")
    assert tree(home) == {"my proj/a-b": "theirs", "my proj/x": "theirs"}


def test_modes_links_and_empty_folders_are_kept(pod, home):
    source = pod.cwd / "proj"
    write(source, {"run.sh": "", "private/key": ""})
    modes = {"run.sh": 0o755, "private/key": 0o600, "private": 0o700}
    links = {"near": "run.sh", "folder": "private", "far": "/etc/hostname", "dangling": "nowhere", "loop": "."}
    for name, bits in modes.items():
        (source / name).chmod(bits)
    for name, target in links.items():
        (source / name).symlink_to(target)
    (source / "empty").mkdir()
    os.mkfifo(source / "pipe")
    upload(pod, "proj")
    assert {name: mode(home / "proj" / name) for name in modes} == modes
    assert {name: os.readlink(home / "proj" / name) for name in links} == links
    assert (home / "proj/empty").is_dir()

    (source / "run.sh").chmod(0o644)
    upload(pod, "proj")
    assert mode(home / "proj/run.sh") == 0o644


def test_an_upload_into_the_home_leaves_its_mode(pod, home):
    """sshd refuses the keys of a home that others can write."""
    write(pod.cwd, {"proj/a": ""})
    (pod.cwd / "proj").chmod(0o777)
    before = mode(home)
    upload(pod, "proj:~")
    assert mode(home) == before


def test_a_checkout_leaves_out_what_git_ignores(pod, home):
    sent = {".gitignore": "*.log\n!keep.log\ndata/*\n!data/small/\n/build\n", "keep.log": "", "data/small/a": "",
            "pkg/build/a": "", "pkg/.gitignore": "!deep.log\n", "pkg/deep.log": "", "forced.log": "", "new.py": ""}
    ignored = {"a.log": "", "data/big/a": "", "build/a": "", "pkg/a.log": "", "excluded": "", "deleted.py": ""}
    write(pod.cwd / "proj", sent | ignored)
    git(pod, "cd proj; git init -q; echo excluded >>.git/info/exclude; git add -f forced.log deleted.py; rm deleted.py")
    upload(pod, "proj")
    assert tree(home / "proj") == sent
    assert not (home / "proj/.git").exists()


def test_a_part_of_a_checkout_follows_its_rules_unless_it_is_ignored_itself(pod, home):
    write(pod.cwd, {".gitignore": "*.pyc\ndata/\n", "src/a.py": "", "src/a.pyc": "", "data/set": ""})
    git(pod, "git init -q")
    upload(pod, "src", "--upload", "data")
    assert set(tree(home)) == {"src/a.py", "data/set"}


def test_submodules_and_nested_checkouts_follow_their_own_rules(pod, home):
    write(pod.cwd, {"lib/.gitignore": "*.o\n", "lib/lib.c": "", "proj/main.o": ""})
    git(pod, """git init -q lib; git -C lib add .; git -C lib commit -qm first
                cd proj; git init -q; git submodule -q add ../lib 'third party/lib'; git clone -q ../lib clone
                touch 'third party'/lib/{lib.o,new.c} clone/lib.o""")
    upload(pod, "proj")
    assert set(tree(home / "proj")) == {
        ".gitmodules", "main.o", "clone/.gitignore", "clone/lib.c",
        "third party/lib/.gitignore", "third party/lib/lib.c", "third party/lib/new.c",
    }


def test_a_worktree_is_a_checkout(pod, home):
    write(pod.cwd, {"main/.gitignore": "*.o\n"})
    git(pod, "cd main; git init -q; git add .; git commit -qm first; git worktree add -q ../branch")
    write(pod.cwd, {"branch/a.o": ""})
    upload(pod, "branch")
    assert set(tree(home)) == {"branch/.gitignore"}


def test_only_changes_are_sent(pod, home):
    write(pod.cwd, {"proj/same": "same", "proj/edited": "old"})
    upload(pod, "proj")
    inode = (home / "proj/same").stat().st_ino
    write(pod.cwd, {"proj/edited": "newer"})
    assert "uploaded 1 changed file," in upload(pod, "proj").stderr
    assert (home / "proj/edited").read_text() == "newer"
    assert (home / "proj/same").stat().st_ino == inode


@pytest.mark.parametrize("beside_mib", [0, 80])
def test_an_edit_of_the_same_size_within_the_same_second_is_sent(pod, home, beside_mib):
    write(pod.cwd, {"proj/data.bin": ""})
    os.truncate(pod.cwd / "proj/data.bin", beside_mib << 20)
    for tenths, text in enumerate(["lr = 1e-3", "lr = 3e-4"], start=1):
        write(pod.cwd, {"proj/config.py": text})
        os.utime(pod.cwd / "proj/config.py", (1_700_000_000 + tenths / 10,) * 2)
        upload(pod, "proj")
        assert (home / "proj/config.py").read_text() == text


def test_only_upload_delete_removes_a_stale_module_and_a_checkpoint_stays(pod, home):
    write(pod.cwd, {"proj/main.py": "", "proj/old/stale.py": "", "proj/out/README": ""})
    upload(pod, "proj")
    pod.workers[0].write("proj/out/checkpoint", "")
    shutil.rmtree(pod.cwd / "proj/old")
    shutil.rmtree(pod.cwd / "proj/out")
    upload(pod, "proj")
    assert set(tree(home / "proj")) == {"main.py", "old/stale.py", "out/README", "out/checkpoint"}
    upload(pod, "proj", "--upload_delete")
    assert set(tree(home / "proj")) == {"main.py", "out/checkpoint"}
    assert not (home / "proj/old").exists()

    pod.workers[0].write("proj/out/README", "now the job's own")
    upload(pod, "proj", "--upload_delete")
    assert (home / "proj/out/README").exists()


def test_upload_delete_spares_another_source_in_the_same_folder(pod, home):
    write(pod.cwd, {"code/a.py": "", "configs/a.yaml": ""})
    upload(pod, "configs:job")
    upload(pod, "code:job", "--upload_delete")
    assert set(tree(home / "job")) == {"a.py", "a.yaml"}


def test_upload_delete_spares_a_file_that_a_failed_upload_never_sent(pod, home):
    write(pod.cwd, {"proj/main.py": "", "proj/results.csv": "local copy", "first": ""})
    pod.workers[0].write("proj/results.csv", "the job's own")
    assert pod.run(*pod.hosts, "--upload", "first:/usr/first", "--upload", "proj").returncode == 1
    assert (home / "proj/results.csv").read_text() == "the job's own"
    (pod.cwd / "proj/results.csv").unlink()
    upload(pod, "proj", "--upload_delete")
    assert tree(home / "proj") == {"main.py": "", "results.csv": "the job's own"}


def test_a_read_only_folder_can_be_updated(pod, home):
    folder = pod.cwd / "proj/vendor"
    for files in ({"old": "1"}, {"new": "2"}):
        write(folder, files)
        folder.chmod(0o555)
        upload(pod, "proj")
        folder.chmod(0o755)
    assert tree(home / "proj/vendor") == {"old": "1", "new": "2"}


def test_files_and_folders_can_swap_places(pod, home):
    write(pod.cwd, {"proj/tool": "file", "proj/docs/a": "inside"})
    upload(pod, "proj")
    shutil.rmtree(pod.cwd / "proj")
    swapped = {"tool/a": "inside", "docs": "file"}
    write(pod.cwd / "proj", swapped)
    upload(pod, "proj", "--upload_delete")
    assert tree(home / "proj") == swapped


def test_a_workers_link_to_a_data_disk_stays(pod, home):
    write(pod.cwd, {"proj/out/README": "text"})
    pod.workers[0].sh("mkdir proj disk; ln -s ../disk proj/out").check_returncode()
    upload(pod, "proj")
    assert (home / "proj/out").is_symlink()
    assert tree(home / "disk") == {"README": "text"}


@pytest.mark.parametrize("value", ["proj/a:/usr/a", "proj:/usr/share"])
def test_a_file_that_could_not_be_written_is_a_failure(pod, home, value):
    write(pod.cwd, {"proj/a": "text"})
    result = pod.run(*pod.hosts, "--upload", value, "--command", "touch ran")
    assert result.returncode == 1 and "/usr/" in result.stderr
    assert not (home / "ran").exists()


@pytest.mark.parametrize("obstacle", ["Permission denied", "No space left", "File exists"])
def test_a_worker_whose_upload_failed_runs_no_step(make_pod, obstacle):
    pod = make_pod(2)
    write(pod.cwd, {"proj/a": "x" * 1_000_000})
    if obstacle == "No space left":
        pod.workers[1].fill_disk()
    else:
        script = "touch /var/tmp/proj" if obstacle == "File exists" else "mkdir -m 500 /var/tmp/proj"
        pod.workers[1].sh(script).check_returncode()
    destination = "/var/tmp/proj" if obstacle == "File exists" else "/var/tmp/proj/code"
    result = pod.run(*pod.hosts, "--upload", f"proj:{destination}", "--command", "touch ran")
    assert result.returncode == 1
    assert [(worker.home / "ran").exists() for worker in pod.workers] == [True, False]
    assert obstacle in result.stderr and "--worker 1" in result.stderr
    assert "upload" in result.stderr.partition("failed on")[2], "the summary should blame the upload"


def test_with_fail_fast_one_failed_upload_starts_nothing(make_pod):
    pod = make_pod(2)
    write(pod.cwd, {"proj/a": ""})
    pod.workers[1].write("proj", "in the way")
    assert pod.run(*pod.hosts, "--upload", "proj", "--fail_fast", "--command", "touch ran").returncode == 1
    assert not (pod.workers[0].home / "ran").exists()


def test_a_missing_source_is_refused_before_connecting(pod):
    result = pod.run(*pod.hosts, "--upload", "absent:there", "--command", "true")
    assert result.returncode == 2 and "absent" in result.stderr
    assert "Accepted" not in pod.workers[0].sshd_log()


def test_a_missing_local_rsync_is_named_with_the_fix(cli):
    (cli.cwd / "a").touch()
    result = cli("--hosts", "worker.invalid", "--upload", "a")
    assert result.returncode == 2 and "install rsync" in result.stderr


@pytest.mark.root
def test_a_missing_rsync_on_a_worker_is_named_with_a_fix_that_needs_none(pod, home):
    write(pod.cwd, {"a": ""})
    pod.workers[0].hide_program("rsync")
    result = pod.run(*pod.hosts, "--upload", "a", "--command", "touch ran")
    assert result.returncode == 1 and "--recipe apt packages=rsync" in result.stderr
    assert not (home / "ran").exists()


@pytest.mark.parametrize("shell, file, text", [
    ("bash", ".bashrc", "echo Welcome; printf 'no newline'; echo warning >&2; cd /tmp"),
    ("bash", ".bashrc", "read -r answer"),
    pytest.param("fish", ".config/fish/config.fish", "echo Welcome", marks=pytest.mark.needs("fish")),
    pytest.param("zsh", ".zshenv", "echo Welcome", marks=pytest.mark.needs("zsh")),
])
def test_the_login_shell_does_not_disturb_an_upload(pod, home, shell, file, text):
    pod.workers[0].set_login_shell(shutil.which(shell))
    pod.workers[0].write(file, text + "\n")
    write(pod.cwd, {"proj/a": "text"})
    upload(pod, "proj:it's a \\ {b,c}")
    assert tree(home / "it's a \\ {b,c}") == {"a": "text"}


def test_an_upload_survives_a_dropped_connection(pod, home):
    run = start_slow_upload(pod)
    assert pod.workers[0].drop_connections()
    result = run.finish()
    assert result.returncode == 0, result.stderr
    assert (home / "weights.bin").read_bytes() == (pod.cwd / "weights.bin").read_bytes()
    assert (home / "ran").read_text() == "\n"
    wait_until(lambda: not list(home.glob(".weights.bin.*")))


def test_a_worker_that_dies_during_an_upload_is_unreachable(pod):
    run = start_slow_upload(pod, "--connect_timeout", "1s")
    pod.workers[0].power_off()
    assert run.finish().returncode == 3


def test_an_interrupted_upload_leaves_nothing_behind(pod, home):
    run = start_slow_upload(pod)
    run.send_signal(signal.SIGINT)
    assert run.finish().returncode == 130
    wait_until(lambda: not pod.workers[0].processes())
    assert list(home.iterdir()) == []
    wait_until(lambda: not any("rsync" in line for line in pod.client_processes()))


def test_a_terminal_shows_progress(pod):
    run = start_slow_upload(pod, terminal=True)
    run.stdout.read_until("KiB so far")
    run.write("\x03")
    assert run.finish().returncode == 130


def test_debug_shows_an_upload_as_a_comment_and_sends_nothing(pod, home):
    write(pod.cwd, {"proj/a": ""})
    result = upload(pod, "proj:code", "--upload_delete", "--command", "true", "--debug")
    assert result.stderr.startswith("# upload ") and "~/code, deleting" in result.stderr
    assert "proj" not in result.stdout
    assert tree(home) == {}


@pytest.mark.parametrize("flags", [[], ["--upload_delete"]], ids=str)
def test_a_name_may_change_its_kind_in_any_way(pod, home, flags):
    source = pod.cwd / "proj"
    makers = {"file": "echo file >cur", "folder": "mkdir -p cur/deep; echo new >cur/m.py; touch cur/deep/a",
              "link": "ln -s v1 cur", "empty": "mkdir -p cur/none"}
    write(source, {"v1/m.py": "v1"})
    for kind in "link folder link file folder file empty link empty file link".split():
        pod.sh(f"cd proj; rm -rf cur; {makers[kind]}").check_returncode()
        upload(pod, "proj", *flags)
        assert tree(home / "proj") == tree(source), kind
        assert (home / "proj/cur").is_symlink() == (kind == "link")


def test_a_folder_of_the_workers_own_that_is_in_the_way_is_named_and_kept(pod, home):
    (pod.cwd / "proj").mkdir()
    (pod.cwd / "proj/results").symlink_to("/nowhere")
    pod.workers[0].write("proj/results/log", "theirs")
    result = pod.run(*pod.hosts, "--upload", "proj")
    assert result.returncode == 1 and "/home/tester/proj/results is a folder there" in result.stderr
    assert tree(home) == {"proj/results/log": "theirs"}


def test_a_file_that_comes_and_goes_is_no_failure(pod, home):
    write(pod.cwd, {"proj/main.py": "", "proj/.main.swp": "x" * 300_000})
    pod.install("rsync", f'rm -f proj/.main.swp\nexec {shutil.which("rsync")} "$@"')
    upload(pod, "proj")
    assert set(tree(home)) == {"proj/main.py"}


def count_reads(worker):
    """Gives a function that says how many files the worker has read since it was last called."""
    wrap(worker, "cksum", 'for name; do echo; done >>/home/tester/reads')
    reads = worker.home / "reads"

    def take():
        count = len(reads.read_text()) if reads.exists() else 0
        reads.unlink(missing_ok=True)
        return count

    return take


def test_an_upload_that_is_there_costs_no_list_and_no_reading_and_hides_no_change(make_pod):
    pod = make_pod(1, link=(2, 1000))
    worker, files = pod.workers[0], {f"pkg{i // 50}/a_module_with_a_long_name_{i}": str(i) for i in range(2000)}
    write(pod.cwd / "proj", files)
    (pod.cwd / "proj/link").symlink_to("a b")
    reads = count_reads(worker)
    upload(pod, "proj")
    wait_until(lambda: upload(pod, "proj") and reads() == 0, timeout=120)

    def link_bytes_of_upload():
        before = pod.link_bytes()
        upload(pod, "proj")
        return pod.link_bytes() - before

    assert link_bytes_of_upload() < 30_000, "the list has 130,000"
    files["pkg0/new"] = files["pkg3/a_module_with_a_long_name_150"] = "abc"
    write(pod.cwd / "proj", {name: text for name, text in files.items() if text == "abc"})
    assert link_bytes_of_upload() < 30_000 and reads() == 1

    worker.sh("""cd proj; f=pkg1/a_module_with_a_long_name_50; touch -r $f ../was; printf 99 >$f; touch -r ../was $f
        cp -a pkg2 swap; echo >swap/a_module_with_a_long_name_100; rm -r pkg2; mv swap pkg2
        rm pkg4/*_200; chmod 700 pkg5 pkg6/*_300; ln -sfn 'a c' link""").check_returncode()
    upload(pod, "proj")
    assert tree(worker.home / "proj") == files and os.readlink(worker.home / "proj/link") == "a b"
    for name in ("pkg5", "pkg6/a_module_with_a_long_name_300"):
        assert mode(worker.home / "proj" / name) == mode(pod.cwd / "proj" / name)

    for damage in ("truncate -s 1000 /var/tmp/*/lists/*", "rm -r /var/tmp/*/lists"):
        worker.sh(f"{damage}; rm proj/pkg9/*").check_returncode()
        upload(pod, "proj")
        assert tree(worker.home / "proj") == files


def test_an_upload_needs_no_room_beside_its_files(pod, home):
    write(pod.cwd, {"proj/a": "old"})
    upload(pod, "proj")
    pod.workers[0].fill_disk()
    write(pod.cwd, {"proj/a": "new"})
    upload(pod, "proj")
    assert tree(home) == {"proj/a": "new"}


def test_no_upload_changes_the_files_of_another_kept_job(make_pod):
    pod = make_pod(2)
    first = {"a.py": "first", "old.py": ""}
    write(pod.cwd / "proj", first)
    kept = ["--name", "train", "--restarts", "1", "--grace", "1s", "--settle", "1s", "--worker", "1"]
    run = pod.start(*pod.hosts, *kept, "--upload", "proj", "--command", f"echo up; {AWAIT_GO}")
    run.stdout.read_until("up")
    pod.workers[1].sh("ln -s proj alias").check_returncode()

    def is_refused(*flags):
        result = pod.run(*pod.hosts, "--command", "touch ran", "--upload", *flags)
        assert tree(pod.workers[0].home) == {}
        assert tree(pod.workers[1].home / "proj") == first
        return result.returncode == 2 and "kept job train" in result.stderr

    write(pod.cwd, {"proj/a.py": "other"})
    assert is_refused("proj")
    assert is_refused("proj", "--name", "other", "--replace")
    assert is_refused("proj/a.py:alias/")
    assert is_refused(".:/home/tester")
    write(pod.cwd / "proj", first)
    (pod.cwd / "proj/old.py").unlink()
    assert is_refused("proj", "--upload_delete")

    write(pod.cwd, {"proj/eval.py": ""})
    os.utime(pod.cwd / "proj/a.py", (5, 5))
    upload(pod, "proj")
    write(pod.cwd, {"proj/a.py": "other"})
    upload(pod, "proj:project")
    upload(pod, "proj", "--name", "train", "--replace", "--worker", "1", "--command", "true")
    assert (pod.workers[1].home / "proj/a.py").read_text() == "other"
    run.finish()


def test_what_cannot_be_sent_is_named(pod):
    (pod.cwd / "proj").mkdir()
    os.mkfifo(pod.cwd / "proj/pipe")
    assert "left out pipe" in upload(pod, "proj").stderr
