"""A name keeps its task, and a mask's colours keep their names."""

import pytest

from tercel import Client
from tercel.report import report_page
from tests.support.masks import draw_colour_masks, mask_spec
from tests.support.service import problem

CLASSES = {"road": "#1ec81e", "car": "#c81e1e"}


@pytest.fixture(scope="module")
def streets(root):
    return draw_colour_masks(root / "streets", 12, CLASSES.values())


@pytest.fixture(scope="module")
def masks(tercel, trained, streets):
    """A segmentation job under a classifier's name."""
    bundle = tercel.get("/models/shared/versions/1/export").content
    tercel.post("/models/import?name=classifier", content=bundle).raise_for_status()
    return tercel.succeed(
        mask_spec(streets, train={"epochs": 1}, name="classifier", classes=CLASSES)
    )


def test_a_version_of_another_task_is_neither_promoted_nor_imported(tercel, masks):
    assert "cannot serve under its name" in masks["model"]["promotion"]["detail"]
    promotion = tercel.post("/models/classifier/promote", json={"version": 2})
    assert problem(promotion, 409) == "task_differs"
    bundle = tercel.get("/models/classifier/versions/2/export").content
    stored = set((tercel.home / "store/models").iterdir())
    assert problem(tercel.post("/models/import", content=bundle), 409) == "task_differs"
    assert set((tercel.home / "store/models").iterdir()) == stored
    model = tercel.get("/models/classifier").json()
    assert (model["champion"], len(model["versions"])) == (1, 2)
    assert tercel.post("/models/import?name=streets", content=bundle).status_code == 201


def test_the_job_and_the_report_show_which_colour_is_which_class(tercel, masks, streets):
    binding = {"background": 0, **CLASSES}
    assert masks["class_values"] == binding
    posted = tercel.post("/datasets", json={"path": str(streets), "classes": CLASSES}).json()
    with Client(tercel.url) as client:
        assert client.dataset(posted["id"], wait=True)["class_values"] == binding
        assert "<td>road</td><td>#1ec81e</td>" in report_page(client, masks)


def test_a_retrain_finds_a_colour_that_the_masks_have_gained(tercel, root):
    def resolved(job_id):
        job = tercel.until(job_id, lambda job: job["classes"])
        tercel.post(f"/jobs/{job_id}/cancel")
        return job

    folder = draw_colour_masks(root / "more colours", 8, ["#ff0000"])
    first = resolved(tercel.submit(mask_spec(folder, name="endless", train={"epochs": 10**5})))
    draw_colour_masks(folder, 8, ["#ff0000", "#0000ff"])
    second = resolved(tercel.post(f"/jobs/{first['id']}/retrain").json()["id"])
    assert list(second["class_values"].values()) == [0, "#ff0000", "#0000ff"]
