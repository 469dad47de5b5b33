from io import BytesIO

import pytest
from PIL import Image

from tests.support.data import quick_spec
from tests.support.service import running_tercel


@pytest.fixture
def stack(tmp_path, root, weights_folder):
    with running_tercel(tmp_path, root, TERCEL_WEIGHTS_DIR=str(weights_folder)) as service:
        yield service


def test_from_a_folder_to_predictions(stack, colours):
    posted = stack.post(
        "/jobs", json=quick_spec(colours, {"pretrained": True}, require={"accuracy": 0.9})
    )
    assert (posted.status_code, posted.json()["status"]) == (202, "queued")
    job = stack.wait(stack.get(posted.headers["location"]).json()["id"])
    assert (job["status"], job["attempt"], job["error"]) == ("succeeded", 1, None)
    assert (job["name"], job["task"]) == ("colours", "classification")
    assert job["classes"] == ["blue", "green", "red"]
    assert job["spec"]["train"]["fit_head_first"] is True
    assert job["progress"]["fraction"] == 1
    assert [check["passed"] for check in job["verification"]["checks"]] == [True] * 4
    assert job["created_at"].endswith("Z")

    worst = job["bad_cases"][0]
    assert (worst["sample"], worst["prediction"]) == ("val/blue/really red.png", "red")
    red, _, blue = (
        Image.open(BytesIO(stack.get(worst["image_url"]).content)).resize((1, 1)).getpixel((0, 0))
    )
    assert red > 2 * blue

    (model,) = stack.items("/models")
    assert (model["name"], model["champion"]) == ("colours", 1)
    for split in ("val", "test"):
        photos = [
            colours / row["sample"]
            for row in stack.items(f"/jobs/{job['id']}/samples", split=split)
        ]
        answers = stack.predict("colours", *photos).json()["predictions"]
        hits = [
            answer["label"] == photo.parent.name
            for answer, photo in zip(answers, photos, strict=True)
        ]
        assert sum(hits) / len(hits) == job["metrics"][split]["accuracy"]
    only_model = stack.post("/predict", content=photos[0].read_bytes()).json()["model"]
    assert (only_model["version"], only_model["job_id"]) == (1, job["id"])

    dataset = {"path": str(colours)}
    evaluation = stack.succeed(
        {"kind": "evaluate", "model": "colours@1", "dataset": dataset, "split": "val"}
    )
    assert evaluation["metrics"]["val"].items() >= job["metrics"]["val"].items()
    assert stack.get(evaluation["bad_cases"][0]["image_url"]).is_success
    assert len(stack.items("/workers")) == 1
