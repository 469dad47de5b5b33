"""Published recipes, each a preset of ordinary spec fields."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from tercel_core.errors import did_you_mean

RECIPES: dict[str, dict[str, Any]] = {
    "plant-village": {
        "task": "classification",
        "dataset": {"split": {"val": 0.15, "test": 0.15, "seed": 42}},
        "network": {"frozen_stages": 0, "head": "plain"},
        "train": {
            "image_size": 224,
            "normalize": "imagenet",
            "label_smoothing": 0,
            "class_balance": 0,
            "fit_head_first": False,
            "augment": {
                "horizontal_flip": 0.5,
                "vertical_flip": 0.3,
                "warp": 1,
                "rotation": 15,
                "zoom": 0,
                "shift": 0,
                "brightness": 0.2,
                "contrast": 0.2,
                "saturation": 0.2,
                "hue": 0.1,
                "blur": 0.3,
            },
        },
    },
    "synapse": {
        "task": "segmentation",
        "network": {
            "backbone": "swin_tiny_patch4_window7_224",
            "dimensions": 2,
            "context_slices": 0,
            "frozen_stages": 0,
        },
        "train": {
            "image_size": 224,
            "batch_size": 24,
            "epochs": 150,
            "normalize": "ct",
            "window": [-125, 275],
            "optimizer": "sgd",
            "lr": 0.05,
            "momentum": 0.9,
            "weight_decay": 1e-4,
            "schedule": "polynomial",
            "warmup": 0,
            "clip_norm": 0,
            "cross_entropy_weight": 0.4,
            "dice_weight": 0.6,
            "foreground_share": 0,
            "preview_interval": 20,
            "augment": {
                "horizontal_flip": 0,
                "vertical_flip": 0,
                "quarter_turn": 0.5,
                "warp": 0.5,
                "rotation": 20,
                **dict.fromkeys(("zoom", "shift", "brightness", "contrast", "saturation"), 0),
            },
        },
    },
    "dehaze-detect": {
        "task": "detection",
        "network": {"frozen_stages": 0},
        "train": {
            "image_size": 640,
            "batch_size": 16,
            "epochs": 300,
            "frozen_share": 1 / 3,
            "dehaze_weight": 0.1,
            "optimizer": "sgd",
            "lr": 0.0025,
            "momentum": 0.937,
            "nesterov": True,
            "weight_decay": 5e-4,
            "schedule": "cosine",
            "warmup": 0.01,
            "final_lr": 0.01,
            "ema_decay": 0.9999,
            "ema_warmup": 2000,
            "class_balance": 0,
            "checkpoint_interval": 10,
            "preview_interval": 100,
        },
    },
}


def apply_recipe(given: Mapping[str, Any]) -> dict[str, Any]:
    """The named recipe's fields, with the explicit ones laid over them."""
    name = given["recipe"]
    if name not in RECIPES:
        hint = did_you_mean(name, RECIPES) or f" The recipes are {', '.join(RECIPES)}."
        raise ValueError(f"recipe: unknown recipe {name!r}.{hint}")
    return _overlay(RECIPES[name], given)


def _overlay(preset: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(preset)
    for key, value in given.items():
        if isinstance(value, BaseModel):
            value = value.model_dump(exclude_unset=True)
        if isinstance(value, dict) and isinstance(preset.get(key), dict):
            merged[key] = _overlay(preset[key], value)
        elif value is not None or key not in preset:
            merged[key] = value
    return merged
