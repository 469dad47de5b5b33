"""Training photos as tiles, each a sample of its own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tercel_core.data.boxes import Box, Boxes, Tile
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.files import fingerprint
from tercel_core.tasks.detection.schema import BoxTrain
from tercel_core.tasks.detection.tiles import Size, Window, least_side, level_sizes, windows

# An object that a tile shows less of than this is background there.
LEAST_VISIBLE = 0.2
# For each tile of a photo that shows an object, training gets this many that show none.
EMPTY_TILES = 0.5
# Coarse tiles are few, so those with objects are repeated, up to this share of the finest ones.
COARSE_TILES = 0.25


def in_tiles(manifest: Manifest[Boxes], train: BoxTrain) -> Manifest[Boxes]:
    """With tiles in place of the training photos. `BoxModel.read_sample` gives their pixels."""
    if not (train.tiled_size and train.image_size):
        return manifest
    tiles = [
        tile
        for photo in manifest.of("train")
        for tile in _tiles_to_learn(photo, train.image_size, train.tiled_size)
    ]
    return replace(manifest, samples=tiles + [s for s in manifest.samples if s.split != "train"])


def _tiles_to_learn(photo: Sample[Boxes], tile: int, tiled_size: int) -> Iterator[Sample[Boxes]]:
    sizes = level_sizes(photo.shape[1], photo.shape[0], tile, tiled_size)
    rng, finest = np.random.default_rng(list(photo.digest.encode())), 0
    for level, size in enumerate(sizes):
        shown, empty = list[Sample[Boxes]](), list[Sample[Boxes]]()
        least = least_side(sizes, level, tile)
        for window in windows(size, tile):
            boxes = _boxes_in(photo, size, window)
            part = replace(
                photo,
                target=replace(photo.target, boxes=boxes, tile=Tile(photo.digest, level, window)),
                shape=(window[3] - window[1], window[2] - window[0]),
                digest=fingerprint([photo.digest, tile, tiled_size, level, window]),
            )
            sides = (max(b.xmax - b.xmin, b.ymax - b.ymin) for b in boxes if not b.ignored)
            (shown if any(side >= least for side in sides) else empty).append(part)
        finest = finest if level else len(shown)
        yield from shown * max(1, round(COARSE_TILES * finest / max(1, len(shown))))
        wanted = max(1, round(EMPTY_TILES * len(shown)))
        yield from (empty[at] for at in rng.permutation(len(empty))[:wanted])


def _boxes_in(photo: Sample[Boxes], size: Size, window: Window) -> tuple[Box, ...]:
    """A cut object is taught up to the seam, by which serving knows to drop its box.

    Ignoring it instead would leave the network free to see anything there.
    """
    whole = photo.target.corners().astype(float) * (size * 2) / (photo.shape[::-1] * 2)
    visible = whole.clip(window[:2] * 2, window[2:] * 2) - window[:2] * 2
    seen, areas = ((boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (visible, whole))
    return tuple(
        Box._make([box.label, *corners, box.ignored])
        for box, corners, part, area in zip(
            photo.target.boxes, visible.round(3).tolist(), seen, areas, strict=True
        )
        if part > (0 if box.ignored else LEAST_VISIBLE * area)
    )
