"""Jobs of each task on drawn data, which take seconds, and a way to compare two jobs' results."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import torch
from safetensors.torch import load

from tercel.drawn_leaves import draw_leaves
from testkit.drawn_boxes import draw_boxes
from testkit.drawn_masks import draw_images

TINY = {"backbone": "test_resnet", "pretrained": False}


def tiny_specs(folder: Path, steps: int, **train) -> dict[str, dict]:
    """By task. Each takes so many steps, in epochs of ten."""
    draw_leaves(folder / "classification", 12)
    draw_images(folder / "segmentation", 20)
    draw_boxes(folder / "detection", train=12)
    length = {"epochs": max(1, steps // 10), "max_steps_per_epoch": 10, "batch_size": 4}
    shapes = {
        "classification": (TINY, {"image_size": 32}),
        "segmentation": ({"width": 8, "pretrained": False}, {}),
        "detection": ({**TINY, "width": 32}, {}),
    }
    return {
        task: {
            "dataset": {"path": str(folder / task)},
            "network": network,
            "train": {**length, **own, **train},
        }
        for task, (network, own) in shapes.items()
    }


def outcome(job_id: str, get: Callable) -> dict:
    """The served weights, the last weights and the metric history. `get` makes a GET request."""

    def items(name: str) -> list[dict]:
        return get(f"/jobs/{job_id}/{name}?limit=10000").json()["items"]

    def artifact(part: str) -> bytes:
        folder = f"attempt-{get(f'/jobs/{job_id}').json()['attempt']}/"
        files = (file for file in items("artifacts") if file["name"].startswith(folder))
        (url,) = [file["url"] for file in files if part in file["name"]]
        return get(url).content

    def as_bytes(weights: dict) -> dict:
        return {name: value.numpy().tobytes() for name, value in weights.items()}

    last = torch.load(BytesIO(artifact("last.pt")), weights_only=True)
    return {
        "served": as_bytes(load(artifact("/bundles/"))),
        "last": as_bytes(last["network"]),
        "history": [(row["split"], row["step"], row["values"]) for row in items("metrics")],
    }
