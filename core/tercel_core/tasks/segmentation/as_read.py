"""A sample's scan and mask as they were read, before any model has a say."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tercel_core.data.decoding.masks import read_mask
from tercel_core.data.decoding.scans import Kind, paths_of, read_scan
from tercel_core.data.labelled import Decoded
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.mask_coding import IGNORE
from tercel_core.tasks.segmentation.drawing import displayable
from tercel_core.tasks.segmentation.labels import class_pixels
from tercel_core.tasks.segmentation.survey import Truth


def describe(sample: Sample[Truth], manifest: Manifest[Truth]) -> dict[str, Any]:
    present, facts = sorted(set(class_pixels(sample.target)) - {IGNORE}), sample.target.facts
    fields = {"classes": [manifest.classes[index] for index in present], "has_mask": True}
    is_deep = facts.is_volume and sample.shape[0] > 1
    return fields | ({"slices": sample.shape[0], "slice": facts.fullest_slice} if is_deep else {})


def label_file(sample: Sample[Truth]) -> str:
    return sample.target.pair.mask_name


def files_of(sample: Sample[Truth]) -> tuple[Path, ...]:
    return *paths_of(sample.target.pair.image), *paths_of(sample.target.pair.mask)


def decode(
    sample: Sample[Truth], manifest: Manifest[Truth], at_least: int | None = None
) -> Decoded:
    truth = sample.target
    prefer: Kind = "volume" if truth.facts.is_volume else "image"
    scan = read_scan(truth.pair.image, intensity=manifest.intensity, prefer=prefer)
    mask, shown = truth.coding.decode(read_mask(truth.pair.mask, scan)), scan.values
    if not scan.is_picture and shown.dtype == np.uint8 and len(shown) != 3:
        shown = shown[:1].astype(np.int16)  # Or it would not be windowed, and might be dark.
    return Decoded(scan, partial(displayable, shown), mask)
