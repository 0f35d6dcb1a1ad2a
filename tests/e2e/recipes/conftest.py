"""The fixtures of the recipe tests."""

import os
from pathlib import Path

import pytest

from recipe_kit.host import Host


@pytest.fixture
def host(make_pod):
    """A pod of one worker, with an empty home."""
    return Host(make_pod(workers=1))


@pytest.fixture
def venv_host(host):
    """`host`, with a ~/venv whose calls of pip are recorded."""
    host.make_venv()
    return host


@pytest.fixture
def conda_env():
    """A conda environment with Python, pip, Ray and uv."""
    if not (folder := os.environ.get("TPU_CONFIG_TEST_RAY_ENV")):
        pytest.skip("needs $TPU_CONFIG_TEST_RAY_ENV; run ./dev ray")
    return Path(folder).resolve()
