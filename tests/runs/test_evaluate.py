from dataclasses import replace

import pytest

from tercel_core.errors import InvalidInput, RunFailed
from tercel_core.runs.evaluate import evaluate
from tests.support.data import paint_classes, quick_spec
from tests.support.runs import Run


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = paint_classes(tmp_path_factory.mktemp("data"), 20)
    spec = quick_spec(folder, train={"epochs": 10})
    spec["dataset"]["split"] = {"seed": 5, "test": 0.25}
    return Run(tmp_path_factory.mktemp("run")).train(spec).result


def evaluated(trained, folder, output, **fields):
    run = Run(output)
    spec = {"kind": "evaluate", "model": "m", "dataset": {"path": str(folder)}, **fields}
    return evaluate(spec, trained.bundle, run.context), run


def test_the_test_split_is_the_one_that_training_held_out(trained, tmp_path):
    result, _ = evaluated(trained, trained.spec.dataset.path, tmp_path, split="test")
    assert result.scores == trained.test


def test_classes_are_matched_by_name_and_unknown_ones_reported(trained, tmp_path):
    folder = paint_classes(tmp_path / "field", 4, classes=["grey", "red"])
    result, run = evaluated(trained, folder, tmp_path / "out")
    assert (result.split, result.scores["accuracy"], result.scores["samples"]) == ("all", 1, 4)
    assert "grey" in run.warnings()["unknown_classes"]


def test_data_with_no_known_class_is_refused(trained, tmp_path):
    with pytest.raises(InvalidInput, match="matched by name"):
        evaluated(trained, paint_classes(tmp_path / "field", 1, classes=["grey"]), tmp_path)


def test_an_evaluation_can_require_a_score(trained, colours, tmp_path):
    with pytest.raises(RunFailed, match="accuracy"):
        evaluated(trained, colours, tmp_path, split="val", require={"accuracy": 1})


def test_images_that_the_model_learnt_from_are_counted_and_the_rest_scored_alone(trained, tmp_path):
    result, run = evaluated(trained, trained.spec.dataset.path, tmp_path, split="all")
    scores, counts = result.scores, trained.manifest.counts()
    assert (scores["samples"], scores["seen_samples"]) == (60, counts["train"])
    losses = counts["val"] * trained.val["loss"] + counts["test"] * trained.test["loss"]
    assert scores["unseen"]["loss"] == pytest.approx(losses / (60 - counts["train"]), rel=1e-4)
    assert f"trained on ({counts['train']})" in run.warnings()["seen_in_training"]
    assert "seen_samples" not in trained.val | trained.test


def test_a_best_checkpoint_knows_what_it_learnt_from_too(trained, tmp_path):
    best = replace(trained, bundle=next(trained.bundle.parent.glob("bundles/*")))
    result, _ = evaluated(best, trained.spec.dataset.path, tmp_path, split="train")
    assert (result.scores["seen_samples"], result.scores["unseen"]) == (36, None)
