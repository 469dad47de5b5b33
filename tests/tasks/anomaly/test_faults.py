import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from tercel_core.analysis.review_file import ReviewFile
from tercel_core.data.manifest import Sample
from tercel_core.data.readers.classes.anomaly_folders import Part
from tercel_core.errors import InvalidInput
from tercel_core.inference.predictor import Predictor
from tercel_core.spec.review import REVIEW_FILE
from tercel_core.tasks.anomaly.coreset import coreset
from tercel_core.tasks.anomaly.network import AnomalySettings
from tercel_core.tasks.anomaly.scorer import AnomalyScorer
from tercel_core.tasks.objects.records import Resized
from testkit.reference_scores import heat_of
from tests.support.layouts import SCENES, each, write
from tests.support.reading import found, read, refusal
from tests.support.runs import Run, same_weights


def filed(folders):
    return {
        f"{folders[n % len(folders)]}/{s.name}".lstrip("/"): s.photo() for n, s in enumerate(SCENES)
    }


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        ([""], ["good"]),
        (["images"], ["good"]),
        (["bottles"], ["bottles"]),
        (["OK", "OK", "not_ok"], ["OK", "not_ok"]),
        (["no_defect", "no_defect", "crack"], ["no_defect", "crack"]),
        (["train", "train", "test/good", "test/dent"], ["good", "dent"]),
        (["a/train/bottle", "a/train/bottle", "a/test/bottle", "a/test/dent"], ["bottle", "dent"]),
    ],
)
def test_only_good_images_are_trained_on_in_any_layout(tmp_path, folders, classes):
    manifest = read(write(tmp_path, filed(folders)), task="anomaly")
    assert (manifest.classes, len(manifest.samples)) == (classes, len(SCENES))
    assert {sample.target.kind for sample in manifest.of("train")} == {classes[0]}


def test_folders_that_do_not_say_which_is_good_are_refused(tmp_path):
    assert "Call it good" in refusal(write(tmp_path, filed(["a1", "a2"])), task="anomaly").detail


def test_masks_go_with_their_faults_and_loose_test_images_are_named(tmp_path):
    files = (
        each("train/good/{n}.png") | each("test/{label}/{n}.jpg") | {"test/x.png": SCENES[0].mask()}
    )
    files |= each("ground_truth/{label}/{n}_mask.png", lambda scene: scene.mask(255))
    manifest = read(write(tmp_path, files))
    assert all(s.target.mask.stem == f"{s.path.stem}_mask" for s in manifest.of("test"))
    assert (len(manifest.of("test")), found(manifest)["unlabelled_files"]) == (12, ["test/x.png"])


@pytest.mark.parametrize(
    ("count", "rate", "expected"), [(39, 0.05, 0.05), (45, 0.1, 4 / 46), (9, 0.01, 0.1)]
)
def test_the_threshold_keeps_the_rate_or_says_that_it_cannot(count, rate, expected):
    rng, rates = np.random.default_rng(0), []
    fields = {"architecture": "", "backbone": "", "intensity": None, "image_size": 1}
    for _ in range(150):
        settings = AnomalySettings(**fields, false_alarm_rate=rate)
        scorer = AnomalyScorer("good", settings, None)
        for score in rng.random((count, 1, 1), np.float32):
            scorer.add(Sample("a", Path(), Part("good"), shape=(1, 1)), Resized(score, 1, 1), score)
        scorer.calibrate()
        rates.append(1 - settings.threshold)
    assert np.mean(rates) == pytest.approx(expected, rel=0.2)
    assert bool(scorer.warnings(is_validation=True)) == (expected > rate)


def test_a_coreset_keeps_the_rare_rows_that_chance_would_drop():
    torch.manual_seed(0)
    rows = torch.cat([torch.randn(10, 16) * 30, torch.randn(20_000, 16)])
    assert set(range(10)) <= set(coreset(rows, 256, 0, lambda: True).tolist())
    assert len(set(coreset(rows, 256, 0, lambda: False).tolist())) == 256


def draw_plates(folder):
    """Plain ones, and three with a dark square, one of which is filed as good."""
    for number in range(64):
        pixels = np.random.default_rng(number).normal(150, 8, (48, 96, 3)).astype("u1")
        pixels[8:20, 60:72] //= 4 if number < 3 else 1
        place = [
            "train/good",
            "test/dent",
            "test/dent",
            "test/good",
            *["val/good"] * 20,
            *["train/good"] * 40,
        ]
        write(folder, {f"{place[number]}/{number}.png": pixels})
    return folder


def test_faults_are_found_and_placed_and_choose_nothing(tmp_path, weights_folder):
    def trained(name, **fields):
        # Untrained weights would see the shift that equalising gives all of a dented plate.
        network = {"backbone": "test_resnet", "settings": {"equalise": False}}
        spec = {"dataset": {"path": str(folder)}, "network": network, "train": {"image_size": 96}}
        return Run(tmp_path / name, weights=weights_folder).train(
            spec | fields | {"task": "anomaly"}
        )

    folder = draw_plates(tmp_path / "data")
    hidden = trained("hidden")
    with ReviewFile.open(hidden.output / REVIEW_FILE) as review:
        suspects = [issue.sample for _, issue in review.suspects(0, 100)]
    assert (suspects[0], len(suspects) < 8) == ("train/good/0.png", True)
    (folder / "train/good/0.png").unlink()
    run = trained("clean")
    assert (run.result.test["auroc"], run.result.test["recall"]) == (1, 1)
    assert (run.result.val["auroc"], run.result.best.metric) == (None, "planted_auroc")
    (answer,) = Predictor(run.result.bundle).predict([("a", folder / "test/dent/1.png")])
    heat = heat_of(dict(answer))
    row, column = np.argwhere(heat == heat.max()).mean(0)
    assert (answer.anomalous, heat.shape, abs(row - 14) < 12, abs(column - 66) < 12) == (
        True,
        (48, 96),
        True,
        True,
    )
    with pytest.raises(InvalidInput, match="in an evaluation job"):
        trained("required", require={"auroc": 0.9})
    shutil.rmtree(folder / "test")
    blind = trained("blind")
    assert same_weights(blind.served_weights(), run.served_weights())
    assert blind.result.val["threshold"] == answer.threshold
