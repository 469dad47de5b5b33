from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

from tercel.drawn_demos import draw_tagged
from tercel_core.analysis.ranking import Ranked
from tercel_core.data.manifest import Sample
from tercel_core.inference.predictor import Predictor
from tercel_core.tasks.multi_label.labels import suspects_among
from tercel_core.tasks.multi_label.thresholds import threshold_for
from tercel_core.tasks.whole_image import ridge
from tests.support.runs import Run


def test_rankings_with_ties_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    flags, weights = rng.random(200) < 0.3, rng.integers(0, 3, 200)
    ranked = Ranked(scores := (rng.normal(flags, 1) * 2).round(), flags)
    expected = [
        f(flags, scores, sample_weight=weights) for f in (average_precision_score, roc_auc_score)
    ]
    assert [ranked.average_precision(weights), ranked.auroc(weights)] == pytest.approx(expected)
    assert Ranked(scores, flags & False).average_precision() is None


def test_a_ridge_predicts_each_sample_as_if_none_of_its_views_had_been_seen(monkeypatch):
    monkeypatch.setattr(ridge, "HEAD_PENALTIES", (0.3,))
    torch.manual_seed(0)
    features = torch.nn.functional.normalize(
        torch.randn(1, 20, 30) + torch.randn(2, 20, 30) / 9, dim=2
    )
    targets = features[0, :, :2].double() * 5
    targets -= targets[1:].mean(0)
    targets[0] = 0  # So that leaving it out moves no mean.
    left_out = ridge.fit_ridge(features.double(), targets)[2][0]
    weight, bias, _ = ridge.fit_ridge(features[:, 1:].double(), targets[1:])
    assert left_out == pytest.approx(weight @ features[0, 0].double() + bias, abs=1e-6)


@pytest.mark.parametrize("examples", [0, 2, 40])
def test_a_tag_with_low_scores_is_still_reported(examples):
    rng = np.random.default_rng(0)
    flags = np.arange(300) < examples
    threshold = threshold_for(rng.normal(np.where(flags, -0.5, -5), 0.7), flags)
    assert expit(-3.5) < threshold < 0.25


def test_changed_tags_are_listed_one_by_one():
    rng = np.random.default_rng(0)
    flags = rng.random((400, 3)) < [0.5, 0.3, 0.08]
    features = flags @ rng.normal(size=(3, 40)) + rng.normal(size=(400, 40))
    changed = {(at, at % 3) for at in range(24)}
    for place in changed:
        flags[place] ^= True
    samples = [
        Sample(str(n), Path(), tuple(np.array([*"012"])[row])) for n, row in enumerate(flags)
    ]
    issues = suspects_among([*"012"], samples, torch.from_numpy(features).float())
    listed = {
        (int(i.sample), int(i.given if i.kind == "wrong_tag" else i.suggested)) for i in issues
    }
    assert len(listed & changed) >= 0.9 * max(len(changed), len(listed))


@pytest.mark.parametrize(
    ("architecture", "train"), [("probe", {}), ("patches", {"epochs": 30, "stored_views": 2})]
)
def test_a_frozen_network_learns_and_serves_what_it_validated(
    architecture, train, tmp_path, weights_folder
):
    draw_tagged(tmp_path / "data", 120)
    network = {"architecture": architecture, "backbone": "test_resnet", "pretrained": True}
    spec = {"dataset": {"path": str(tmp_path / "data")}, "network": network}
    run = Run(tmp_path / "run", weights=weights_folder).train(
        spec | {"train": {"image_size": 96, **train}}
    )
    assert run.result.val["map"] > 0.7
    assert run.of("review")[0].review.labels_checked > 100
    sample = run.result.manifest.of("val")[0]
    (answer,) = Predictor(run.result.bundle).predict([("a", sample.path)], min_score=0)
    assert {tag.label: tag.score for tag in answer.labels} == answer.scores
