"""Tables of run lengths that count along the rows, and not down the columns."""

from dataclasses import replace
from functools import partial

import numpy as np

from tercel_core.data.decoding.images import read_picture
from tercel_core.data.decoding.regions import Drawing
from tercel_core.data.readers.inventory import Inventory, spread
from tercel_core.data.readers.masks.run_lengths import read_run_lengths, run_tables
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.errors import InvalidInput, TercelError
from tercel_core.spec.dataset import DatasetSpec

COMPARED_IMAGES = 8


def claim_by_row(files: Inventory, spec: DatasetSpec) -> Claim | None:
    tables = run_tables(files, spec)
    return Claim(tables) if tables and _runs_along_rows(files, spec) else None


def _runs_along_rows(files: Inventory, spec: DatasetSpec) -> bool:
    """No table says which way it counts. The wrong way gives stripes, or misses the objects."""
    try:
        samples = read_run_lengths(False, files, spec, "segmentation").samples
    except InvalidInput:
        return False
    votes = []
    for sample in spread([s for s in samples if s.target.mask.regions], COMPARED_IMAGES):
        try:
            pixels = np.asarray(read_picture(sample.path).image)
            regions = sample.target.mask.regions
            ways = (
                tuple((1, replace(r, by_rows=way)) for _, r in regions) for way in (False, True)
            )
            down, along = (Drawing((), way).codes(pixels.shape[:2]) > 0 for way in ways)
        except TercelError:
            continue
        if pixels.shape[0] != pixels.shape[1]:
            votes.append(_edges(along) < _edges(down))
        elif not down.all() and down.any():
            votes.append(_contrast(pixels, along) > 1.5 * _contrast(pixels, down))
    return 3 * sum(votes) > 2 * len(votes)


def _edges(mask: np.ndarray) -> int:
    return int((mask[1:] != mask[:-1]).sum() + (mask[:, 1:] != mask[:, :-1]).sum())


def _contrast(pixels: np.ndarray, mask: np.ndarray) -> float:
    return float(np.abs(pixels[mask].mean(0) - pixels[~mask].mean(0)).sum())


READER = Reader(
    "run_lengths_by_row",
    "a table of masks as run lengths along the rows",
    ("segmentation",),
    claim_by_row,
    partial(read_run_lengths, True),
    refines=("run_lengths", "label_table", "tag_table"),
)
