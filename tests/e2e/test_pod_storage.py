"""The stand-in pod's Cloud Storage, against the real `gcloud storage`."""

import json
import random

import pytest

pytestmark = pytest.mark.gcloud

QUICK = {"CLOUDSDK_STORAGE_PROCESS_COUNT": "1", "CLOUDSDK_STORAGE_MAX_RETRIES": "1"}


@pytest.fixture
def pod(make_pod):
    return make_pod(1, absent=True)


def storage(pod, words, status=0, input=None, **settings):
    """Returns stdout, or stderr of a failure."""
    result = pod.sh(f"gcloud storage {words}", input=input, env=QUICK | settings)
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout


def test_a_bucket_has_a_location_or_is_not_found(pod):
    pod.storage.add_bucket("pair", "us", ["us-central1", "us-east4"])
    described = json.loads(storage(pod, "buckets describe gs://pair --format json"))
    assert (described["location"], described["location_type"]) == ("US", "dual-region")
    assert described["data_locations"] == ["US-CENTRAL1", "US-EAST4"]
    assert "gs://other not found: 404." in storage(pod, "buckets describe gs://other", status=1)


def test_files_go_there_and_back_and_their_bytes_are_counted(pod):
    bucket = pod.storage.add_bucket()
    files = {"empty": b"", "a b/lines": b"\n\none\r\n--\n", "large": random.Random(0).randbytes(9 << 20)}
    (pod.cwd / "out/a b").mkdir(parents=True)
    for name, content in files.items():
        (pod.cwd / "out" / name).write_bytes(content)
    storage(pod, f"rsync -r out {bucket.url}/out")
    assert {name: bucket.read(f"out/{name}") for name in files} == files
    (pod.cwd / "out/new").write_text("new")
    storage(pod, f"rsync -r out {bucket.url}/out")
    assert pod.storage.bytes_received("user") == sum(map(len, files.values())) + 3
    (pod.cwd / "back").mkdir()
    storage(pod, f"cp -r {bucket.url}/out back")
    assert pod.sh("diff -r out back/out").returncode == 0


def test_objects_are_listed_read_in_part_and_removed(pod):
    bucket = pod.storage.add_bucket()
    for name in ("job/1/log", "job/2/log", "job/2/other", "jobs"):
        bucket.write(name, "0123456789")
    listed = json.loads(storage(pod, f"ls --json '{bucket.url}/job/*/log'"))
    assert [entry["metadata"]["name"] for entry in listed] == ["job/1/log", "job/2/log"]
    assert storage(pod, f"cat -r 7- {bucket.url}/jobs") == "789"
    storage(pod, f"rm -r {bucket.url}/job")
    assert bucket.names() == ["jobs"]
    assert "matched no objects" in storage(pod, f"ls {bucket.url}/job/", status=1)


def test_generation_0_is_a_lock(pod):
    bucket = pod.storage.add_bucket()
    take = f"cp --if-generation-match=0 - {bucket.url}/lock"
    storage(pod, take, input="first" * 100_000, CLOUDSDK_STORAGE_UPLOAD_CHUNK_SIZE="256Ki")
    assert 308 in [call["http_status"] for call in pod.storage.calls()]
    assert "412" in storage(pod, take, input="second", status=1)
    assert bucket.read("lock") == b"first" * 100_000


def test_storage_denies_fails_and_holds(pod):
    bucket = pod.storage.add_bucket()
    bucket.write("x", "content")
    pod.deny("user", "storage.buckets.get")
    refusal = storage(pod, f"buckets describe {bucket.url}", status=1)
    assert f"{pod.USER_ACCOUNT} does not have storage.buckets.get access" in refusal
    pod.allow("user")
    pod.storage.fail(503, times=1)
    pod.storage.set_delay(None)
    ask = f'curl -sm "$0" -o /dev/null -w "%{{http_code}}" "${{CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE}}b/{bucket.name}"'
    assert pod.spawn(["sh", "-c", ask, "0.3"]).finish().stdout == "000"
    assert len(pod.storage.calls()) == 1
    pod.storage.set_delay(0)
    assert pod.spawn(["sh", "-c", ask, "30"]).finish().stdout == "200"
    assert [call["http_status"] for call in pod.storage.calls()] == [403, 503, 200]
