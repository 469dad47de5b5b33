"""Detection's batches and loss, with the dehazing head where the spec asks for it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from tercel_core.backbones.backbone import FEWEST_FOR_BATCH_STATISTICS, hold_batch_statistics
from tercel_core.context import Workspace
from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.cache import Record, cached
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.engine.precision import place
from tercel_core.engine.workload import Batch, Workload
from tercel_core.tasks.augment.colour import blur, jitter_colours
from tercel_core.tasks.detection.canvas import Scene, compose
from tercel_core.tasks.detection.dehazing import Dehazer
from tercel_core.tasks.detection.fog import TRAINING_DENSITIES, fogged
from tercel_core.tasks.detection.loss import IGNORED, PADDING
from tercel_core.tasks.detection.model import BoxModel
from tercel_core.tasks.detection.network import STRIDES
from tercel_core.tasks.detection.records import Candidates
from tercel_core.tasks.detection.schema import BoxSpec
from tercel_core.tasks.objects.drawing import draw_matches, side_by_side
from tercel_core.tasks.objects.labels import balanced_draws
from tercel_core.tasks.objects.matching import match_boxes

# Mosaics teach variety, but are not what the model will see; the run ends without them.
MOSAIC_UNTIL = 0.85
# With fewer crops in a pass, pretrained norms do better on the statistics that they came with.
FEWEST_TO_RELEARN_STATISTICS = 8


class BoxWorkload(Workload):
    def __init__(
        self, model: BoxModel, manifest: Manifest[Boxes], spec: BoxSpec, context: Workspace
    ) -> None:
        train, self._is_pretrained = spec.train, spec.network.pretrained
        assert train.patch_size
        self._model, self._train, self._canvas = model, train, train.patch_size
        self.dehazer = Dehazer(model.network.widths) if train.dehaze_weight else None
        self.network = nn.ModuleDict({"detector": model.network})
        self.backbone = model.network.backbone
        if self.dehazer:
            self.network["dehazer"] = self.dehazer
        place(self.network, model.device)
        self._manifest, self._samples, self._context = manifest, manifest.of("train"), context
        self.draws = balanced_draws(self._samples, train.class_balance or 0)
        self._draw_ends = self.draws.cumsum() / self.draws.cumsum()[-1]
        digests = [(sample.digest, sample.target_digest) for sample in self._samples]
        key = [model.task, train.image_size, manifest.intensity, model.classes, digests]
        self._cache = cached(self._samples, self._record, key, context)
        self._is_backbone_frozen = False
        self._latest: tuple[Batch, Candidates, Tensor | None] | None = None

    def examples(self) -> Iterator[np.ndarray]:
        for item in range(0, len(self._cache), math.ceil(len(self._cache) / 200)):
            yield self._cache[item][2].reshape(-1, 3)[::61].T / 255

    def fetch(self, items: np.ndarray, rng: np.random.Generator, fraction: float) -> Batch:
        spec, scenes, have_clean = self._train.augment, [], []
        for item in items:
            is_mosaic = rng.random() < (spec.mosaic or 0) and fraction < MOSAIC_UNTIL
            others = self._draw_ends.searchsorted(rng.random(3 * is_mosaic), "right")
            parts = [self._scene(part, rng) for part in (item, *others)]
            scenes.append(compose([scene for scene, _ in parts], self._canvas, spec, rng))
            have_clean.append(all(has_clean for _, has_clean in parts))
        # Hazy and clean lie side by side, so that one colour change serves both.
        pixels = np.stack([np.concatenate(scene.layers, 1) for scene in scenes])
        targets = padded_targets([s.boxes for s in scenes], [s.labels for s in scenes])
        return {
            "pixels": torch.from_numpy(pixels),
            "has_clean": torch.tensor(have_clean),
            **targets,
        }

    def augment(self, batch: Batch, rng: np.random.Generator, fraction: float) -> Batch:
        self._is_backbone_frozen = fraction < (self._train.frozen_share or 0)
        spec, images = self._train.augment, batch["pixels"].permute(0, 3, 1, 2).float() / 255
        views = blur(jitter_colours(images, spec, rng), spec.blur, rng).split(self._canvas[1], 3)
        targets = {name: batch[name] for name in ("boxes", "labels", "has_clean")}
        return {"images": views[0], "clean": views[-1], **targets}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        detector, images = self._model.network, batch["images"]
        if images[:, 0].numel() / STRIDES[-1] ** 2 < FEWEST_FOR_BATCH_STATISTICS:
            hold_batch_statistics(self.network)
        if self._is_pretrained and len(images) < FEWEST_TO_RELEARN_STATISTICS:
            hold_batch_statistics(self.backbone)
        if self._is_backbone_frozen:
            detector.backbone.eval()
        with torch.set_grad_enabled(not self._is_backbone_frozen):
            features = detector.features(images)
        found = detector.detect(features, images.shape[2:])
        restored = self.dehazer(features, images.shape[2:]) if self.dehazer else None
        self._latest = batch, found, restored
        values = detector.losses(found, batch["boxes"], batch["labels"])
        if restored is None:
            return {"loss": values["detection_loss"], **values}
        errors = (restored - batch["clean"]).square().mean((1, 2, 3)) * batch["has_clean"]
        error = errors.sum() / batch["has_clean"].sum().clamp(min=1)
        total = values["detection_loss"] + (self._train.dehaze_weight or 0) * error
        psnr = torch.where(error > 0, -10 * error.detach().log10(), 0)
        return {"loss": total, **values, "dehaze_loss": error, "psnr": psnr}

    @torch.no_grad()
    def preview(self, title: str) -> Image.Image:
        assert self._latest
        batch, found, restored = self._latest
        if restored is not None:
            item = int((batch["images"] - batch["clean"]).abs().mean((1, 2, 3)).argmax())
            views = {"Hazy": batch["images"], "Restored": restored, "Clean": batch["clean"]}
            return side_by_side({name: _bytes(view[item]) for name, view in views.items()}, title)
        classes, (height, width) = self._model.classes, self._canvas
        rows = zip(batch["labels"][0].tolist(), batch["boxes"][0].tolist(), strict=True)
        truth = tuple(Box(classes[label], *box) for label, box in rows if label >= 0)
        first = found.logits[0].sigmoid(), found.boxes[0]
        decoded = self._model.network.decode(*first, np.ones(4), width, height)
        shown = decoded.above(np.array(self._model.config.thresholds))
        picture = Image.fromarray(_bytes(batch["images"][0]))
        return draw_matches(picture, width, match_boxes(truth, shown, classes), title)

    def _record(self, sample: Sample[Boxes]) -> Record:
        read = partial(self._model.read_sample, manifest=self._manifest)
        given, target, classes = read(sample), sample.target, self._model.classes
        labels = [IGNORED if box.ignored else classes.index(box.label) for box in target.boxes]
        clean = [read(replace(sample, path=target.clean)).pixels] if target.clean else []
        return target.corners() * given.scale, np.array(labels, np.int64), given.pixels, *clean

    def _scene(self, item: int, rng: np.random.Generator) -> tuple[Scene, bool]:
        """A sample's views, and whether the last is known to be clean."""
        boxes, labels, seen, *partner = self._cache[item]
        clean, fog_share = partner[0] if partner else seen, self._train.augment.fog or 0
        if not partner and rng.random() < fog_share:
            seen = fogged(clean, rng.uniform(*TRAINING_DENSITIES))
        layers = (seen, clean) if self.dehazer else (seen,)
        return Scene(layers, boxes, labels), bool(partner or fog_share)


def padded_targets(boxes: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> Batch:
    shape = len(labels), max(1, *map(len, labels))
    all_boxes, all_labels = np.zeros((*shape, 4), np.float32), np.full(shape, PADDING)
    for row, (corners, classes) in enumerate(zip(boxes, labels, strict=True)):
        all_boxes[row, : len(classes)], all_labels[row, : len(classes)] = corners, classes
    return {"boxes": torch.from_numpy(all_boxes), "labels": torch.from_numpy(all_labels)}


def _bytes(image: Tensor) -> np.ndarray:
    return (image.detach() * 255).round().byte().permute(1, 2, 0).cpu().numpy()
