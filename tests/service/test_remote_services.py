"""A job from a hub data set, mirrored to ClearML: the real clients, against stand-ins."""

from io import BytesIO
from urllib.parse import unquote, urlsplit

import pytest
from PIL import Image

from tercel_core.inference.predictor import Predictor
from testkit.packing import as_shards
from tests.support import trackers
from tests.support.data import quick_spec
from tests.support.service import running_tercel
from tests.support.stand_ins import TOKEN, ClearML, Hub


@pytest.mark.long
def test_a_hub_job_is_pinned_and_clearml_gets_all_of_it(tmp_path, root, colours):
    images = sorted(colours.glob("*/*/*.png"))
    as_shards(images, ["red", "green", "blue"], tmp_path / "repository/data/train")
    with Hub().serving() as hub, ClearML().serving() as clearml:
        commit = hub.publish(tmp_path / "repository")
        settings = {**hub.environment(), **clearml.environment(), "HOME": str(tmp_path)}
        with running_tercel(tmp_path / "home", root, **settings) as tercel:
            spec = quick_spec(
                "", train={"epochs": 2, "lr": 1e-5}, recipe="plant-village", trackers=["clearml"]
            )
            job = tercel.succeed(spec | {"dataset": {"hub": "lab/leaves"}})
            trackers.wait_for_state(tercel, job["id"], 1, "finished")
            rows = tercel.items(f"/jobs/{job['id']}/metrics")
            assert (
                TOKEN not in tercel.get("/jobs").text + tercel.get(f"/jobs/{job['id']}/logs").text
            )
    assert (job["name"], job["spec"]["dataset"]["hub"]["revision"]) == ("leaves", commit)
    assert job["splits"] == {"train": 57, "val": 12, "test": 12}
    assert hub.proxied == clearml.proxied == []

    def uploaded(url):
        return clearml.files[unquote(urlsplit(url).path)]

    (task,), (model,) = clearml.tasks.values(), clearml.models.values()
    assert task["status"] == "completed"
    assert task["hyperparams"]["General"]["train/epochs"]["value"] == "2"
    sent = [e for e in clearml.events if (e.get("metric"), e.get("variant")) == ("loss", "val")]
    assert [(e["iter"], e["value"]) for e in sent] == [
        (row["step"], pytest.approx(row["values"]["loss"])) for row in rows if row["split"] == "val"
    ]
    pictures = [e for e in clearml.events if e["type"] == "training_debug_image"]
    assert Image.open(BytesIO(uploaded(pictures[-1]["url"]))).format == "JPEG"
    assert any("predicted" in event.get("plot_str", "") for event in clearml.events)
    (tmp_path / "model").write_bytes(uploaded(model["uri"]))
    assert Predictor(tmp_path / "model").model.classes == job["classes"]
