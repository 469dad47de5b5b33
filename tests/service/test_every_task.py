"""Each task over HTTP and in a browser, from its data to a corrected copy of that."""

import pytest
from playwright.sync_api import expect

from tercel_core.spec.tasks import schema_of, task_packages
from testkit import reference_scores
from testkit.tiny_jobs import OWN_DRAWINGS, tiny_spec
from tests.support.browser import settle, watched_page
from tests.support.datasets import checked, decide, ready
from tests.support.trackers import wait_for_state

pytestmark = pytest.mark.long

FIELDS = ("split", "label", "labels", "value", "instances")
# By the kind of target: a sample's field, and what scores answers against it.
SCORES = {
    "tag_sets": ("labels", reference_scores.tag_scores),
    "numbers": ("value", reference_scores.value_scores),
    "instances": ("instances", reference_scores.mask_scores),
    "heat_maps": (
        "label",
        lambda kinds, a: reference_scores.fault_scores([k != "good" for k in kinds], a),
    ),
}


# The other tasks have whole files of such tests.
@pytest.fixture(scope="module", params=sorted(task_packages().keys() - OWN_DRAWINGS.keys()))
def made(request, tercel, root):
    """The folder, the data set's address, and the job."""
    spec = tiny_spec(task := request.param, root / "every task", 60)
    dataset = ready(tercel, folder := root / "every task" / task, task=task)
    source = {"dataset": {"id": dataset.rpartition("/")[2]}, "trackers": ["tensorboard"]}
    return folder, dataset, tercel.succeed(spec | source)


def test_the_answers_give_the_jobs_scores_again(tercel, made):
    folder, dataset, job = made
    target, samples = (
        schema_of(job["task"]).target,
        tercel.items(f"{dataset}/samples", split="test"),
    )
    options = {"min_score": 0} if target == "instances" else {}
    answers = tercel.predict(job["name"], *(folder / s["sample"] for s in samples), **options)
    field, scores = SCORES[target]
    again = scores([sample[field] for sample in samples], answers.json()["predictions"])
    assert again == pytest.approx({name: job["metrics"]["test"][name] for name in again}, abs=5e-3)
    assert wait_for_state(tercel, job["id"], 1, "finished")


def corrections(first, second):
    """Decisions that give the first sample the second's labels, and the field that shows it."""
    if "labels" in first:
        actions = dict.fromkeys(first["labels"], "remove_tag") | dict.fromkeys(
            second["labels"], "add_tag"
        )
        return [{"action": action, "label": tag} for tag, action in actions.items()], "labels"
    if "value" in first:
        return [{"action": "set_value", "value": second["value"]}], "value"
    if "label" in first:
        return [{"action": "relabel", "label": second["label"]}], "label"
    boxed = [
        {
            "action": action,
            "label": each["label"],
            "box": [each[c] for c in ("xmin", "ymin", "xmax", "ymax")],
        }
        | ({"rle": each["rle"]} if action == "accept_box" else {})
        for action, sample in (("reject_box", first), ("accept_box", second))
        for each in sample["instances"]
    ]
    return boxed, "instances"


def test_a_correction_shows_in_the_samples_and_in_an_export_that_reads_back(tercel, made):
    def contents(address):
        return sorted(repr([s.get(f) for f in FIELDS]) for s in tercel.items(f"{address}/samples"))

    _, dataset, job = made
    first, *others = tercel.items(f"{dataset}/samples", split="test")
    second = next(s for s in others if any(s.get(field) != first.get(field) for field in FIELDS))
    decisions, field = corrections(first, second)
    decide(tercel, dataset, *({"sample": first["sample"]} | each for each in decisions))
    assert tercel.items(f"{dataset}/samples", split="test")[0][field] == second[field]
    (task,) = [task for task in tercel.items("/tasks") if task["name"] == job["task"]]
    exported = tercel.get(f"{dataset}/export", params={"format": task["exports"][0]}).content
    upload = {"files": {"file": ("again.zip", exported)}, "data": {"task": job["task"]}}
    again = checked(tercel, tercel.post("/datasets", **upload))
    assert contents(f"/datasets/{again['id']}") == contents(dataset), again["error"]
    assert tercel.get(f"{dataset}/contact-sheet").headers["content-type"] == "image/jpeg"


@pytest.fixture(scope="module")
def page(tercel):
    with watched_page(tercel.url, viewport={"width": 420, "height": 800}) as (opened, _):
        yield opened


def test_its_pages_show_it_and_take_a_decision(tercel, made, page):
    folder, dataset, job = made
    page.goto(f"/#{dataset}/samples")
    expect(page.locator(".tile img").first).to_be_visible()
    page.goto(f"/#/jobs/{job['id']}")
    expect(page.locator(".figures")).not_to_contain_text("–")  # noqa: RUF001
    page.goto(f"/#/jobs/{job['id']}/mistakes?include=all")
    page.locator(".tile").first.click()
    before = tercel.get(dataset).json()["revision"]
    page.keyboard.press("x")
    expect(page.locator(".tile.decided").first).to_contain_text("Excluded")
    settle(page)
    assert tercel.get(dataset).json()["revision"] == before + 1
    page.goto(f"/#/models/{job['name']}")
    page.set_input_files("input[type=file]", next(folder.rglob("1.png")))
    expect(page.locator(".tried")).to_contain_text("by version 1")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
