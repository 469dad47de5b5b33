"""The comparisons with the release notice a break, and let an addition pass."""

import json

import pytest

from tests.release.compare import breaks
from tests.release.schemas import Comparison
from tests.release.stored import recorded

OLD = recorded("openapi")
TEXT, NULL = {"type": "string"}, {"type": "null"}


def breaks_after(change):
    new = recorded("openapi")
    change(new["paths"], new["components"]["schemas"])
    return list(Comparison(OLD, new).breaks())


@pytest.mark.parametrize(
    "change",
    [
        lambda paths, _: paths["/jobs/{job_id}"].pop("delete"),
        lambda paths, _: paths["/jobs"]["get"]["parameters"].pop(),
        lambda paths, _: paths["/jobs"]["get"]["parameters"][0].update(required=True),
        lambda _, schemas: schemas["TrainSpec"]["properties"].pop("dice_weight"),
        lambda _, schemas: schemas["TrainSpec"]["properties"].update(epochs=TEXT),
        lambda _, schemas: schemas["TrainSpec"]["properties"]["precision"]["enum"].pop(),
        lambda _, schemas: schemas["TrainSpec"]["properties"]["seed"].update(maximum=9),
        lambda _, schemas: schemas["JobView"]["properties"].pop("best"),
        lambda _, schemas: schemas["JobView"]["properties"].update(id={"anyOf": [TEXT, NULL]}),
        lambda _, schemas: schemas["JobView"]["required"].remove("id"),
    ],
)
def test_a_breaking_change_of_the_schema_is_found(change):
    assert breaks_after(change)


def test_a_new_field_or_a_renamed_component_is_no_break():
    assert not breaks_after(lambda _, schemas: schemas["TrainSpec"]["properties"].update(new=TEXT))
    renamed = json.loads(json.dumps(OLD).replace("TrainSpec", "Settings"))
    assert not list(Comparison(OLD, renamed).breaks())


def test_an_answer_may_gain_fields_and_nothing_else():
    old = {"items": [{"score": 0.5}]}
    assert not list(breaks(old, {"items": [{"score": 0.5, "new": 1}]}))
    for items in ([], [{}], [{"score": 0.6}], [{"score": None}]):
        assert list(breaks(old, {"items": items}))
