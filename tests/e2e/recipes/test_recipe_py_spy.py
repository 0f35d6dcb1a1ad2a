"""The py-spy recipe, with the real pip and a wheel built here."""

from recipe_kit.wheels import Wheel, publish


def test_it_is_on_the_path_and_leaves_the_venv_alone(venv_host):
    publish(venv_host, Wheel("py_spy", "0.4", scripts={"py-spy": "#!/bin/sh\necho py-spy 0.4\n"}))
    for _ in range(2):
        assert venv_host.succeeds("py-spy", "--command", "py-spy").stdout.count("py-spy 0.4\n") == 2
    assert venv_host.installed() == {}


def test_it_follows_a_venv_that_has_no_pip_as_uv_leaves_one(host):
    publish(host, Wheel("py_spy", "0.4", scripts={"py-spy": "#!/bin/sh\necho py-spy 0.4\n"}))
    host.sh("python3 -m venv --without-pip project/.venv")
    assert "py-spy 0.4\n" in host.succeeds("py-spy", "--venv", "project/.venv").stdout
