"""Capture and drift, as a served model's requests come in."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from tests.support.data import encoded
from tests.support.labelling import StoredSet, pictures
from tests.support.servers import eventually
from tests.support.service import problem

EVERY_COLOUR = dict.fromkeys(("red", "green", "blue"), 20)


@pytest.fixture
def model(tercel, trained, request):
    name = request.node.name[5:30]
    bundle = tercel.get("/models/shared/versions/1/export?format=bundle").content
    tercel.post("/models/import", params={"name": name}, files={"file": bundle}).raise_for_status()
    return name


def send(tercel, model, files):
    parts = [("files", named) for named in files.items()]
    return tercel.post("/predict", params={"model": model}, files=parts).raise_for_status().json()


def test_darkened_images_are_drift_and_are_named_so(tercel, model):
    def drift():
        return tercel.get(f"/models/{model}/drift").json()

    assert (drift()["drifted"], drift()["requests"]) == (False, 0)
    send(tercel, model, pictures(EVERY_COLOUR, 1))
    assert (drift()["drifted"], drift()["requests"]) == (False, 60)
    for seed in (2, 3, 4):
        images = {
            n: np.asarray(Image.open(BytesIO(c))) for n, c in pictures(EVERY_COLOUR, seed).items()
        }
        send(tercel, model, {n: encoded(Image.fromarray(i // 5)) for n, i in images.items()})
    assert (drift()["drifted"], drift()["requests"]) == (True, 200)
    assert "The images are darker" in [change["detail"] for change in drift()["changes"]]
    assert f'tercel_drifted{{model="{model}"}} 1.0' in tercel.get("/metrics").text
    assert tercel.get(f"/models/{model}/capture").json()["dataset"] is None


def test_captured_images_can_be_labelled_and_only_then_outlast_the_limit(tercel, model):
    address = f"/models/{model}/capture"
    assert problem(tercel.put(address, json={"share": 2}), 422) == "invalid_request"
    send(tercel, model, pictures({"red": 2}, 1))
    stored = StoredSet(tercel, tercel.put(address, json={"share": 1}).json()["dataset"])
    assert stored.ready()["splits"]["unlabelled"] == 0

    files = pictures({"red": 3, "blue": 3}, 2)
    answers = send(tercel, model, files | {"copy.png": next(iter(files.values())), "bad.png": b"?"})
    eventually(lambda: len(stored.samples()) == 6)
    queue = stored.queue()
    said = {answer["score"] for answer in answers["predictions"][:6]}
    assert {item["suggested"]["score"] for item in queue["items"]} <= said
    assert (len(queue["items"]), queue["suggested_by"]) == (6, f"{model}@1")
    kept = queue["items"][0]["sample"]
    stored.decide([{"sample": kept, "action": "relabel", "label": "red"}]).raise_for_status()

    ended = tercel.put(address, json={"share": 0, "max_gb": 1e-9}).json()
    assert (ended["enabled"], ended["images"], ended["dataset"]) == (False, 1, stored.id)
    assert len(list((tercel.home / "store/datasets" / stored.id / "captured").iterdir())) == 2
    eventually(lambda: list(stored.samples()) == [kept])
