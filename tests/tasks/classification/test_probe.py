"""Heads on frozen backbones' stored features."""

import shutil

import pytest
import torch

from tercel_core.errors import InvalidInput
from tercel_core.inference.bundle import load_bundle
from tercel_core.runs.train import train
from tercel_core.tasks.classification import discriminant
from tests.support.data import paint_classes
from tests.support.runs import Run
from tests.support.tiny_backbones import count_passes

BOTH = {
    "architecture": "probe",
    "backbone": "test_vit",
    "settings": {"more_backbones": ["test_convnext"]},
}


def spec_of(folder, network=BOTH, **train):
    return {
        "dataset": {"path": str(folder)},
        "network": network,
        "train": {"image_size": 32, **train},
    }


@pytest.mark.parametrize("rows", [12, 90], ids=["fewer rows than features", "more"])
def test_either_gram_matrix_gives_the_inverse_covariance(rows):
    residuals, means = torch.randn(rows + 3, 30, generator=torch.manual_seed(0)).split([rows, 3])
    for shrinkage, found in zip(
        discriminant.SHRINKAGES, discriminant._solved(residuals, means), strict=True
    ):
        covariance = residuals.T @ residuals + shrinkage * torch.eye(30)
        assert torch.allclose(found @ covariance, means, atol=1e-3)


def test_the_head_is_calibrated_and_survives_constant_features_and_lone_or_absent_classes():
    labels = torch.arange(3).repeat(400)
    features = torch.randn(1200, 20, generator=torch.manual_seed(0)) + torch.eye(3, 20)[labels] * 2
    features[:, -1], labels[0] = 5, 3
    linear = torch.nn.Linear(20, 5)
    train, val = zip(features.split(600), labels.split(600), strict=True)
    discriminant.fit_discriminant(linear, train, torch.ones(600), val)
    surest, predicted = linear(val[0]).detach().softmax(1).max(1)
    accuracy = (predicted == val[1]).float().mean()
    assert accuracy > 0.82
    assert abs(surest.mean() - accuracy) < 0.05


def test_a_job_with_corrected_labels_computes_no_training_features(
    colours, weights_folder, tmp_path, monkeypatch
):
    passes, folder = count_passes(monkeypatch), shutil.copytree(colours, tmp_path / "data")

    def images_until_first_model(name):
        passes.clear()
        counts = []
        note = lambda run, event: event.type == "metrics" and counts.append(sum(passes))  # noqa: E731
        run = Run(tmp_path / name, note, weights=weights_folder, cache=tmp_path / "cache")
        return run.train(spec_of(folder, stored_views=2)), counts[-1]

    first, computed = images_until_first_model("first")
    assert computed == 2 * 48 + 18
    assert first.result.val["accuracy"] == pytest.approx(17 / 18)
    (folder / "val/blue/really red.png").rename(folder / "val/red/0.png")
    second, computed = images_until_first_model("second")
    assert (computed, second.result.val["accuracy"], second.result.test["accuracy"]) == (0, 1, 1)


def test_a_probe_exports_and_explains_without_room_in_the_cache(colours, weights_folder, tmp_path):
    run = Run(tmp_path, weights=weights_folder, exports=True, cache_limit_bytes=1)
    run.train(spec_of(colours))
    assert "cache_too_small" in run.warnings()
    assert [check.passed for check in run.result.release.runtimes if check.mode == "exact"] == [
        1,
        1,
    ]
    assert [each.weights for each in run.result.release.licences] == ["test_vit", "test_convnext"]
    (review,) = [event for event in run.events if type(event).__name__ == "Reviewed"]
    assert (review.review.label_issues, review.review.labels_checked) == (1, 66)
    assert review.bad_cases[0].heat_map_url


def test_tuning_moves_only_the_last_stages_and_init_from_keeps_the_head(
    colours, weights_folder, tmp_path
):
    def run(name, network, earlier=None, **fields):
        context = Run(tmp_path / name, weights=weights_folder).context
        trained = train(spec_of(colours, network, **fields), context, earlier_model=earlier)
        return trained, torch.load(tmp_path / name / "checkpoints/last.pt")["network"]

    frozen, before = run("frozen", BOTH)
    _, after = run("tuned", BOTH | {"frozen_stages": 3}, epochs=1)
    moved = {name for name in before if "body" in name and not before[name].equal(after[name])}
    assert {name.split(".")[4] for name in moved} == {"blocks", "norm", "stages_3"}
    assert not any("blocks.0." in name and name.startswith("backbone.0") for name in moved)

    _, continued = run("continued", {}, frozen.bundle, epochs=1)
    assert 0 < (continued["linear.weight"] - before["linear.weight"]).abs().max() < 0.01


def test_a_student_learns_a_class_from_unlabelled_images(colours, weights_folder, tmp_path):
    """Its own labels have only one blue image."""
    teacher = (
        Run(tmp_path / "teacher", weights=weights_folder).train(spec_of(colours)).result.bundle
    )
    folder = shutil.copytree(colours, tmp_path / "data")
    for path in sorted((folder / "train/blue").iterdir())[1:]:
        path.unlink()
    more = paint_classes(tmp_path / "more", 24, ["blue"], seed=9)
    network = {"backbone": "test_resnet", "pretrained": False}
    spec = spec_of(folder, network, epochs=8, lr=3e-3, class_balance=0, batch_size=12)
    spec |= {"teacher": "teacher", "unlabelled": {"path": str(more)}}
    student = train(spec, Run(tmp_path / "student").context, teacher=teacher)
    assert student.test["per_class"]["blue"]["recall"] == 1
    assert not any(
        "hint" in name for name in load_bundle(student.bundle).model.network.state_dict()
    )

    paint_classes(folder / "train", 4, ["grey"])
    with pytest.raises(InvalidInput, match="teacher: it does not know grey"):
        train(spec, Run(tmp_path / "other").context, teacher=teacher)
