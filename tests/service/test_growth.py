"""Adding images and classes to a stored data set."""

import json

import pytest

from tests.support.data import paint_classes, quick_spec
from tests.support.labelling import StoredSet, pictures, zip_of
from tests.support.service import problem


@pytest.fixture
def stored(tercel, root, request):
    folder = paint_classes(root / request.node.name, 14)
    return StoredSet.posted(tercel, folder, name=f"grown {request.node.name[5:20]}")


def test_a_retrain_takes_in_additions_and_meets_the_champion_on_one_test_split(tercel, root):
    stored = StoredSet.posted(tercel, paint_classes(root / "enlarged", 24), name="enlarged")
    spec = quick_spec(root, train={"epochs": 2}) | {"dataset": {"id": stored.id}}
    first, before = tercel.succeed(spec), stored.splits()
    unchanged = tercel.command("retrain", "enlarged", "--if-revised")
    assert (unchanged.returncode, tercel.get("/models/enlarged").json()["champion"]) == (0, 1)
    assert len(tercel.get("/models/enlarged").json()["versions"]) == 1

    copy = {"red/again.png": (root / "enlarged/red/0.png").read_bytes()}
    more = pictures({"red": 7, "blue": 7}, 1, "{}/")
    grown = stored.add({"more.zip": zip_of(more | copy)})
    assert grown["revision"] == 1
    assert stored.findings()["duplicates_left_out"]["samples"] == ["red/again.png"]
    after = stored.splits()
    assert after.keys() == before.keys() | more.keys()
    assert before.items() <= after.items()
    assert {after[name] for name in more} == {"train", "val", "test"}
    assert stored.splits(revision=0) == before

    done = tercel.command("retrain", "enlarged", "--if-revised", "--require-promotion", "--json")
    second = json.loads(done.stdout)
    promotion = second["model"]["promotion"]
    assert done.returncode == (0 if promotion["promoted"] else 5)
    assert {s["sample"]: s["split"] for s in tercel.items(f"/jobs/{second['id']}/samples")} == after
    assert promotion["test"]["samples"] == second["splits"]["test"] > first["splits"]["test"]
    assert promotion["test"]["challenger"] == second["metrics"]["test"]["accuracy"]


def test_loose_files_wait_for_labels_and_folders_bring_classes(stored, tercel):
    loose, named = pictures({"red": 2}, 2), pictures({"blue": 1}, 3)
    assert stored.add(loose)["splits"]["unlabelled"] == 2
    stored.add(named, data={"label": "blue"})
    grown = stored.add({"a.zip": zip_of(pictures({"grey": 3}, 4, "{}/"))})
    assert grown["classes"] == ["blue", "green", "red", "grey"]
    assert stored.findings()["new_classes"]["samples"] == ["grey"]
    samples = stored.samples()
    assert [(samples[name]["label"], samples[name]["added_in"]) for name in named] == [("blue", 2)]
    assert stored.splits(split="unlabelled").keys() == loose.keys()
    assert tercel.get(samples[next(iter(loose))]["image_url"]).is_success
    assert sum("/grey/" in name for name in stored.exported().namelist()) == 3
    assert not any("/grey/" in name for name in stored.exported(revision=2).namelist())


def test_a_bad_addition_costs_nothing_and_can_be_taken_back(stored, tercel):
    before, post = stored.splits(), lambda **o: tercel.post(f"{stored.path}/samples", **o)
    assert problem(post(files={"files": ("a.jpg", b"no image")}), 422) == "unreadable_image"
    assert problem(post(json={"path": "/etc"}), 422) == "path_outside_data_roots"
    assert problem(post(json={"id": stored.id}), 422) == "invalid_request"
    assert stored.ready()["revision"] == 0

    stored.add({"cut.zip": zip_of(pictures({"red": 3}, 5))[:900]})
    assert "revision 1" in stored.findings()["addition_left_out"]["detail"]
    assert stored.splits() == before
    assert tercel.delete(f"{stored.path}/additions/1").status_code == 202
    assert "addition_left_out" not in stored.findings()
    assert not [p for p in (tercel.home / "store/datasets" / stored.id).rglob("*") if p.is_file()]
