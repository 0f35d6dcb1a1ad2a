"""The pip recipe, with the real pip and wheels built here."""

import pytest

from recipe_kit.wheels import Wheel, publish


@pytest.fixture
def host(host):
    host.make_venv()
    alphas = [Wheel("alpha", version, extras={"x": ["beta"], "y": ["gamma"]}) for version in ("0.9", "1.5", "2.0")]
    publish(host, *alphas, *(Wheel(name, "1.0") for name in ("beta", "gamma", "delta")))
    return host


def test_extras_and_ranges_arrive_intact_twice(host):
    host.write("alphax==1.5", "")  # what the second spec matches as a glob
    for _ in range(2):
        result = host.succeeds("pip", "packages=alpha[x,y]>=1,<2 alpha[x]==1.*\ndelta")
        assert "alpha 1.5\n" in result.stdout
        assert "delta 1.0\n" in result.stdout
    assert host.installed() == {"alpha": "1.5", "beta": "1.0", "gamma": "1.0", "delta": "1.0"}


def test_requirements_a_local_wheel_and_another_index(host):
    publish(host, Wheel("private", "3.0"), index="https://example.com/simple")
    host.write("my project/needs.txt", "# comment\nprivate >= 2\nalpha; python_version < '3'\n")
    local = Wheel("local", "4.0")
    host.write(local.filename, local.build())
    result = host.succeeds(
        "pip", f"packages={local.filename}", "requirements=my project/needs.txt", "index_url=https://example.com/simple"
    )
    assert "private 3.0\n" in result.stdout
    assert host.installed() == {"private": "3.0", "local": "4.0"}


def test_a_missing_package_stops_the_worker(host):
    assert "No matching distribution found for absent" in host.fails("pip", "packages=absent", "--command", "touch on")
    assert not (host.home / "on").exists()


def test_a_package_that_landed_outside_the_venv_fails_the_check(host):
    assert "No package metadata was found for beta" in host.fails("pip", "packages=beta", "--env", "PIP_TARGET=away")


@pytest.mark.parametrize("word", ["--dry-run", "$(touch${IFS}ran)"])
def test_a_spec_is_neither_an_option_nor_code(host, word):
    assert "Invalid requirement" in host.fails("pip", f"packages=beta {word}")
    assert not (host.home / "ran").exists()


def test_nothing_to_install_is_an_error(host):
    assert "give packages= or requirements=" in host.fails("pip")
