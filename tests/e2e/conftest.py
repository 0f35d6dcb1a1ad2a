"""The fixtures and markers of the end-to-end tests; harness/ documents what they return."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest

sys.dont_write_bytecode = True

from harness import Cli, NeedsRoot, Pod
from harness.worker import require_root


@pytest.fixture
def cli(tmp_path_factory):
    """`cli(*args, input=None, env=None)` runs tpu-config with no pod."""
    return Cli(tmp_path_factory.mktemp("cli"))


@pytest.fixture
def make_pod():
    """`make_pod(workers=2, slices=1, share=())` starts a pod that ends with the test."""
    with contextlib.ExitStack() as pods:
        yield lambda *args, **options: pods.enter_context(Pod(*args, **options))


@pytest.fixture
def pod(make_pod):
    """A fresh pod of two workers."""
    return make_pod()


@pytest.fixture
def solo(make_pod):
    """A fresh pod of one worker."""
    return make_pod(1)


def _has_gcloud_alpha():
    """Looks at its files, because gcloud run outside the pod goes to the network."""
    gcloud = shutil.which("gcloud")
    return gcloud and (Path(gcloud).resolve().parents[1] / "lib/surface/alpha").is_dir()


def pytest_runtest_setup(item):
    programs = [program for marker in item.iter_markers("needs") for program in marker.args]
    if item.get_closest_marker("gcloud"):
        programs.append("gcloud")
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")
    if item.get_closest_marker("gcloud_alpha") and not _has_gcloud_alpha():
        pytest.skip("needs gcloud's alpha component")
    if item.get_closest_marker("root"):
        require_root()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """Turns a lack of root into a skip, names the test in every skip, and in CI fails it instead."""
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance((NeedsRoot, pytest.skip.Exception)):
        reason = f"{item.name}: {call.excinfo.value}"
        report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1] + 1, reason)
    _forbid_skip_in_ci(report)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    _forbid_skip_in_ci((yield).get_result())


def _forbid_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"nothing may be skipped in CI: {report.longrepr[2]}"
