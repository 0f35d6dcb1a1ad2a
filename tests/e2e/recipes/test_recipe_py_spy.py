"""The py-spy recipe, with the real pip and a wheel built here."""

from recipe_kit.wheels import Wheel, publish


def test_it_is_on_the_path_and_leaves_the_venv_alone(venv_host):
    publish(venv_host, Wheel("py_spy", "0.4", scripts={"py-spy": "#!/bin/sh\necho py-spy 0.4\n"}))
    for _ in range(2):
        assert venv_host.succeeds("py-spy", "--command", "py-spy").stdout.count("py-spy 0.4\n") == 2
    assert venv_host.installed() == {}
