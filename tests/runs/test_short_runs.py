"""The defaults that depend on how long a pretrained run is."""

import pytest
import torch

from tercel_core.context import RunContext
from tercel_core.runs.train import plan_training
from tercel_core.spec.job import parse_spec
from testkit.drawn_boxes import draw_boxes
from tests.support.data import paint_classes


@pytest.fixture
def resolved(weights_folder, tmp_path):
    def resolve(folder, require=(), **train):
        network = {"backbone": "test_resnet", "pretrained": True}
        fields = {"network": network, "train": train, "require": dict(require)}
        spec = parse_spec({"dataset": {"path": str(folder)}, **fields})
        context = RunContext(tmp_path / "output", weights=weights_folder)
        return plan_training(spec, torch.device("cpu"), context, None, None).spec.train

    return resolve


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"epochs": 2}, (True, 3e-4, 0.98, 1)),
        ({"epochs": 2, "lr": 0.01, "ema_decay": 0.9999}, (True, 0.01, 0.9999, None)),
        ({"epochs": 2, "frozen_statistics": False}, (False, 1e-3, 0, None)),
        ({"epochs": 2000}, (False, 1e-3, 0, None)),
        ({"epochs": 2000, "max_steps_per_epoch": 1, "batch_size": 4}, (True, 3e-4, 0.98, 1)),
    ],
)
def test_only_a_short_classifier_stays_near_its_head(resolved, colours, given, expected):
    train = resolved(colours, **given)
    assert (train.frozen_statistics, train.lr, train.ema_decay, train.ema_warmup) == expected


@pytest.mark.parametrize(
    ("given", "rate"),
    [
        ({"epochs": 1}, 0.012),
        ({"epochs": 150}, 0.008),
        ({"epochs": 600}, 0.004),
        ({"max_minutes": 10}, 0.004),
        ({"epochs": 1, "lr": 0.004}, 0.004),
        ({"epochs": 1, "backbone_lr": 0.1}, 0.004),
    ],
)
def test_a_short_detector_hastens_only_its_new_layers(resolved, tmp_path, given, rate):
    draw_boxes(tmp_path / "boxes", train=16)
    train = resolved(tmp_path / "boxes", max_steps_per_epoch=2, **given)
    assert train.lr == rate
    assert train.lr * train.backbone_lr == pytest.approx(4e-4, rel=0.01)


def test_a_perfect_score_is_enough_only_if_trusted_and_nothing_else_is_asked(
    resolved, colours, tmp_path
):
    paint_classes(tmp_path / "many/train", 8)
    many = paint_classes(tmp_path / "many/val", 67).parent
    assert resolved(many).good_enough == 1
    assert resolved(colours).good_enough is None
    asked = {"epochs": 5, "max_minutes": 5, "patience": 5, "monitor": "top5"}
    for field, value in (asked | {"fit_head_first": False, "require": {"loss": 0.1}}).items():
        assert resolved(many, **{field: value}).good_enough is None, field
