"""Reading and training on segmentation data without the service."""

import numpy as np
from PIL import Image, ImageColor

from tercel_core.context import RunContext
from tercel_core.data.decoding.masks import read_mask
from tercel_core.data.decoding.scans import read_scan
from tercel_core.data.readers.choice import Layout
from tercel_core.data.walk import list_files
from tercel_core.spec.job import parse_spec
from tercel_core.tasks.registry import task_named
from testkit.drawn_masks import draw_images, save_image


def mask_spec(folder, network=None, train=None, **top):
    return {
        "dataset": {"path": str(folder)},
        "network": {"width": 8, "pretrained": False, **(network or {})},
        "train": {"epochs": 30, "lr": 0.02, **(train or {})},
        **top,
    }


def draw_colour_masks(folder, count, colours):
    palette = np.array([ImageColor.getrgb(colour) for colour in ("black", *colours)], np.uint8)
    for path in (draw_images(folder, count, classes=len(palette)) / "masks").iterdir():
        save_image(path, palette[np.asarray(Image.open(path))])
    return folder


def read(folder, **fields):
    spec = parse_spec({**fields, "dataset": {"path": str(folder), **fields.get("dataset", {})}})
    files = list_files(folder, None)
    return task_named(spec.task or Layout.of(files, spec.dataset).choose().task).read(
        files, spec, RunContext(folder / ".out")
    )


def targets(manifest):
    truths = (sample.target for sample in manifest.samples)
    return [t.coding.decode(read_mask(t.pair.mask, read_scan(t.pair.image))) for t in truths]


def findings(manifest):
    return {finding.code: finding.samples for finding in manifest.findings}


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())
