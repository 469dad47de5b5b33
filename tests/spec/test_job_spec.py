import pytest
from hypothesis import given
from hypothesis import strategies as st

from tercel_core.errors import InvalidInput
from tercel_core.spec.job import name_from_folder, parse_spec

DATASET = {"dataset": {"path": "leaves"}}


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"trian": {}}, "Did you mean 'train'?"),
        ({"train": {"epoch": 3}}, "train: unknown key 'epoch'. Did you mean 'epochs'?"),
        ({"train": {"epochs": 0}}, "train.epochs"),
        ({"train": {"lr": float("nan")}}, "train.lr"),
        ({"require": {"acuracy": 0.9}}, "Did you mean 'accuracy'?"),
        ({"recipe": "plantvillage"}, "Did you mean 'plant-village'?"),
        ({"network": {"backbone": "hf-hub:someone/model"}}, "not a path or URL"),
        ({"name": "a/b"}, "name:"),
        ({"name": "0" * 32}, "job's id"),
        ({"kind": "evaluate"}, "model:"),
        ({"model": "leaves"}, "only for jobs of kind 'evaluate'"),
        ({"classes": ["a", "a"]}, "twice"),
        ({"dataset": {"path": "a\0b"}}, "NUL"),
        ({"dataset": {"path": "a", "split": {"val": 0.5, "test": 0.5}}}, "nothing for training"),
    ],
)
def test_a_wrong_spec_names_field_and_remedy(fields, said):
    with pytest.raises(InvalidInput) as refusal:
        parse_spec(DATASET | fields)
    assert said in refusal.value.detail


def test_explicit_fields_override_a_recipe_one_by_one():
    spec = parse_spec(DATASET | {"recipe": "plant-village", "train": {"augment": {"hue": 0}}})
    assert (spec.train.augment.hue, spec.train.augment.rotation) == (0, 15)
    assert (spec.train.image_size, spec.dataset.split.seed) == (224, 42)
    assert parse_spec(spec.as_json()) == spec


@given(st.text())
def test_any_folder_gives_a_valid_model_name(folder):
    name = name_from_folder(folder)
    assert parse_spec(DATASET | {"name": name}).name == name
