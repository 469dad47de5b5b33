import csv
import io
import shutil

import pytest

from tests.support.data import paint_classes, quick_spec
from tests.support.datasets import checked, decide, ready
from tests.support.service import problem


@pytest.fixture
def flawed(root, request, colours):
    """Thirty unreadable files, and three training images that are also in the test split."""
    folder = shutil.copytree(colours, root / request.node.name[:60])
    for number in range(30):
        cut = (folder / "train/red/1.png").read_bytes()[:200]
        (folder / f"train/red/=broken {number}.png").write_bytes(cut if number else b"text")
    for number in range(3):
        shutil.copy(folder / f"train/blue/{number}.png", folder / f"test/blue/copy {number}.png")
    return folder


def test_every_affected_file_is_listed_with_its_reason_and_its_duplicate(tercel, flawed):
    dataset = ready(tercel, flawed)
    query = {"finding": "unreadable_files", "limit": 25}
    first = tercel.get(f"{dataset}/findings", params=query).json()
    second = tercel.get(f"{dataset}/findings", params=query | {"cursor": first["next"]}).json()
    reasons = {row["sample"]: row["reason"] for row in first["items"] + second["items"]}
    assert (len(first["items"]), len(reasons), second["next"]) == (25, 30, None)
    assert "not an image" in reasons["train/red/=broken 0.png"]
    assert "could not be decoded" in reasons["train/red/=broken 29.png"]

    code = "duplicates_across_splits"
    pairs = [
        (r["sample"], r["duplicate_of"]) for r in tercel.items(f"{dataset}/findings", finding=code)
    ]
    copies = [(f"test/blue/copy {n}.png", f"train/blue/{n}.png") for n in range(3)]
    assert pairs == [pair for copy in copies for pair in (copy, copy[::-1])]
    flagged = tercel.items(f"{dataset}/samples", finding=code, split="test")
    assert [sample["sample"] for sample in flagged] == [copy for copy, _ in copies]
    table = tercel.get(f"{dataset}/findings?format=csv").content.decode("utf-8-sig")
    assert list(csv.DictReader(io.StringIO(table))) == [
        row | {"duplicate_of": row["duplicate_of"] or ""}
        for row in tercel.items(f"{dataset}/findings")
    ]


def test_a_near_duplicate_is_paired_with_its_relative(tercel, root, colours):
    folder = shutil.copytree(colours, root / "related")
    copies = [
        f"{split}/red/leaf_jpg.rf.{digit * 32}.png"
        for split, digit in (("train", "a"), ("val", "b"))
    ]
    for copy in copies:
        (folder / copy).with_name("1.png").rename(folder / copy)
    (row,) = tercel.items(f"{ready(tercel, folder)}/findings", finding="related_across_splits")
    assert [row["duplicate_of"], row["sample"]] == copies
    assert "named as copies of one photo" in row["reason"]


def test_checking_again_keeps_the_corrections_and_leaves_a_jobs_reading_alone(tercel, root):
    paint_classes(folder := root / "growing", 8, ("red", "green"))
    dataset = ready(tercel, folder)
    before = tercel.get(dataset).json()
    decide(tercel, dataset, {"sample": "red/0.png", "action": "exclude"})
    spec = quick_spec(folder, dataset={"id": before["id"]}, train={"epochs": 1}, name="growing")
    job = f"/jobs/{tercel.succeed(spec)['id']}"

    paint_classes(folder, 8, ("blue",))
    settings = {"split": {"val": 0.25, "test": 0}}
    posts = [tercel.post(f"{dataset}/check", json=settings) for _ in range(2)]
    after = checked(tercel, posts[1])
    assert (after["id"], after["revision"], after["settings"]["split"]["test"]) == (
        before["id"],
        1,
        0,
    )
    assert (after["classes"], after["splits"]["test"]) == (["blue", "green", "red"], 0)
    assert after["checked_at"] > before["checked_at"]
    assert len(tercel.items(f"{dataset}/samples")) == 23
    reading = tercel.get(f"{job}/reading").json()
    assert (reading["classes"], sum(reading["splits"].values())) == (["green", "red"], 15)
    rare = tercel.items(f"{job}/findings", finding="rare_classes")
    assert [row["sample"] for row in rare] == ["green", "red"]

    failed = checked(tercel, tercel.post(f"{dataset}/check", json={"classes": ["red", "pink"]}))
    assert (failed["error"]["code"], failed["classes"]) == ("unknown_classes", None)
    assert problem(tercel.get(f"{dataset}/samples"), 409) == "dataset_not_ready"
    again = checked(tercel, tercel.post(f"{dataset}/check", json={"classes": None}))
    assert (again["splits"], again["settings"]) == (after["splits"], after["settings"])
    for wrong in ({"path": str(root)}, {"formt": "coco"}, {"revision": 1}):
        assert problem(tercel.post(f"{dataset}/check", json=wrong), 422) == "invalid_spec"

    assert tercel.delete(dataset).headers["stranded-jobs"] == job.removeprefix("/jobs/")
    assert "'growing' was deleted" in tercel.get(job).json()["warnings"][-1]["detail"]
    assert tercel.get(f"{job}/reading").json() == reading


def test_a_resumed_job_drops_the_warnings_that_no_longer_hold(tercel, flawed):
    job = tercel.run(quick_spec(flawed, {"backbone": "resnet81"}, name="mended"))
    codes = {warning["code"] for warning in job["warnings"]}
    assert (job["status"], {"unreadable_files", "duplicates_across_splits"} - codes) == (
        "failed",
        set(),
    )
    for path in flawed.glob("train/red/=*"):
        path.unlink()
    tercel.post(f"/jobs/{job['id']}/resume")
    job = tercel.wait(job["id"])
    assert job["attempt"] == 2
    assert {warning["code"] for warning in job["warnings"]} == codes - {"unreadable_files"}


def test_archives_that_are_sent_together_are_one_data_set(tercel, colours, tmp_path):
    for split in ("train", "val"):
        shutil.make_archive(tmp_path / split, "zip", colours / split)
    files = [("file", (path.name, path.read_bytes())) for path in sorted(tmp_path.iterdir())]
    dataset = checked(tercel, tercel.post("/datasets", files=files))
    assert (dataset["name"], dataset["splits"]) == (
        "train and val",
        {"train": 48, "val": 18, "test": 0},
    )
