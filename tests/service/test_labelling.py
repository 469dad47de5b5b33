"""The queue, from images without labels to a model."""

import json
from collections import Counter
from xml.etree import ElementTree

import pytest

from tests.support.data import quick_spec
from tests.support.labelling import StoredSet, colour_of, paint_unlabelled
from tests.support.service import problem


@pytest.fixture(scope="module")
def pool(tercel, root):
    return paint_unlabelled(root / "pool", {"red": 26, "green": 24, "blue": 4})


@pytest.fixture
def stored(tercel, pool):
    return StoredSet.unlabelled(tercel, pool)


def names(queue):
    return [item["sample"] for item in queue["items"]]


def test_the_queue_leads_from_no_labels_to_a_model(tercel, stored, pool):
    assert stored.ready()["splits"] == {"train": 0, "val": 0, "test": 0, "unlabelled": 54}
    spec = quick_spec(pool, train={"epochs": 2}) | {"dataset": {"id": stored.id}}
    assert tercel.run(spec)["error"]["code"] == "too_few_samples"

    first = stored.queue(limit=10)
    assert set(map(colour_of, names(first))) == {"red", "green", "blue"}
    assert [item["suggested"] for item in first["items"]] == [None] * 10
    assert [warning["code"] for warning in first["warnings"]] == ["weights_unavailable"]
    assert tercel.get(first["items"][0]["image_url"]).headers["content-type"] == "image/png"
    stored.label(names(first))

    second = stored.queue(limit=100)
    assert len(second["items"]) == 44
    assert [i["suggested"]["label"] for i in second["items"]] == [*map(colour_of, names(second))]
    stored.label(names(second)[:20])
    splits, seen = stored.splits(), first["items"] + second["items"][:20]
    # What was chosen for its looks or its doubt never scores a model.
    assert all((splits[i["sample"]] != "train") == (i["why"] == "random") for i in seen)
    counts = Counter(splits.values())
    assert counts == stored.ready()["splits"]
    assert {counts["val"], counts["test"]} <= {4, 5}

    job = tercel.succeed(spec)
    listed = {s["sample"]: s["split"] for s in tercel.items(f"/jobs/{job['id']}/samples")}
    assert listed == {name: split for name, split in splits.items() if split != "unlabelled"}
    assert stored.queue()["suggested_by"] == f"{job['name']}@{job['model']['version']}"
    assert len(stored.exported().namelist()) == 30


def test_two_labellers_get_other_images_and_overwrite_nothing(tercel, stored):
    ours, theirs = (stored.queue(limit=5, labeller=name) for name in ("a", "b"))
    assert not set(names(ours)) & set(names(theirs))
    assert names(stored.queue(limit=5, labeller="a")) == names(ours)
    decision = {"sample": (name := names(ours)[0]), "action": "relabel"}
    confirmed = stored.decide([{"sample": name, "action": "confirm"}])
    assert problem(confirmed, 422) == "invalid_request"

    stored.decide([decision | {"label": "red", "origin": "accepted"}], expected_revision=0)
    late = stored.decide([decision | {"label": "blue"}], expected_revision=theirs["revision"])
    assert problem(late, 409) == "decisions_changed"
    stored.decide([{"sample": name, "action": "confirm"}]).raise_for_status()
    assert stored.samples()[name]["label"] == "red"
    assert tercel.items(f"{stored.path}/corrections")[0]["origin"] == "accepted"

    for _ in range(2):
        tercel.post(f"{stored.path}/undo").raise_for_status()
    assert stored.splits()[name] == "unlabelled"
    assert name in names(stored.queue(limit=100, labeller="a"))


def test_only_what_a_person_did_in_another_tool_comes_back(tercel, stored):
    def imported(name, content, **query):
        answer = tercel.post(
            f"{stored.path}/queue/import", files={"file": (name, content)}, params=query
        )
        return answer.raise_for_status().json()

    stored.label(names(stored.queue(limit=10)))
    waiting = names(stored.queue(limit=3))
    cvat = stored.exported("queue/export", format="cvat", limit=3)
    root = ElementTree.fromstring(cvat.read("annotations.xml"))
    assert [tag.get("label") for tag in root.iter("tag")] == [*map(colour_of, waiting)]
    root.find("image/tag").attrib |= {"label": "blue", "source": "manual"}
    result = imported("annotations.xml", ElementTree.tostring(root))
    assert [(c["sample"], c["label"]) for c in result["corrections"]] == [(waiting[0], "blue")]
    assert [warning["code"] for warning in result["warnings"]] == ["not_reviewed"]
    result = imported("annotations.xml", ElementTree.tostring(root), reviewed=True)
    assert [c["sample"] for c in result["corrections"]] == waiting[1:]
    assert stored.samples()[waiting[1]]["origin"] == "imported"

    waiting = names(stored.queue(limit=2))
    tasks = json.loads(
        stored.exported("queue/export", format="label_studio", limit=2).read("tasks.json")
    )
    tasks[1] |= {"id": 2, "annotations": tasks[1]["predictions"]}
    assert [c["sample"] for c in imported("a.json", json.dumps(tasks))["corrections"]] == waiting[
        1:
    ]
    refused = tercel.post(f"{stored.path}/queue/import", files={"file": ("a.json", b"{}")})
    assert problem(refused, 422) == "no_annotations"
