"""From a decoded scan to the network's grid and intensities. Training and serving share it."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from tercel_core.data.decoding.intensity import Range
from tercel_core.data.decoding.limits import require_bearable
from tercel_core.data.decoding.scans import Scan
from tercel_core.errors import InvalidInput
from tercel_core.tasks.segmentation.settings import SegmenterSettings

STATISTICS_VOXELS = 500_000
# Keeps a hot voxel within float16, and from swamping its neighbourhood.
LARGEST_Z = 20
# Resampling blurs, so a spacing this close to the model's is left alone.
SPACING_TOLERANCE = 0.02


@dataclass(frozen=True)
class Voxels:
    """(channel, slice, row, column), kept compact. The network sees `stored * gain + offset`."""

    stored: np.ndarray
    gain: float = 1.0
    offset: float = 0.0

    def crop(self, corner: tuple[int, ...], size: tuple[int, ...]) -> np.ndarray:
        """A box as float32, with zeros where it passes the edge."""
        box = np.zeros((len(self.stored), *size), np.float32)
        source, target = overlap(self.stored.shape[1:], corner, size)
        box[:, *target] = self.stored[:, *source] * np.float32(self.gain) + self.offset
        return box


def overlap(
    shape: tuple[int, ...], corner: tuple[int, ...], size: tuple[int, ...]
) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Where a box meets an array: as slices of the array, and of the box."""
    spans = [(max(c, 0), min(c + s, n), c) for n, c, s in zip(shape, corner, size, strict=True)]
    return tuple(slice(a, b) for a, b, _ in spans), tuple(slice(a - c, b - c) for a, b, c in spans)


def thinned(array: np.ndarray) -> np.ndarray:
    """An even sample of the last three axes that is enough for statistics."""
    axes = max(1, sum(side > 1 for side in array.shape[-3:]))
    step = math.ceil((math.prod(array.shape[-3:]) / STATISTICS_VOXELS) ** (1 / axes))
    return array[..., ::step, ::step, ::step]


def prepare(scan: Scan, settings: SegmenterSettings) -> Voxels:
    _require_fitting(scan, settings)
    shape = grid_shape(scan, settings)
    require_bearable((settings.channels, *shape), " at the model's spacing")
    if scan.is_volume:
        channels = [_resampled(_normalised(values, settings), shape) for values in scan.values]
        return Voxels(np.stack(channels))
    image = Image.fromarray(scan.values[:, 0].transpose(1, 2, 0))
    image = image.convert("L") if settings.channels == 1 else image
    image = image.resize((shape[2], shape[1]), Image.Resampling.BILINEAR)
    stored = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)[:, None]
    if settings.normalize != "zscore":
        return Voxels(stored, 1 / 255)
    mean, deviation = _statistics(stored)
    return Voxels(stored, 1 / deviation, -mean / deviation)


def grid_shape(scan: Scan, settings: SegmenterSettings) -> tuple[int, ...]:
    if settings.image_size:
        return scan.shape[0], settings.image_size, settings.image_size
    assert settings.spacing
    if scan.spacing is None and settings.plane:  # Nothing says how to bring it to millimetres.
        return scan.shape
    own = scan.spacing if scan.spacing and settings.plane else (1.0, 1.0, 1.0)
    return resampled_shape(scan.shape, own, settings.spacing)


def resampled_shape(
    shape: tuple[int, ...], own: tuple[float, ...], wanted: list[float]
) -> tuple[int, ...]:
    """With two values in `wanted`, the slices stay as they are."""
    ratios = [o / w for o, w in zip(own, (own[0], *wanted)[-3:], strict=True)]
    return tuple(
        side if abs(ratio - 1) < SPACING_TOLERANCE else max(1, round(side * ratio))
        for side, ratio in zip(shape, ratios, strict=True)
    )


def nearest(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    for axis, (have, want) in enumerate(zip(mask.shape, shape, strict=True)):
        if have != want:
            mask = mask.take(((np.arange(want) + 0.5) * have / want).astype(int), axis)
    return mask


def _require_fitting(scan: Scan, settings: SegmenterSettings) -> None:
    if scan.is_volume and len(scan.values) != settings.channels:
        wanted = f"volumes of {settings.channels} channels (one 4D file, or files a_0000, a_0001…)"
        raise InvalidInput(
            "wrong_input_kind",
            f"it is a {len(scan.values)}-channel volume, and the model takes "
            f"{wanted if settings.takes_volumes else 'colour images'}",
        )
    takes_slices = settings.dimensions == 2 and settings.channels == 1
    if not scan.is_volume and settings.takes_volumes and not takes_slices:
        raise InvalidInput("wrong_input_kind", "it is an image, and the model takes volumes")


def _normalised(raw: np.ndarray, settings: SegmenterSettings) -> np.ndarray:
    values = np.nan_to_num(raw.astype(np.float32, order="C"), copy=False, posinf=0, neginf=0)
    low, high = -LARGEST_Z, LARGEST_Z
    if settings.normalize == "zscore":
        start, span = _statistics(values)
    else:
        start, end = _window(values, settings)
        span, low, high = max(end - start, 1e-12), 0, 1
    values -= start
    values /= span
    return values.clip(low, high, out=values)


def _window(values: np.ndarray, settings: SegmenterSettings) -> Range:
    if values.min() >= 0 and values.max() <= 1:  # Windowed already, as Synapse's files are.
        return 0.0, 1.0
    if settings.normalize == "ct" and settings.window:
        return settings.window
    low, high = np.percentile(thinned(values), [0.5, 99.5])
    return float(low), float(high)


def _statistics(values: np.ndarray) -> tuple[float, float]:
    sample = thinned(values).astype(np.float64)
    if 0.25 < (sample == 0).mean() < 0.99:  # Masked out, as around a stripped brain.
        inside = sample[sample != 0]
        sample = inside if inside.std() else sample
    return float(sample.mean()), float(sample.std()) or 1.0


def _resampled(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    tensor = torch.from_numpy(values)[None]
    if values.shape[1:] != shape[1:]:
        tensor = functional.interpolate(tensor, shape[1:], mode="bilinear", antialias=True)
    if values.shape[0] != shape[0]:
        tensor = functional.interpolate(tensor[None], shape, mode="trilinear")[0]
    return tensor[0].half().numpy()
