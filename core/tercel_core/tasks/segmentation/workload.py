"""Segmentation's patches, their augmentation and the loss."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tercel_core.backbones.backbone import FEWEST_FOR_BATCH_STATISTICS, hold_batch_statistics
from tercel_core.context import Workspace
from tercel_core.data.cache import Record, cached
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.mask_coding import IGNORE
from tercel_core.engine.workload import Batch, Workload
from tercel_core.tasks.augment.colour import blur, jitter_colours, jitter_intensities
from tercel_core.tasks.augment.geometry import draw_transforms, warp_with_masks
from tercel_core.tasks.segmentation.drawing import Panels, displayable
from tercel_core.tasks.segmentation.model import MaskModel
from tercel_core.tasks.segmentation.preprocess import Voxels, nearest, overlap, thinned
from tercel_core.tasks.segmentation.schema import MaskTrain
from tercel_core.tasks.segmentation.survey import Truth

ANCHORS_PER_CLASS = 256
# Patches are cut this much larger on each side, so that a rotated one has real corners.
MARGIN = 0.15
PREPROCESSING = {"channels", "plane", "normalize", "window", "intensity", "image_size", "spacing"}


class MaskWorkload(Workload):
    def __init__(
        self, model: MaskModel, manifest: Manifest[Truth], train: MaskTrain, context: Workspace
    ) -> None:
        self.network, self._model, self._train = model.network, model, train
        self.backbone = model.network.encoder
        self._settings, self._manifest, self._context = model.config, manifest, context
        samples = manifest.of("train")
        self._digests = [sample.digest for sample in samples]
        key = [
            model.task,
            model.config.model_dump(include=PREPROCESSING | {"mask_values"}),
            [(sample.digest, sample.target_digest) for sample in samples],
        ]
        self._cache = cached(samples, self._record, key, context)
        patch = self._settings.patch
        shapes = (self._cache[item][2].shape for item in range(len(samples)))
        self.draws = np.array([patches_in(shape, patch) for shape in shapes])
        margin = MARGIN if train.augment.warp and not self._settings.image_size else 0
        self._margins = (self._settings.context_slices, *(round(margin * n) for n in patch[1:]))
        self._latest: tuple[Batch, Tensor] | None = None

    def examples(self) -> Iterator[np.ndarray]:
        """Values as (channel, voxel), from a spread of the training scans."""
        for item in range(0, len(self._cache), math.ceil(len(self._cache) / 100)):
            stored, (gain, offset), _, _ = self._cache[item]
            yield thinned(stored).reshape(len(stored), -1)[:, ::7] * gain + offset

    def fetch(self, items: np.ndarray, rng: np.random.Generator, fraction: float) -> Batch:
        return self._patches(items, [self._corner(self._cache[item], rng) for item in items])

    def augment(self, batch: Batch, rng: np.random.Generator, fraction: float) -> Batch:
        """Geometry changes within the slices' plane, the same for all slices and the mask."""
        count, channels = batch["images"].shape[:2]
        images, masks = self._warped(batch, draw_transforms(self._train.augment, rng, count))
        images = self._jittered(images, rng)
        if self._settings.dimensions == 3:
            return {"images": images.unflatten(1, (channels, -1)), "masks": masks}
        return {"images": images, "masks": masks[:, 0]}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        # Not NumPy: `torch.compile` takes its values for tensors, and cannot branch on them.
        coarsest = math.prod(self._settings.patch_size) / math.prod(self._model.network.multiples)
        if len(batch["masks"]) * coarsest < FEWEST_FOR_BATCH_STATISTICS:
            hold_batch_statistics(self.network)
        logits = self._logits(batch)
        self._latest = batch, logits.detach()
        return self._model.network.loss_sums(logits, batch["masks"]).losses(self._settings)

    def preview(self, title: str) -> Image.Image:
        assert self._latest
        batch, logits = self._latest
        settings, count = self._settings, len(logits)
        truth = batch["masks"].reshape(count, *settings.patch).cpu().numpy()
        foreground = ((truth > 0) & (truth != IGNORE)).sum((2, 3))
        item, index = (int(at) for at in np.unravel_index(foreground.argmax(), foreground.shape))
        predicted = logits[item].argmax(0).reshape(settings.patch)[index].cpu().numpy()
        values = batch["images"][item].reshape(settings.channels, -1, *settings.patch[1:])
        panels = Panels.of(
            displayable(values.cpu().numpy(), index + settings.context_slices),
            truth[item, index],
            np.where(truth[item, index] == IGNORE, IGNORE, predicted),
            tuple((settings.spacing or [1.0, 1.0])[-2:]),
        )
        return panels.draw(title, self._model.classes, {})

    def _logits(self, batch: Batch) -> Tensor:
        logits: Tensor = self.network(batch["images"])
        return logits

    def _warped(self, batch: Batch, transforms: np.ndarray) -> tuple[Tensor, Tensor]:
        images, size = batch["images"].flatten(1, 2), self._settings.patch[1:]
        return warp_with_masks(images, batch["masks"], transforms, size, outside=IGNORE)

    def _jittered(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        spec, settings = self._train.augment, self._settings
        is_colour = settings.channels == 3 and not settings.takes_volumes
        is_photo = is_colour and settings.normalize != "zscore"
        jitter = jitter_colours if is_photo else jitter_intensities
        return blur(jitter(images, spec, rng), spec.blur, rng)

    def _record(self, sample: Sample[Truth]) -> Record:
        given = self._model.read_sample(sample, self._manifest)
        assert given.truth is not None
        voxels = given.voxels
        mask = nearest(given.truth, voxels.stored.shape[1:])
        return voxels.stored, np.array([voxels.gain, voxels.offset]), mask, _anchors(mask)

    def _corner(self, record: Record, rng: np.random.Generator) -> np.ndarray:
        _, _, mask, anchors = record
        patch = np.array(self._settings.patch)
        slack = mask.shape - patch
        lowest, highest = np.minimum(slack, 0), np.maximum(slack, 0)
        corner = rng.integers(lowest, highest + 1)
        if len(anchors) and rng.random() < (self._train.foreground_share or 0):
            within = rng.integers(patch // 4, patch - patch // 4)
            corner = (anchors[rng.integers(len(anchors))] - within).clip(lowest, highest)
        return np.asarray(corner)

    def _patches(self, items: np.ndarray, corners: Sequence[np.ndarray]) -> Batch:
        images, masks = zip(*map(self._patch, items, corners), strict=True)
        return {
            "images": torch.from_numpy(np.stack(images)),
            "masks": torch.from_numpy(np.stack(masks)),
        }

    def _patch(self, item: int, corner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        stored, (gain, offset), mask, _ = self._cache[item]
        patch, margins = np.array(self._settings.patch), np.array(self._margins)
        image = Voxels(stored, float(gain), float(offset)).crop(
            tuple(corner - margins), tuple(patch + 2 * margins)
        )
        margins[0] = 0
        labels = np.full(patch + 2 * margins, IGNORE, np.uint8)
        source, target = overlap(mask.shape, tuple(corner - margins), labels.shape)
        labels[target] = mask[source]
        return image, labels


def patches_in(shape: tuple[int, ...], patch: tuple[int, ...]) -> float:
    return math.prod(max(1.0, side / size) for side, size in zip(shape, patch, strict=True))


def _anchors(mask: np.ndarray) -> np.ndarray:
    """Positions in the foreground, equally many for each class however small it is."""
    picks = [np.empty(0, np.int64)]
    for index in np.setdiff1d(np.unique(mask), [0, IGNORE]):
        positions = np.flatnonzero(mask == index)
        picks.append(positions[np.linspace(0, len(positions) - 1, ANCHORS_PER_CLASS).astype(int)])
    return np.stack(np.unravel_index(np.concatenate(picks), mask.shape), 1).astype(np.int32)
