from io import BytesIO

import pytest
from PIL import Image

from testkit.drawn_boxes import draw_boxes
from testkit.reference_map import coco_scores
from tests.support.boxes import box_spec

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def traffic(tercel, root):
    folder = root / "traffic"
    annotations = draw_boxes(folder, "yolo")
    return (
        folder,
        annotations,
        tercel.succeed(box_spec(folder, train={"epochs": 7}, require={"map50": 0.5})),
    )


def boxes(tercel, folder, names, **query):
    files = [("files", (folder / f"test/images/{name}.png").read_bytes()) for name in names]
    answer = tercel.post("/predict", params={"model": "traffic", **query}, files=files)
    return [prediction["boxes"] for prediction in answer.json()["predictions"]]


def test_predict_gives_the_boxes_that_were_scored_and_applies_validations_thresholds(
    tercel, traffic
):
    folder, annotations, job = traffic
    everything = boxes(tercel, folder, annotations["test"], min_score=0)
    outside = coco_scores(list(annotations["test"].values()), everything, job["classes"])
    assert (job["task"], job["metrics"]["test"]["map"]) == ("detection", pytest.approx(outside[0]))
    rows = job["metrics"]["val"]["per_class"]
    above = [
        [b for b in found if b["score"] >= rows[b["label"]]["threshold"]] for found in everything
    ]
    assert boxes(tercel, folder, annotations["test"]) == above != everything


def test_an_evaluation_shows_how_the_model_fades_in_fog(tercel, traffic):
    folder, _, job = traffic
    spec = {
        "kind": "evaluate",
        "model": "traffic",
        "dataset": {"path": str(folder)},
        "fog": [0, 0.5],
    }
    test = tercel.succeed(spec)["metrics"]["test"]
    conditions = test.pop("conditions")
    assert test == job["metrics"]["test"]
    assert conditions["fog 0"].items() <= test.items()
    assert conditions["fog 0.5"]["map"] < test["map"] / 2


def test_bad_cases_have_typed_errors_and_a_picture(tercel, traffic):
    folder = traffic[0]
    with (folder / "test/labels/test 0.txt").open("a") as labels:
        labels.write("0 0.5 0.5 0.2 0.2\n" * 9)
    job = tercel.succeed({"kind": "evaluate", "model": "traffic", "dataset": {"path": str(folder)}})
    worst = job["bad_cases"][0]
    assert (worst["sample"], worst["errors"][-1]["kind"]) == ("test/images/test 0.png", "missed")
    assert Image.open(BytesIO(tercel.get(worst["image_url"]).content)).width == 900
    assert "9 missed" in tercel.command("jobs", job["id"]).stdout
