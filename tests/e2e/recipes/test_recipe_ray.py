"""The ray recipe: a real cluster across workers, and the failures that need no Ray."""

import json

import pytest

from recipe_kit.host import Host
from recipe_kit.wheels import Wheel, publish

SMALL = ["options=--num-cpus=1 --object-store-memory=80000000", "head_options=--include-dashboard=false"]

RAY_THAT_FAILS = '#!/bin/sh\n[ "$1" = stop ] || { echo "refused in run [$TPU_CONFIG_RUN]: $*"; exit 1; }\n'

ON_EACH_NODE = """
import json, socket, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

ray.init(address="auto")
hostname = ray.remote(lambda: socket.gethostname())
nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
names = ray.get([hostname.options(scheduling_strategy=On(node, soft=False)).remote() for node in nodes])
print(json.dumps(dict(zip(names, nodes))))
"""


@pytest.fixture
def ray_pod(make_pod, conda_env):
    pod = make_pod(share=[conda_env])
    for worker in pod.workers:
        # conda's py-spy, which ray[default] asks for, is invisible to pip.
        worker.write(".config/pip/pip.conf", "[global]\nno-index = true\nno-deps = true\n")
        # Without this file, Ray asks each cloud's metadata server where it is.
        worker.write("ray_bootstrap_config.yaml", "{}")
        worker.sh(
            f"{conda_env}/bin/python -m venv --without-pip --system-site-packages venv"
            f" && ln -s {conda_env}/bin/ray venv/bin"
        ).check_returncode()
    return pod


def node_ids(pod):
    """Runs a task on every live node. Returns the nodes' ids, by the host name that each task saw."""
    result = pod.workers[0].sh("venv/bin/python -", input=ON_EACH_NODE, timeout=120)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def run_ray(pod, *words, timeout=90):
    return pod.run(*pod.hosts, "--recipe", "ray", *SMALL, f"timeout={timeout}", *words, timeout=300)


@pytest.mark.ray
def test_a_cluster_forms_is_left_alone_and_recovers_a_worker_and_its_head(ray_pod):
    head, other = ray_pod.workers
    result = run_ray(ray_pod)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count(f"2 joined at {head.address}:6379") == 2
    nodes = node_ids(ray_pod)
    assert set(nodes) == {head.hostname, other.hostname}

    assert run_ray(ray_pod).returncode == 0
    assert node_ids(ray_pod) == nodes

    other.sh("venv/bin/ray stop").check_returncode()
    result = run_ray(ray_pod, "--worker", "1")
    assert result.returncode == 0, result.stderr
    after = node_ids(ray_pod)
    assert after[head.hostname] == nodes[head.hostname]
    assert after[other.hostname] != nodes[other.hostname]

    # The other worker's raylet lives on for a while, in a cluster that is gone.
    head.sh("venv/bin/ray stop --force").check_returncode()
    result = run_ray(ray_pod)
    assert result.returncode == 0, result.stderr
    assert set(node_ids(ray_pod)) == {head.hostname, other.hostname}


@pytest.mark.ray
def test_stopping_the_run_leaves_the_cluster_up(ray_pod):
    run = ray_pod.start(*ray_pod.hosts, "--recipe", "ray", *SMALL, "--command", "echo training; sleep 6000")
    for _ in ray_pod.workers:
        run.stdout.read_until("training", timeout=120)
    assert ray_pod.run("stop", *ray_pod.hosts).returncode == 0
    run.finish()
    for worker in ray_pod.workers:
        assert "sleep 6000" not in worker.processes()
    assert len(node_ids(ray_pod)) == 2


@pytest.mark.ray
def test_the_head_names_a_worker_that_did_not_join(ray_pod):
    result = run_ray(ray_pod, "--worker", "0", timeout=1)
    assert result.returncode == 1
    assert f"{ray_pod.workers[1].address} did not join" in result.stderr


@pytest.mark.ray
def test_a_worker_gives_up_on_a_missing_head(ray_pod):
    result = run_ray(ray_pod, "port=7000", "--worker", "1", timeout=1)
    assert result.returncode == 1
    assert f"no head at {ray_pod.workers[0].address}:7000" in result.stderr


def test_installs_the_version_and_shows_why_ray_did_not_start(venv_host):
    extras = {"default": ["aiohttp"]}
    wheels = [Wheel("ray", version, extras=extras, scripts={"ray": RAY_THAT_FAILS}) for version in ("2.34", "2.54")]
    publish(venv_host, *wheels, Wheel("aiohttp", "3"))
    stderr = venv_host.fails("ray", "version=2.34", 'options=--resources={"TPU":4}')
    assert venv_host.installed() == {"ray": "2.34", "aiohttp": "3"}
    assert f"refused in run []: start --node-ip-address={venv_host.worker.address} " in stderr
    assert '--head --port=6379 --resources={"TPU":4}' in stderr


@pytest.mark.gcloud
def test_a_tpu_is_joined_by_its_internal_addresses(pod):
    head = Host(pod)
    head.make_venv()
    publish(head, Wheel("ray", "2", extras={"default": []}, scripts={"ray": RAY_THAT_FAILS}))
    result = pod.run(*pod.tpu, "--worker", "0", "--recipe", "ray")
    assert f"--node-ip-address={head.worker.internal_address} " in result.stderr
