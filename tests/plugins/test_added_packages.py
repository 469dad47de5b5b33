import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from tercel_core.inference.backends import onnxruntime_session
from tercel_core.spec.results import scalars
from tests.support.browser import watched_page
from tests.support.data import quick_spec
from tests.support.datasets import pixels, ready
from tests.support.servers import eventually
from tests.support.service import problem

REPOSITORY = Path(__file__).parents[2]
MANUAL = (REPOSITORY / "docs/extending.md").read_text()
SIZE = (96, 64)


def in_the_manual(word):
    """Its spec that has this word, on a network that trains in seconds."""
    blocks = re.findall(r"```json\n(.*?)```", MANUAL, re.S)
    (spec,) = (json.loads(block) for block in blocks if word in block)
    spec["network"] |= {"backbone": "test_resnet", "pretrained": False}
    return spec


@pytest.fixture(scope="module")
def dots(root):
    """A bright dot on noise. Every eighth is labelled at the far corner."""
    (folder := root / "dots").mkdir()
    rng, points = np.random.default_rng(0), {}
    for number in range(80):
        image = Image.fromarray(rng.integers(0, 90, (*SIZE[::-1], 3), np.uint8))
        point = rng.uniform(8, np.subtract(SIZE, 8))
        ImageDraw.Draw(image).circle(tuple(point), 5, "white")
        image.save(folder / f"{number}.png")
        corner = np.where(point < np.divide(SIZE, 2), SIZE, 0)
        points[f"{number}.png"] = (point if number % 8 else corner).tolist()
    (folder / "points.json").write_text(json.dumps(points))
    return folder, points


@pytest.fixture(scope="module")
def job(tercel, dots):
    spec = in_the_manual("hit_radius") | {"dataset": {"path": str(dots[0])}}
    spec["train"] |= {"epochs": 15, "image_size": 32}
    return tercel.succeed(spec)


def test_the_listing_has_what_was_added(tercel):
    tasks = {task["name"]: task for task in tercel.items("/tasks")}
    added = [tasks["keypoint"][key] for key in ("architectures", "formats", "lower_is_better")]
    assert added == [["heat_map"], ["points_file"], ["distance"]]
    assert {"linear", "mlp"} <= set(tasks["classification"]["architectures"])
    schemas = tercel.get("/openapi.json").json()["components"]["schemas"]
    assert "hit_radius" in schemas["TrainSpec"]["properties"]
    assert "x" in schemas["PointPrediction"]["properties"]


def test_the_task_is_told_by_its_layout_and_serves_and_exports(tercel, job, dots):
    assert (job["task"], job["best"]["metric"], job["warnings"]) == ("keypoint", "distance", [])
    image = dots[0] / "1.png"
    (answer,) = tercel.predict(job["name"], image).json()["predictions"]
    assert math.dist((answer["x"], answer["y"]), dots[1]["1.png"]) < 5
    graph = tercel.get(f"/models/{job['name']}/versions/1/export?format=onnx").content
    (found,) = onnxruntime_session(graph, 1)(np.array(Image.open(image).resize((32, 32)))[None])
    assert found[0] * SIZE == pytest.approx([answer["x"], answer["y"]], abs=0.01)


def test_its_samples_are_listed_and_drawn(tercel, dots):
    dataset = ready(tercel, dots[0])
    samples = tercel.items(f"{dataset}/samples")
    assert {sample["sample"]: sample["target"] for sample in samples} == dots[1]
    assert pixels(tercel, samples[0]["image_url"]).shape == (*SIZE[::-1], 3)
    assert tercel.get(f"{dataset}/contact-sheet").headers["content-type"] == "image/jpeg"
    assert problem(tercel.get(f"{dataset}/export"), 422) == "unknown_format"


def test_its_model_is_evaluated_and_run_over_a_folder(tercel, job):
    on = {"model": job["name"], "dataset": job["spec"]["dataset"]}
    evaluation = tercel.succeed({"kind": "evaluate", "split": "test", **on})
    assert scalars(evaluation["metrics"]["test"]) == pytest.approx(
        scalars(job["metrics"]["test"]), abs=1e-4
    )
    (url,) = tercel.succeed({"kind": "predict", **on})["output"]["files"]
    rows = [json.loads(line) for line in tercel.get(url).text.splitlines()]
    assert (len(rows), rows[0].keys()) == (80, {"filename", "width", "height", "x", "y"})


def test_the_dashboard_shows_its_bad_cases(tercel, job):
    worst = job["bad_cases"][0]["sample"]
    assert int(worst.removesuffix(".png")) % 8 == 0
    with watched_page(tercel.url) as (page, _):
        page.goto(f"/#/jobs/{job['id']}/mistakes")
        expect(page.get_by_text(worst, exact=True).first).to_be_visible()
        page.wait_for_function("() => document.querySelector('main img')?.naturalWidth > 0")


@pytest.mark.long
def test_an_architecture_joins_one_of_tercels_tasks(tercel, colours):
    job = tercel.succeed(quick_spec(colours, in_the_manual("mlp")["network"], name="mlp"))
    assert job["spec"]["network"]["settings"] == {"hidden": 64, "gamma": 2}
    assert "head" not in job["spec"]["network"]
    answer = tercel.predict("mlp", colours / "test/green/0.png").json()
    assert answer["predictions"][0]["label"] == "green"


@pytest.mark.parametrize(
    ("network", "train", "said"),
    [
        ({"architecture": "mpl"}, {}, "Did you mean 'mlp'?"),
        ({"architecture": "mlp", "settings": {"hiden": 8}}, {}, "Did you mean 'hidden'?"),
        ({"architecture": "mlp", "head": "plain"}, {}, "'mlp': unknown key 'head'"),
        ({"architecture": "heat_map"}, {}, "classification has no 'heat_map'"),
        ({}, {"hit_radius": 0.1}, "is for keypoint, not classification"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(tercel, colours, network, train, said):
    response = tercel.post("/jobs?dry_run=true", json=quick_spec(colours, network, train))
    if response.status_code == 202:  # The machine is busy.
        look = lambda: tercel.get(response.headers["location"]).json()["error"]  # noqa: E731
        assert said in eventually(look)["detail"]
    else:
        assert problem(response, 422)
        assert said in response.json()["detail"]


def test_the_manual_quotes_the_example_as_it_is():
    files = (REPOSITORY / "examples/keypoints").rglob("*")
    sources = [path.read_text() for path in files if path.suffix in (".py", ".toml")]
    quoted = re.findall(r"```(?:py|toml)\n(.*?)```", MANUAL, re.S)
    assert len(quoted) >= 4
    assert [block for block in quoted if not any(block in source for source in sources)] == []


@pytest.mark.long
class TestAfterPublishing:
    def hanging(self, tercel, colours, stage, name):
        network = {"architecture": "hanging", "settings": {"stage": stage}}
        job_id = tercel.submit(quick_spec(colours, network, name=name))
        job = tercel.until(job_id, lambda job: job["progress"]["phase"] == f"{stage}ing")
        assert job["model"]["version"] == 1
        return job_id

    @pytest.mark.parametrize("stage", ["export", "review"])
    @pytest.mark.long
    def test_a_killed_stage_leaves_a_job_that_succeeds_and_serves(self, tercel, colours, stage):
        def label():
            answer = tercel.predict(stage, colours / "test/red/0.png").json()
            return answer["model"]["version"], answer["predictions"][0]["label"]

        job_id = self.hanging(tercel, colours, stage, stage)
        assert label() == (1, "red")
        (runner,) = tercel.runners()
        runner.kill()
        job = tercel.wait(job_id)
        assert job["status"] == "succeeded"
        assert f"{stage}_failed" in [warning["code"] for warning in job["warnings"]]
        assert label() == (1, "red")
        assert len(tercel.get(f"/models/{stage}").json()["versions"]) == 1
        has_onnx = tercel.get(f"/models/{stage}/versions/1/export?format=onnx").is_success
        assert (has_onnx, bool(job["review"])) == (stage != "export", stage != "review")
        assert tercel.get(job["bad_cases"][0]["image_url"]).is_success

    def test_a_cancel_keeps_the_version_and_says_so(self, tercel, colours):
        tercel.post(f"/jobs/{(job_id := self.hanging(tercel, colours, 'export', 'late'))}/cancel")
        job = tercel.wait(job_id)
        assert (job["status"], job["warnings"][-1]["code"]) == (
            "succeeded",
            "ended_after_publishing",
        )
