"""The stand-in pod's other parties: a worker's own account, single VMs, a host and a second computer."""

import json

import pytest

from harness import wait_until

pytestmark = pytest.mark.gcloud

ZONE = "--zone us-central1-a"
INSTANCES = "gcloud compute instances"
KEEPER_ACCOUNT = "keeper@test-project.iam.gserviceaccount.com"


def output(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def log_in(tpu="test-tpu"):
    return f"gcloud compute tpus tpu-vm ssh {tpu} {ZONE} --quiet --internal-ip --command 'id -un; echo ~; ls ~tester'"


def create_vm(pod, name, flags=""):
    image = "--machine-type e2-small --image-family debian-12 --image-project debian-cloud"
    output(pod.sh(f"{INSTANCES} create {name} {ZONE} {image} {flags}"))
    return pod.vms()[-1]


def test_a_worker_uses_storage_and_deletes_itself_as_the_tpus_account(make_pod):
    pod = make_pod(1)
    bucket, (worker,) = pod.storage.add_bucket(), pod.workers

    def ssh(command):
        return pod.spawn(["ssh", worker.address, command]).finish()

    ask = "curl -sf -H Metadata-Flavor:Google http://$GCE_METADATA_HOST/computeMetadata/v1/instance/attributes"
    output(ssh(f"{ask}/tpu-env | gcloud storage cp - {bucket.url}/$({ask}/instance-id)"))
    assert b"NODE_ID: 'test-tpu'\nWORKER_ID: '0'\n" in bucket.read("test-tpu")
    assert {(call["who"], call["account"]) for call in pod.storage.calls()} == {("tpu", pod.DEFAULT_ACCOUNT)}
    assert worker.sh("getent hosts metadata.google.internal").stdout.split()[0] == worker.internal_address

    delete = f"gcloud compute tpus queued-resources delete $({ask}/queued-resource-name) --quiet --force --async"
    pod.deny("tpu", "tpu.nodes.delete")
    assert "Permission 'tpu.nodes.delete' denied" in ssh(delete).stderr
    pod.allow("tpu")
    pod.expire_login()
    ssh(delete)
    assert (pod.tpus(), pod.queued_resources()) == ([], [])
    assert [(entry["who"], entry["http_status"]) for entry in pod.deletes()] == [("tpu", 403), ("tpu", 200)]


@pytest.mark.root
def test_a_vm_boots_with_its_script_reaches_the_workers_and_deletes_itself(make_pod):
    pod = make_pod(1)
    (pod.cwd / "boot").write_text("#!/bin/sh\nid -un >>/root/boots; echo booted\n")
    flags = f"--scopes cloud-platform --service-account {KEEPER_ACCOUNT} --labels job=a --metadata-from-file startup-script=boot"
    vm = create_vm(pod, "keeper", flags)
    assert (vm.name, vm.labels, vm.account) == ("keeper", {"job": "a"}, KEEPER_ACCOUNT)
    wait_until(lambda: vm.startup_log() == "booted\n")
    output(pod.sh(f"{INSTANCES} reset keeper {ZONE}"))
    wait_until(lambda: vm.startup_log() == "booted\n" * 2)
    look = "hostname; sudo cat /root/boots; command -v rsync || echo none"
    assert output(pod.sh(f"gcloud compute ssh keeper {ZONE} --command '{look}'")) == "keeper\nroot\nroot\nnone\n"

    login = vm.sh(log_in("keeper@test-tpu"), root=True)
    assert login.stdout.endswith("keeper\n/home/keeper\n") and "Permission denied" in login.stderr, login.stderr
    assert pod.workers[0].sh("id -u", user="keeper").stdout == "5001\n"
    pod.use_os_login()
    login = vm.sh(log_in("tester@test-tpu"), root=True)
    assert login.stdout.startswith("sa_1"), login.stderr

    vm.sh(f"{INSTANCES} delete keeper {ZONE} --quiet")
    assert pod.vms() == [] and [entry["account"] for entry in pod.vm_deletes()] == [KEEPER_ACCOUNT]


@pytest.mark.root
def test_vms_are_listed_by_label_limited_by_scopes_lost_and_deleted(make_pod):
    pod = make_pod(1, absent=True)
    first, second = create_vm(pod, "first", "--labels job=a"), create_vm(pod, "second", "--no-address")
    assert "insufficient authentication scopes" in second.sh(f"gcloud compute tpus tpu-vm list {ZONE}").stderr
    first.power_off()
    listed = json.loads(output(pod.sh(f"{INSTANCES} list --filter labels.job=a --format json")))
    assert [(vm["name"], vm["status"]) for vm in listed] == [("first", "TERMINATED")]
    first.lose()
    assert "was not found" in pod.sh(f"{INSTANCES} describe first {ZONE}").stderr
    output(pod.sh(f"{INSTANCES} delete second {ZONE} --quiet"))
    assert pod.vms() == [] and [entry["name"] for entry in pod.vm_creates()] == ["first", "second"]


@pytest.mark.root
def test_a_host_is_logged_in_and_keeps_its_home(make_pod):
    pod = make_pod(1)
    host = pod.add_host()
    output(pod.sh(f"ssh {host.destination} touch mark"))
    host.reboot()
    assert output(pod.sh(f"ssh {host.destination} ls")) == "mark\n"
    login = host.sh(log_in(), user=host.USER)
    assert login.stdout.endswith("lab\n/home/lab\n"), login.stderr


def test_a_second_computer_outlives_the_first(make_pod):
    pod = make_pod(1)
    output(pod.sh("touch mark ~/mark /tmp/mark $XDG_RUNTIME_DIR/mark; setsid sleep 600 &>/dev/null &"))
    pod.lose_computer()
    assert pod.client_processes() == []
    assert pod.sh("find . ~ /tmp/mark $XDG_RUNTIME_DIR -type f").stdout == ""
    second = pod.add_computer()
    assert output(second.sh("hostname; echo ~; pwd")).split() == ["computer-2", str(second.client_home), str(second.cwd)]
    assert output(second.sh(f"ssh {pod.workers[0].address} hostname")) == "test-tpu-w-0\n"
    assert output(second.sh(log_in())) == "tester\n/home/tester\n"
    assert len(pod.tpus()[0]["metadata"]["ssh-keys"].splitlines()) == 2
