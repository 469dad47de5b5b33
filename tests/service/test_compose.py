"""docker-compose.yml's own commands and settings, on real servers."""

import json
import signal
from datetime import timedelta
from functools import partial
from io import BytesIO
from zipfile import ZipFile

import pytest
from PIL import Image

from tercel_core.errors import NotFound, Unavailable
from tercel_core.files import link_or_copy, write_atomically
from tercel_core.state.retention import release_abandoned_work
from tercel_core.state.service import Service
from tercel_core.state.tables import now
from testkit.compose import NEEDED, SECRETS, configuration
from testkit.deployments import deployed
from testkit.packing import zipped
from testkit.programs import program
from tests.support.data import quick_spec
from tests.support.missing import lacks
from tests.support.servers import eventually
from tests.support.service import problem

VARIABLES = {**dict.fromkeys(SECRETS, "given"), "TERCEL_DATA": "/images"}


@pytest.fixture(scope="module", autouse=True)
def programs():
    for name in NEEDED:
        if not program(name):
            lacks(f"{name}; see .ci/run")


@pytest.fixture(scope="module")
def stack(root):
    with deployed("production", root, workers=1, TERCEL_LOG_LEVEL="info") as deployment:
        yield deployment


@pytest.mark.parametrize("missing", VARIABLES)
def test_no_secret_has_a_default(missing):
    refused = configuration({name: v for name, v in VARIABLES.items() if name != missing})
    assert refused.returncode
    assert missing in refused.stderr


def test_the_gpu_profile_adds_a_worker_and_only_the_api_is_published():
    services = json.loads(configuration(VARIABLES, "--profile=gpu").stdout)["services"]
    (wanted,) = services["gpu-worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert wanted["capabilities"] == ["gpu"]
    assert [name for name in services if "ports" in services[name]] == ["api"]
    assert [name for name in services if "healthcheck" not in services[name]] == ["migrate"]


def test_a_model_is_trained_served_and_kept_with_no_shared_disk(stack, colours):
    get, photo = partial(stack.call, "GET"), (colours / "test/red/0.png").read_bytes()
    job = stack.wait(stack.submit(quick_spec(colours, trackers=["tensorboard"])))
    path = f"/jobs/{job['id']}"
    assert (job["status"], job["created_at"][-1]) == ("succeeded", "Z")
    assert get(job["bad_cases"][0]["image_url"]).headers["content-type"] == "image/jpeg"
    assert "It is the first version" in get(f"{path}/logs").text
    assert len(stack.items(f"{path}/samples")) == sum(job["splits"].values())
    eventually(lambda: stack.job(job["id"])["trackers"]["tensorboard"]["state"] == "finished")
    names = [file["name"] for file in stack.items(f"{path}/artifacts")]
    counts = [sum(word in name for name in names) for word in (".pt", "safetensors", "tfevents")]
    assert counts == [0, 1, 1]

    dataset = {"path": str(colours)}
    evaluation = {"kind": "evaluate", "model": "colours", "dataset": dataset, "split": "val"}
    assert (
        stack.wait(stack.submit(evaluation))["metrics"]["val"].items()
        >= job["metrics"]["val"].items()
    )
    later = stack.wait(
        stack.submit({"dataset": dataset, "init_from": "colours", "train": {"epochs": 1}})
    )
    assert (later["spec"]["init_from"], later["model"]["version"]) == ("colours@1", 2)

    stack.call("DELETE", path)
    assert stack.service.store.sizes(path[1:]) == {}
    answer = stack.call("POST", "/predict?model=colours@1", content=photo).json()
    assert answer["predictions"][0]["label"] == "red"
    work = stack.composition.containers["worker-1"].environment["TERCEL_HOME"]
    assert work != str(stack.service.settings.home)


def test_an_upload_is_browsed_and_exported_with_no_shared_disk(stack, colours, tmp_path):
    get, upload = partial(stack.call, "GET"), zipped(colours, tmp_path / "a.zip").read_bytes()
    path = stack.call("POST", "/datasets", files={"file": upload}).headers["location"]
    for verb, end in (("GET", ""), ("POST", "/check")):
        stack.call(verb, path + end)
        eventually(lambda: get(path).json()["status"] == "ready")
    samples = stack.items(f"{path}/samples")
    original = colours / samples[-1]["sample"].partition("/")[2]
    shown = Image.open(BytesIO(get(samples[-1]["image_url"]).content))
    assert shown.tobytes() == Image.open(original).tobytes()
    assert len(ZipFile(BytesIO(get(f"{path}/export").content)).namelist()) == len(samples)
    stack.call("DELETE", path)
    kept = ("export.zip", "-image")
    eventually(lambda: not any(name.endswith(kept) for name in stack.service.store.sizes("jobs")))


def test_a_fetched_file_has_its_parts_beside_it_also_beyond_the_limit(stack):
    settings = stack.service.settings.model_copy(update={"cache_gb": 1e-9})
    store, keys = Service.connect(settings).store, ["models/x/own", "models/x-parts/1"]
    for key in keys:
        store.write(key, key.encode() * 100)
    own = store.fetch(keys[0], keys[1:])
    assert (own.parents[1] / "x-parts/1").read_bytes().startswith(b"models/x-parts/1")


def test_the_bucket_follows_a_folder_through_renames_and_removals(stack):
    store, folder = stack.service.store, "jobs/abc/attempt-1"
    send, local = store.sender(folder), store.path(folder)
    for content in (b"first", bytes(9 * 2**20), b"third"):
        before = store.read(f"{folder}/checkpoints/last.pt").whole() if local.exists() else None
        if before:
            link_or_copy(local / "checkpoints/last.pt", local / "checkpoints/previous.pt")
        write_atomically(local / "checkpoints/last.pt", content)
        write_atomically(local / f"é {len(content)}+.jpg", b"")
        send()
        assert store.read(f"{folder}/checkpoints/last.pt").whole() == content
        assert not before or store.read(f"{folder}/checkpoints/previous.pt").whole() == before
    (local / "é 5+.jpg").unlink()
    send()
    with pytest.raises(NotFound):
        store.fetch(f"{folder}/é 5+.jpg")
    release_abandoned_work(stack.service)
    assert not local.parent.exists()
    assert len(store.sizes(folder)) == 3


@pytest.mark.long
def test_a_job_waits_out_the_store_and_no_secret_shows(stack, colours, monkeypatch):
    storage, said = stack.composition.containers["storage"], []
    with stack.composition.restarts:
        storage.process.send_signal(signal.SIGKILL)
        storage.process.wait()
        said.append(answer := stack.http.get("/readyz"))
        assert problem(answer, 503) == "storage_unavailable"
        job_id = stack.submit(quick_spec(colours, name="patient"))
        eventually(lambda: stack.job(job_id)["warnings"])
    job = stack.wait(job_id)
    assert (job["status"], job["attempt"]) == ("succeeded", 1)
    assert [warning["code"] for warning in job["warnings"]] == ["storage_unavailable"]

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    with pytest.raises(Unavailable, match="SignatureDoesNotMatch"):
        Service.connect().store.require_writable()
    said += [stack.call("GET", path) for path in ("/jobs", f"/jobs/{job_id}/logs", "/metrics")]
    containers = stack.composition.containers
    text = (
        "".join(answer.text for answer in said) + containers["api"].run("tercel", "doctor").stdout
    )
    text += "".join(containers[name].log.read_text() for name in ("api", "worker-1", "migrate"))
    token = stack.http.headers["authorization"].split()[1]
    assert job_id in text
    assert [s for s in (*stack.composition.secrets.values(), token) if s in text] == []


def test_only_our_own_stale_uploads_are_aborted(stack):
    store, hour = stack.service.store, timedelta(hours=1)
    ours, theirs = store._address("jobs/abc/large"), store._address("theirs/large")
    for address in (ours, theirs):
        upload = store._client.create_multipart_upload(**address)["UploadId"]
        store._client.upload_part(**address, UploadId=upload, PartNumber=1, Body=b"part")

    def left_after(before):
        store.abort_stale_uploads(before)
        listed = store._client.list_multipart_uploads(Bucket=ours["Bucket"])["Uploads"]
        return {upload["Key"] for upload in listed} & {ours["Key"], theirs["Key"]}

    assert left_after(now() - hour) == {ours["Key"], theirs["Key"]}
    assert left_after(now() + hour) == {theirs["Key"]}
