"""The optimiser, schedule and augmentation that every task starts from."""

import math

from tercel_core.engine.batches import epoch_steps
from tercel_core.spec.training import NetworkSpec, TrainSpec

SGD_RATE_FACTOR = 20
# Spec fields for the tasks that resample whole batches.
WARP_FIELDS = tuple(
    f"train.augment.{name}" for name in ("quarter_turn", "warp", "rotation", "shift")
)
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


def is_robust(network: NetworkSpec) -> bool:
    """Of the pretrained families only ResNets bear a high rate."""
    return any(family in str(network.backbone) for family in ("resnet", "resnext"))


def steps_per_epoch(train: TrainSpec, items: float) -> int:
    assert train.batch_size
    return epoch_steps(items, train.batch_size, train.max_steps_per_epoch)


def with_optimiser(
    train: TrainSpec, network: NetworkSpec, scratch_rate: float, highest_rate: float = math.inf
) -> TrainSpec:
    rate = scratch_rate if not network.pretrained else 1e-3 if is_robust(network) else 1e-4
    is_sgd = train.optimizer == "sgd"
    return train.with_defaults(
        optimizer="adamw",
        lr=min(rate, highest_rate) * (SGD_RATE_FACTOR if is_sgd else 1),
        backbone_lr=1.0,
        weight_decay=1e-4 if is_sgd else 0.05,
        schedule="one_cycle",
        warmup=0.2,
        clip_norm=5.0,
        ema_decay=0.0,
    )
