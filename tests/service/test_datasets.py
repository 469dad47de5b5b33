import json
import zipfile

import pytest

from testkit.packing import as_shards, zipped
from tests.support.data import quick_spec
from tests.support.datasets import checked
from tests.support.layouts import each, write
from tests.support.service import past, problem

COUNTS = {"train": 48, "val": 18, "test": 15}


def upload(tercel, path, **fields):
    return tercel.post("/datasets", files={"file": (path.name, path.read_bytes())}, data=fields)


def test_an_upload_is_checked_trained_on_and_deleted(tercel, colours, tmp_path, endless):
    busy = tercel.submit(endless)
    tercel.until(busy, past(0))
    dataset = checked(tercel, upload(tercel, zipped(colours, tmp_path / "sent colours.zip")))
    assert tercel.job(busy)["status"] == "running"
    assert (dataset["status"], dataset["name"]) == ("ready", "sent colours")
    assert (dataset["task"], dataset["format"]) == ("classification", "class_folders")
    assert (dataset["classes"], dataset["splits"]) == (["blue", "green", "red"], COUNTS)
    assert dataset["class_counts"]["val"] == {"blue": 7, "green": 6, "red": 5}
    assert dataset["sizes"]["median"] == [40, 32]
    assert tercel.items("/datasets")[0] == dataset
    assert dataset["id"] not in [job["id"] for job in tercel.items("/jobs")]
    assert problem(tercel.get(f"/jobs/{dataset['id']}"), 404)

    where = f"/datasets/{dataset['id']}"
    job_id = tercel.submit(quick_spec(colours, dataset={"id": dataset["id"]}))
    assert problem(tercel.delete(where), 409) == "dataset_in_use"
    tercel.post(f"/jobs/{busy}/cancel")
    job = tercel.wait(job_id)
    assert (job["status"], job["name"], job["splits"]) == ("succeeded", "sent colours", COUNTS)
    assert job["bad_cases"][0]["sample"] == "My Data/val/blue/really red.png"

    assert tercel.delete(where).status_code == 204
    assert not (tercel.home / "store" / where[1:]).exists()
    assert problem(tercel.get(where), 404) == "dataset_not_found"
    assert problem(tercel.post("/jobs", json={"dataset": {"id": dataset["id"]}}), 404)
    assert tercel.predict("sent colours", colours / "test/red/0.png").is_success


def test_a_raw_parquet_body_and_its_options_hold_for_later_jobs(tercel, colours, tmp_path):
    as_shards(sorted(colours.glob("train/*/*")), ["red", "green", "blue"], tmp_path / "a", 1)
    (shard,) = tmp_path.iterdir()
    raw = {"content": shard.read_bytes(), "headers": {"content-type": "application/octet-stream"}}
    whole = checked(tercel, tercel.post("/datasets", **raw))
    assert (whole["format"], whole["splits"]) == ("parquet", {"train": 36, "val": 6, "test": 6})
    options = {"classes": ["blue", "red"], "split": {"val": 0.5, "test": 0}}
    for posted in (
        upload(tercel, shard, spec=json.dumps(options), name="two"),
        tercel.post("/datasets", json={"id": whole["id"], "name": "two", **options}),
    ):
        dataset = checked(tercel, posted)
        plan = tercel.post("/jobs?dry_run=true", json=quick_spec("", dataset={"id": dataset["id"]}))
        assert plan.json()["splits"] == dataset["splits"] == {"train": 16, "val": 16, "test": 0}
        assert plan.json()["spec"]["name"] == "two"


def test_a_dry_run_gives_the_jobs_spec_splits_and_findings_and_leaves_nothing(
    tercel, trained, colours
):
    before = [[row["id"] for row in tercel.items(path)] for path in ("/jobs", "/datasets")]
    spec = quick_spec(colours, name="shared", train={"epochs": 10})
    plan = tercel.post("/jobs?dry_run=true", json=spec).raise_for_status().json()
    assert [plan[name] for name in ("spec", "splits", "findings")] == [
        trained[name] for name in ("spec", "splits", "warnings")
    ]
    evaluation = {"kind": "evaluate", "model": "shared", "dataset": spec["dataset"]}
    assert tercel.post("/jobs?dry_run=true", json=evaluation).json()["spec"]["split"] == "test"
    wrong = tercel.post("/jobs?dry_run=true", json=quick_spec(colours, {"backbone": "resnet81"}))
    assert problem(wrong, 422) == "unknown_backbone"
    assert before == [[row["id"] for row in tercel.items(path)] for path in ("/jobs", "/datasets")]


def test_a_slow_dry_run_answers_with_a_data_set_to_ask_about(tercel, trained, colours):
    spawner = tercel.descendants("tercel_worker.spawner")[0]
    spawner.suspend()
    try:
        posted = tercel.post("/jobs?dry_run=true", json=quick_spec(colours))
    finally:
        spawner.resume()
    assert posted.json()["status"] == "checking"
    dataset = checked(tercel, posted)
    assert (dataset["splits"], dataset["spec"]["task"]) == (COUNTS, "classification")


def test_an_unusable_upload_fails_with_its_cause(tercel, tmp_path):
    (tmp_path / "notes.zip").write_text("no archive")
    assert (
        checked(tercel, upload(tercel, tmp_path / "notes.zip"))["error"]["code"]
        == "unreadable_archive"
    )
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../a.png", "")
    failed = checked(tercel, upload(tercel, tmp_path / "a.zip"))
    assert (failed["status"], failed["error"]["code"]) == ("failed", "unsafe_archive")


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({"json": {"path": "/etc"}}, "path_outside_data_roots"),
        ({"json": {"dataset": {"path": "a", "hub": "a/b"}}}, "invalid_spec"),
        ({"json": {"hub": "http://127.0.0.1/a"}}, "invalid_spec"),
        ({"json": {"path": "a", "split": {"group_pattern": "("}}}, "invalid_spec"),
        ({"content": b"PK\3\4\xff"}, "invalid_json"),
        ({"files": {"file": ("a.zip", b"")}}, "no_files"),
        ({"files": [("file", ("a", b"a"))] * 21}, "too_many_files"),
        ({"files": {"file": ("a", b"a")}, "data": {"path": "."}}, "invalid_spec"),
        (
            {"content": b"--x\r\n", "headers": {"content-type": "multipart/form-data; boundary=x"}},
            "invalid_request",
        ),
    ],
)
def test_a_wrong_post_is_refused_and_leaves_no_file(tercel, request_, code):
    assert problem(tercel.post("/datasets", **request_), 422) == code
    assert not list((tercel.home / "store").glob("incoming/.*"))


def test_a_stored_data_set_keeps_its_format_when_the_rule_would_now_refuse_it(tercel, root):
    folder = write(root / "kept format", each("{side}/{label}/{stem}.jpg"))
    stored = checked(tercel, tercel.post("/datasets", json={"path": str(folder)}))
    write(folder, each("{side}/{label}/{stem}.json", lambda scene: {"at": scene.corners}))
    anew = checked(tercel, tercel.post("/datasets", json={"path": str(folder)}))
    assert anew["error"]["code"] == "ambiguous_layout"
    job = tercel.succeed(quick_spec(folder, train={"epochs": 1}, dataset={"id": stored["id"]}))
    assert (job["spec"]["dataset"]["format"], job["splits"]) == ("class_folders", stored["splits"])
    assert "unused_annotations" in [warning["code"] for warning in job["warnings"]]
    misspelt = tercel.post("/datasets", json={"path": str(folder), "format": "cocco"})
    assert problem(misspelt, 422) == "unknown_format"
