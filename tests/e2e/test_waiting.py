"""--wait: polling gcloud until the TPU or queued resource is ready."""

import signal

import pytest

pytestmark = pytest.mark.gcloud


@pytest.fixture
def pod(solo):
    return solo


def has_run(pod):
    return (pod.workers[0].home / "ran").exists()


def start(pod, target, wait):
    return pod.start(*target, "--wait", wait, "--command", "touch ~/ran")


def test_it_waits_for_a_tpu_to_exist_and_be_ready_and_shows_each_state(pod):
    pod.set_state(None)
    run = start(pod, pod.tpu, "1h")
    run.stderr.read_until("does not exist yet")
    pod.set_state("CREATING")
    run.stderr.read_until("CREATING")
    assert not has_run(pod)
    pod.set_state("READY")
    result = run.finish()
    assert (result.returncode, result.stdout) == (0, "") and has_run(pod)


def test_it_waits_for_a_queued_resource(pod):
    pod.set_queued_state("WAITING_FOR_RESOURCES")
    run = start(pod, pod.queued, "1h")
    run.stderr.read_until("WAITING_FOR_RESOURCES")
    assert not has_run(pod)
    pod.set_queued_state("ACTIVE")
    assert run.finish().returncode == 0 and has_run(pod)


@pytest.mark.parametrize("target, state", [("tpu", "PREEMPTED"), ("tpu", "STOPPED"), ("queued", "FAILED")])
def test_it_gives_up_at_once_on_a_state_that_cannot_become_ready(pod, target, state):
    (pod.set_state if target == "tpu" else pod.set_queued_state)(state)
    result = start(pod, getattr(pod, target), "1h").finish()
    assert result.returncode == 4 and state in result.stderr
    assert len(pod.api_calls()) == 1


@pytest.mark.parametrize("state, status, said", [(None, 4, "not found"), ("CREATING", 3, "still CREATING")])
def test_when_the_time_runs_out(pod, state, status, said):
    pod.set_state(state)
    result = start(pod, pod.tpu, "0.1s").finish()
    assert result.returncode == status and said in result.stderr
    assert not has_run(pod)
    assert "use --wait" not in result.stderr, "it was used"


def test_an_expired_login_is_not_waited_for(pod):
    pod.expire_login()
    result = start(pod, pod.tpu, "1h").finish()
    assert result.returncode == 3 and "gcloud auth login" in result.stderr


def test_ctrl_c_ends_the_wait(pod):
    pod.set_state("CREATING")
    run = start(pod, pod.tpu, "1h")
    run.stderr.read_until("CREATING")
    run.send_signal(signal.SIGINT)
    assert run.finish().returncode == 130
    assert pod.client_processes() == []


def test_a_mistake_is_reported_before_the_wait(pod):
    pod.set_state("CREATING")
    result = pod.run(*pod.tpu, "--wait", "1h", "--env", "UNSET", "--command_file", "absent.sh")
    assert result.returncode == 2 and "UNSET" in result.stderr and "absent.sh" in result.stderr
    assert pod.api_calls() == []


def test_what_is_uploaded_is_the_folder_as_it_is_after_the_wait(pod):
    """A wait can take hours, and work goes on meanwhile."""
    (pod.cwd / "proj").mkdir()
    (pod.cwd / "proj/old.py").touch()
    pod.set_state("CREATING")
    run = pod.start(*pod.tpu, "--wait", "1h", "--upload", "proj")
    run.stderr.read_until("CREATING")
    (pod.cwd / "proj/old.py").rename(pod.cwd / "proj/new.py")
    pod.set_state("READY")
    result = run.finish()
    assert result.returncode == 0, result.stderr
    assert [path.name for path in (pod.workers[0].home / "proj").iterdir()] == ["new.py"]
