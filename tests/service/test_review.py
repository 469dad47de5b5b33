import csv
import io
import json
import re
from html.parser import HTMLParser

import pytest
from PIL import Image

from tercel import Client
from tests.support.data import (
    FORMULA,
    MARKUP,
    MISLABELLED,
    QUICK,
    paint_awkward_classes,
    paint_classes,
    quick_spec,
)
from tests.support.service import problem

IN_TRAIN, IN_VAL = MISLABELLED


@pytest.fixture(scope="module")
def folder(root):
    return paint_awkward_classes(root / "awkward")


@pytest.fixture(scope="module")
def job(tercel, folder):
    return tercel.succeed({"dataset": {"path": str(folder)}, **QUICK})


def rows_of(response):
    assert response.headers["content-type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def test_every_result_is_kept_and_a_mistake_is_explained(tercel, job):
    path = f"/jobs/{job['id']}/bad-cases"
    (mistake,) = tercel.items(path)
    assert (mistake["sample"], mistake["truth"], mistake["prediction"]) == (IN_VAL, FORMULA, MARKUP)
    assert [near["sample"][:6] for near in mistake["nearest"]] == ["train/"] * 3
    assert sum(near["label"] == MARKUP for near in mistake["nearest"]) >= 2
    for url in (mistake["image_url"], mistake["heat_map_url"], mistake["nearest"][0]["image_url"]):
        assert Image.open(io.BytesIO(tercel.get(url).content)).width > 100

    assert len(tercel.items(path, include="all")) == job["review"]["samples"] == 24
    confusion = job["metrics"]["val"]["confusion"]
    for truth, row in zip(confusion["classes"], confusion["matrix"], strict=True):
        cells = [tercel.items(path, truth=truth, prediction=p) for p in confusion["classes"]]
        assert [len(cell) for cell in cells] == row
    assert tercel.items(path, **{"class": "blue"}) == tercel.items(path, max_confidence=0.1) == []
    assert problem(tercel.get(f"/jobs/{job['id']}/pictures/9999"), 404) == "artifact_not_found"


def test_an_evaluation_finds_the_nearest_training_images_too(tercel, job, folder):
    spec = {"kind": "evaluate", "model": job["id"], "dataset": {"path": str(folder / "val")}}
    (mistake,) = tercel.succeed(spec)["bad_cases"]
    assert [near["sample"][:6] for near in mistake["nearest"]] == ["train/"] * 3
    assert tercel.get(mistake["heat_map_url"]).is_success


def test_an_evaluation_names_the_dark_images_as_a_weak_slice(tercel, trained, root):
    folder = paint_classes(root / "dimmed", 20)
    for path in folder.glob("*/[0-4].png"):
        Image.open(path).convert("L").point(lambda value: value // 10).convert("RGB").save(path)
    job = tercel.succeed({"kind": "evaluate", "model": "shared", "dataset": {"path": str(folder)}})
    assert job["review"]["weak_slices"][0]["name"] == "dark"


def test_suspects_are_corrected_retrained_on_and_undone(tercel, job, folder):
    files = {path: path.read_bytes() for path in folder.rglob("*.png")}
    issues = tercel.items(f"/jobs/{job['id']}/label-issues")
    assert {issue["sample"]: issue["suggested"] for issue in issues} == MISLABELLED

    assert tercel.command("correct", "awkward", "--accept-above=0.7").returncode == 0
    dataset = tercel.job(job["id"])["dataset_id"]
    path = f"/datasets/{dataset}/corrections"
    excluded = tercel.post(path, json={"sample": "train/blue/1.png", "action": "exclude"}).json()
    again = json.loads(tercel.command("retrain", job["id"], "--json").stdout)
    assert (excluded["revision"], again["spec"]["dataset"]["revision"]) == (2, 2)
    assert again["splits"] == job["splits"] | {"train": job["splits"]["train"] - 1}
    assert (again["metrics"]["val"]["accuracy"], again["review"]["label_issues"]) == (1, 0)
    # The champion's one mistake was the label's, so on the same labels it has none either.
    compared = tercel.get("/models/awkward/compare?a=1&b=2").json()
    assert (compared["samples"], compared["a"], compared["b"]) == (24, 1, 1)

    assert tercel.delete(f"{path}/{excluded['corrections'][0]['id']}").json()["revision"] == 3
    assert [len(tercel.items(path, revision=number)) for number in range(4)] == [0, 2, 3, 2]
    assert [row["label"] for row in rows_of(tercel.get(f"{path}?format=csv"))] == [MARKUP] * 2
    assert files == {path: path.read_bytes() for path in folder.rglob("*.png")}


@pytest.mark.parametrize(
    ("decision", "code"),
    [
        ({"sample": "nowhere.png", "action": "exclude"}, "unknown_sample"),
        ({"action": "relabel", "label": "bleu"}, "unknown_classes"),
        ({"action": "relabel"}, "invalid_request"),
        ({"action": "accept_box", "label": "blue", "box": [0, 0, 5, 5]}, "invalid_request"),
    ],
)
def test_one_bad_decision_stores_none(tercel, job, decision, code):
    before = tercel.post(f"/jobs/{job['id']}/dataset").json()
    both = [{"sample": IN_TRAIN, "action": "confirm"}, {"sample": IN_VAL, **decision}]
    assert problem(tercel.post(f"/datasets/{before['id']}/corrections", json=both), 422) == code
    assert tercel.get(f"/datasets/{before['id']}").json()["revision"] == before["revision"]


def test_formulas_stay_text_in_tables(tercel, job):
    (row,) = rows_of(tercel.get(f"/jobs/{job['id']}/bad-cases?format=csv"))
    assert (row["sample"], row["truth"], row["prediction"]) == (IN_VAL, f"'{FORMULA}", MARKUP)
    issues = rows_of(tercel.get(f"/jobs/{job['id']}/label-issues", headers={"accept": "text/csv"}))
    assert [row["given"] for row in issues] == [f"'{FORMULA}"] * 2


def test_a_report_stands_alone_and_its_names_stay_text(tercel, job, tmp_path):
    tercel.command("report", job["id"], "-o", page := tmp_path / "report.html").check_returncode()
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed(page.read_text())
    assert not {"script", "b", "link", "a"} & {name for name, _ in tags}
    sources = [dict(attributes)["src"] for name, attributes in tags if name == "img"]
    assert len(sources) == 4
    assert all(re.match("data:image/jpeg;base64,/9j/", source) for source in sources)
    assert {MARKUP, IN_VAL, f"{job['metrics']['test']['accuracy']:.4f}"} <= set(texts)


def test_a_job_that_names_numbered_classes_is_corrected_by_those_names(tercel, root):
    folder = paint_classes(root / "numbered", 8, ["red", "blue"])
    for number, name in enumerate(("red", "blue")):
        (folder / name).rename(folder / str(number))
    job = tercel.succeed(quick_spec(folder, train={"epochs": 1}, classes=["cat", "dog"]))
    with Client(tercel.url) as client:
        dataset = client.dataset(client.dataset_of(job["id"])["id"], wait=True)
        client.correct(dataset["id"], [{"sample": "0/0.png", "action": "relabel", "label": "dog"}])
        again = client.wait(client.retrain(job["id"])["id"])
    assert again["status"] == "succeeded"
    assert "stale_corrections" not in [warning["code"] for warning in again["warnings"]]
    assert (
        len(
            {
                version["data_revision"]
                for version in tercel.get("/models/numbered").json()["versions"]
            }
        )
        == 2
    )
