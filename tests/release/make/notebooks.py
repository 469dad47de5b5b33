"""Output folders of `train` that were interrupted, and how each run goes on undisturbed."""

import shutil
from contextlib import suppress

from tercel_core.errors import Interrupted
from tercel_core.runs.train import train
from tests.release.seeded import EFFICIENT, cpu_context, losses_in, short_spec

INTERRUPTED_AT = 2
SCRATCH = {**EFFICIENT, "pretrained": False}
UNET = {"backbone": "light_unet", "width": 4}
# The detector is interrupted before any validation, so its folder has no bundle.
RUNS = {
    "classification": ("leaves", SCRATCH, {"image_size": 32, "eval_interval": 2}),
    "detection": ("boxes", {**EFFICIENT, "width": 16, "frozen_stages": 4}, {"image_size": 64}),
    "segmentation": ("masks", UNET, {"patch_size": [16, 16], "eval_interval": 2}),
}


def make_notebooks(folder):
    return {task: _make(task, folder) for task in RUNS}


def _make(task, folder):
    name, *parts = RUNS[task]
    spec, events = short_spec(folder / "data" / name, *parts), []
    train(spec, cpu_context(folder / "undisturbed" / task, events.append, folder / "weights"))

    def interrupt(event):
        is_last = event.type == "metrics" and event.step == INTERRUPTED_AT
        if is_last and (event.split == "val" or task == "detection"):
            context.interrupt.set()

    context = cpu_context(folder / "notebooks" / task, interrupt, folder / "weights")
    with suppress(Interrupted):
        train(spec, context)
    shutil.rmtree(context.cache_folder)
    return {"spec": spec, "step": INTERRUPTED_AT, "losses": losses_in(events)}
