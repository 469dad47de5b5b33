"""Tells class folders from folders that hold two views of each scene, as noisy and clean do."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from tercel_core.data.decoding.images import read_picture
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.inventory import spread
from tercel_core.errors import TercelError

MOST_VIEWS, COMPARED_SCENES, SIDE = 4, 6, 24
# Two views of a scene must correlate by so much more than two scenes do.
MARGIN = 0.3


def note_paired_folders(manifest: Manifest[str]) -> Manifest[str]:
    return manifest.noting(
        "paired_folders",
        "The class folders seem to hold the same scenes under the same names",
        manifest.classes if _are_paired(manifest) else [],
        "If one is the other's target, that is no classification, and Tercel cannot learn it.",
    )


def _are_paired(manifest: Manifest[str]) -> bool:
    if not 1 < len(manifest.classes) <= MOST_VIEWS:
        return False
    scenes: dict[object, dict[str, Path]] = defaultdict(dict)
    for sample in manifest.samples:
        stem = sample.name.rpartition("/")[2].partition(".")[0]
        scenes[sample.split, stem][sample.target] = sample.path
    pairs = [list(views.values())[:2] for views in scenes.values() if len(views) > 1]
    if len(pairs) < max(COMPARED_SCENES, 0.8 * len(scenes)):
        return False
    try:
        first, second = zip(
            *(map(_pattern, p) for p in spread(pairs, COMPARED_SCENES)), strict=True
        )
    except TercelError:
        return False
    alike = np.abs(np.array(first) @ np.array(second).T)
    return bool(np.median(np.diag(alike)) > np.median(alike) + MARGIN)


def _pattern(path: Path) -> np.ndarray:
    if not path.is_file():
        return np.zeros(SIDE * SIDE)
    grey = np.asarray(read_picture(path, at_least=SIDE).image.convert("L").resize((SIDE, SIDE)))
    centred = grey.ravel() - grey.mean()
    return np.asarray(centred / (np.linalg.norm(centred) or 1))
