import pytest
import typer

from tercel.answer_table import save_table
from tercel.commands.specs import assign


@pytest.mark.parametrize(
    ("assignment", "train"),
    [
        ("train.epochs=5", {"epochs": 5}),
        ("train.augment.blur=0.5", {"augment": {"blur": 0.5}}),
        ("train.patch_size=[32, 64]", {"patch_size": [32, 64]}),
        ("train.monitor=a=NaN", {"monitor": "a=NaN"}),
        ("train.lr=NaN", {"lr": "NaN"}),
    ],
)
def test_a_value_is_json_or_else_text(assignment, train):
    assign(spec := {"train": {"seed": 1}}, assignment)
    assert spec == {"train": {"seed": 1, **train}}


@pytest.mark.parametrize("assignment", ["epochs", "=5", "train..lr=1", "name.first=a"])
def test_a_malformed_assignment_is_refused(assignment):
    with pytest.raises(typer.BadParameter):
        assign({"name": "leaves"}, assignment)


def test_each_box_has_a_row_and_so_has_an_image_with_none(tmp_path):
    boxes = [{"label": label, "score": 0.5} for label in ("=1+1", "fish")]
    found = [{"filename": "a.jpg", "boxes": boxes}, {"filename": "b.jpg", "boxes": []}]
    save_table({"predictions": found}, ["x/a.jpg", "x/b.jpg"], tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text("utf-8-sig").splitlines() == [
        '"file","label","score"',
        '"x/a.jpg","\'=1+1",0.5',
        '"x/a.jpg","fish",0.5',
        '"x/b.jpg","",""',
    ]
