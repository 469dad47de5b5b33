"""The optimiser, schedule and augmentation that every task starts from."""

import math
from statistics import median
from typing import Any, TypeVar

import torch

from tercel_core.backbones.backbone import family_of
from tercel_core.data.manifest import Manifest
from tercel_core.engine.batches import epoch_steps
from tercel_core.spec.training import NetworkSpec, TrainSpec

Train = TypeVar("Train", bound=TrainSpec)
SGD_RATE_FACTOR = 20
LAYER_DECAY = 0.8
# A time budget is used up, unless the data is so small that this many default runs fit in it.
BUDGET_EFFORT = 20
# Hue and which way is up often decide the class, so they are left alone.
GENTLE_AUGMENTATION = {
    "horizontal_flip": 0.5,
    "vertical_flip": 0.0,
    "quarter_turn": 0.0,
    "warp": 0.5,
    "rotation": 15.0,
    "zoom": 0.15,
    "shift": 0.05,
    "brightness": 0.2,
    "contrast": 0.2,
    "saturation": 0.1,
    "hue": 0.0,
    "blur": 0.0,
}


def steps_per_epoch(train: TrainSpec, items: float) -> int:
    assert train.batch_size
    return epoch_steps(items, train.batch_size, train.max_steps_per_epoch)


def with_optimiser(
    train: Train, network: NetworkSpec, scratch_rate: float, highest_rate: float = math.inf
) -> Train:
    rate = family_of(str(network.backbone)).fine_tuning_rate if network.pretrained else scratch_rate
    is_sgd = train.optimizer == "sgd"
    return train.with_defaults(
        optimizer="adamw",
        lr=min(rate, highest_rate) * (SGD_RATE_FACTOR if is_sgd else 1),
        backbone_lr=1.0,
        layer_decay=LAYER_DECAY if network.blocks and network.pretrained else None,
        weight_decay=1e-4 if is_sgd else 0.05,
        schedule="one_cycle",
        warmup=0.2,
        clip_norm=5.0,
        ema_decay=0.0,
    )


def with_epochs(train: Train, steps: int, usual_epochs: int, steps_between_scores: int) -> Train:
    """`steps` are those of one epoch."""
    epochs = train.epochs or usual_epochs * (BUDGET_EFFORT if train.max_minutes else 1)
    interval = max(1, min(round(steps_between_scores / steps), epochs // 4))
    return train.with_defaults(epochs=epochs, eval_interval=interval)


def hardware_of(device: torch.device) -> str:
    """The key of a default that differs by hardware."""
    return "cpu" if device.type == "cpu" else "gpu"


def median_side(manifest: Manifest[Any]) -> float:
    """Of a square with as many pixels as a training image."""
    return median(math.sqrt(math.prod(sample.shape)) for sample in manifest.of("train"))
