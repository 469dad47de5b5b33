"""From a file to the pixels that a detector sees."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from tercel_core.data.boxes import Tile
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.decoding.signatures import Source
from tercel_core.tasks.detection.network import DetectorSettings
from tercel_core.tasks.detection.tiles import Levels, level_sizes
from tercel_core.tasks.objects.records import Resized


def read_levels(source: Source, config: DetectorSettings) -> Levels:
    side, tiled_size = config.image_size, config.tiled_size
    picture = read_picture(source, config.intensity, max(2 * side, tiled_size or 0), config.decoder)
    image, levels = picture.image, []
    for size in level_sizes(picture.width, picture.height, side, tiled_size):
        image = image.resize(size, Image.Resampling.BILINEAR)
        levels.append(np.array(image))
    return Levels(levels[-1], picture.height, picture.width, tuple(levels[:-1]))


def read_tile(path: Path, tile: Tile, config: DetectorSettings) -> Resized:
    left, top, right, bottom = tile.window
    level = _recent_photo(path, tile.photo_digest, config.model_dump_json()).all[tile.level]
    return Resized(level[top:bottom, left:right].copy(), bottom - top, right - left)


@lru_cache(maxsize=2)
def _recent_photo(path: Path, digest: str, config: str) -> Levels:
    """A photo's tiles are read one after another, and share its decoding."""
    return read_levels(path, DetectorSettings.model_validate_json(config))
