"""What a sweep varies if its spec does not say, from the resolved spec of the defaults."""

from collections.abc import Callable, Mapping
from typing import Any

from tercel_core.spec.sweep import Dimension

DefaultSpace = Callable[[Mapping[str, Any]], dict[str, Dimension]]
# A whole number of a transformer's patches, and near enough to a convolution's stride.
SIZE_STEP = 28


def trained_by_steps(spec: Mapping[str, Any]) -> dict[str, Dimension]:
    train = spec["train"]
    batch, fewest = train["batch_size"], train["devices"] * train.get("nodes", 1)
    space = {
        "train.lr": around(train["lr"], 4),
        "train.batch_size": among(max(fewest, batch // 2), batch, 2 * batch),
    }
    if train["weight_decay"]:
        space["train.weight_decay"] = around(train["weight_decay"], 10)
    if "class_balance" in train:
        space["train.class_balance"] = Dimension(low=0.0, high=1.0)
    if not train.get("stored_views"):  # Stored features would have to be computed again.
        space["train.augment.zoom"] = Dimension(low=0.0, high=0.5)
        space["train.augment.brightness"] = Dimension(low=0.0, high=0.4)
    return space


def image_sizes(spec: Mapping[str, Any]) -> dict[str, Dimension]:
    size = spec["train"]["image_size"]
    sizes = (size + steps * SIZE_STEP for steps in (-1, 0, 1, 2))
    return {
        "train.image_size": among(*(each for each in sizes if each >= min(size, 2 * SIZE_STEP)))
    }


def around(value: float, factor: float) -> Dimension:
    return Dimension(low=value / factor, high=float(value * factor), log=True)


def among(*choices: Any) -> Dimension:
    return Dimension(choices=list(dict.fromkeys(choices)))
