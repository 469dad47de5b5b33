"""Jobs of each task on drawn data, which take seconds, and a way to compare two jobs' results."""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path

import torch
from safetensors.torch import load

from tercel.drawn_demos import DRAWERS
from tercel.drawn_leaves import draw_leaves
from tercel_core.spec.tasks import schema_of
from testkit.drawn_boxes import draw_boxes
from testkit.drawn_masks import draw_images

TINY = {"backbone": "test_resnet", "pretrained": False}
OWN_DRAWINGS = {
    "classification": (partial(draw_leaves, per_class=12), TINY, {"image_size": 32}),
    "segmentation": (partial(draw_images, count=20), {"width": 8, "pretrained": False}, {}),
    "detection": (partial(draw_boxes, train=12), {**TINY, "width": 32}, {}),
}


def tiny_spec(task: str, folder: Path, steps: int, **train) -> dict:
    """It takes so many steps, in epochs of ten. Most tasks have a small copy of their demo."""
    length = {"epochs": max(1, steps // 10), "max_steps_per_epoch": 10, "batch_size": 4}
    demo = partial(DRAWERS[schema_of(task).target], count=40)
    draw, network, own = OWN_DRAWINGS.get(task, (demo, TINY, {"image_size": 64}))
    draw(folder / task)
    spec = {"dataset": {"path": str(folder / task)}, "network": network}
    spec |= {} if task in OWN_DRAWINGS else {"task": task}
    return spec | {"train": {**length, **own, **train}}


def tiny_specs(folder: Path, steps: int, **train) -> dict[str, dict]:
    """For the three tasks that differ most in how they train."""
    return {task: tiny_spec(task, folder, steps, **train) for task in OWN_DRAWINGS}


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
