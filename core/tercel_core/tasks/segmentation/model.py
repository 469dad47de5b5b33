"""From a file to a mask on the file's own grid."""

import base64
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tercel_core.analysis.traits import Traits, look_of
from tercel_core.data.decoding.cases import Case, Named, Stack, find_cases
from tercel_core.data.decoding.grid import plain_nifti
from tercel_core.data.decoding.masks import read_mask
from tercel_core.data.decoding.scans import Kind, Scan, read_part, read_scan
from tercel_core.data.decoding.signatures import Source, format_of
from tercel_core.data.decoding.volumes import SOMETIMES_VOLUMES
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.mask_coding import IGNORE
from tercel_core.errors import TercelError
from tercel_core.spec.layers import Layers
from tercel_core.spec.predictions import AnswerOptions
from tercel_core.tasks.model import Graph, Model
from tercel_core.tasks.segmentation.network import Segmenter
from tercel_core.tasks.segmentation.preprocess import Voxels, prepare, thinned
from tercel_core.tasks.segmentation.records import Prepared, Segmented
from tercel_core.tasks.segmentation.schema import MaskPrediction
from tercel_core.tasks.segmentation.scorer import MaskScorer, joint_classes
from tercel_core.tasks.segmentation.settings import SegmenterSettings
from tercel_core.tasks.segmentation.survey import Truth
from tercel_core.tasks.segmentation.tiling import OVERLAP, Shape, at_original_size, blended_slabs
from tercel_core.tasks.segmentation.viewing import fullest_slice, mask_layers
from tercel_core.tasks.viewing import FOR_PREVIEW, png_text

# An input up to this much larger than the patch is predicted in one piece.
STRETCH = 1.5
PIXELS_PER_PASS = 2**19
LOOKED_AT = 1024


class MaskGraph(Graph):
    def __init__(self, network: Segmenter, mirrors: bool) -> None:
        sides = dict(enumerate(("slice", "row", "column")[-len(network.multiples) :], 2))
        axes = {0: "tile"} | ({} if network.has_fixed_size else sides)
        super().__init__(network, axes, {"logits": axes})
        self.size_steps = dict(enumerate(network.multiples, 2))
        self._mirrors = mirrors

    def forward(self, tiles: Tensor) -> tuple[Tensor]:
        if not self._mirrors:
            return (self.network(tiles),)
        logits, count = self.network(torch.cat([tiles, tiles.flip(-1)])), tiles.shape[0]
        return ((logits[:count] + logits[count:].flip(-1)) / 2,)


class MaskModel(Model[Truth, Prepared, Segmented]):
    task = "segmentation"
    settings_type = SegmenterSettings
    config: SegmenterSettings
    network: Segmenter

    def describe(self) -> dict[str, Any]:
        is_fixed = self.network.has_fixed_size
        tiling = {"multiples": self.network.multiples, "stretch": 1 if is_fixed else STRETCH}
        return {**super().describe(), **tiling, "overlap": OVERLAP}

    def graph(self) -> MaskGraph:
        return MaskGraph(self.network, bool(self.config.mirror_averaging))

    def read(self, source: Source) -> Prepared:
        return self.read_case(source)

    def cases(self, files: Named) -> list[Case]:
        if not self.config.takes_volumes:
            return super().cases(files)
        return find_cases(files, self._is_channel)

    def read_case(self, source: Source | Stack) -> Prepared:
        if not self.config.takes_volumes:
            return self._prepared(self._scan(source, "image"))
        # One DICOM slice is a thin volume to a 2D network, and too little for a 3D one.
        return self._prepared(self._scan(source, "volume" if self.config.dimensions == 2 else None))

    def reads_only_first_frame(self, source: Source | Stack) -> bool:
        if isinstance(source, Stack) or format_of(source) in SOMETIMES_VOLUMES:
            return not self.config.takes_volumes and super().reads_only_first_frame(source)
        return super().reads_only_first_frame(source)

    def read_sample(self, sample: Sample[Truth], manifest: Manifest[Truth]) -> Prepared:
        names = joint_classes(self.classes, manifest.classes)
        ours = np.full(256, IGNORE, np.uint8)
        ours[: len(manifest.classes)] = [0, *map(names.index, manifest.classes[1:])]
        facts = sample.target.facts
        as_served = self.config.takes_volumes and not facts.picture.has_more_frames
        scan = self._scan(
            sample.target.pair.image, "volume" if facts.is_volume or as_served else "image"
        )
        truth = sample.target.coding.decode(read_mask(sample.target.pair.mask, scan))
        return self._prepared(scan, np.ascontiguousarray(ours[truth]))

    def traits(self, sample: Sample[Truth], given: Prepared) -> Traits:
        assert given.truth is not None
        stored = given.voxels.stored
        middle = stored[:, stored.shape[1] // 2]
        # A corner at the working resolution, as thinning a large image would sharpen it.
        traits = look_of(middle[:, :LOOKED_AT, :LOOKED_AT].mean(0, np.float32))
        traits["brightness"] = (
            float(thinned(stored).mean()) if stored.dtype == np.uint8 else math.nan
        )
        labels = thinned(given.truth)
        share = float(((labels > 0) & (labels != IGNORE)).mean())
        return traits | ({"object_size": share} if share else {})

    def pixels(self, given: Prepared) -> np.ndarray:
        stored = given.voxels.stored
        return stored[:, stored.shape[1] // 2].transpose(1, 2, 0)

    def infer(self, inputs: Sequence[Prepared]) -> list[Segmented]:
        return [self._segment(given) for given in inputs]

    def answer(
        self, filename: str, given: Prepared, output: Segmented, options: AnswerOptions
    ) -> MaskPrediction:
        common: dict[str, Any] = {"filename": filename, "classes": self.classes}
        _, height, width = given.shape
        # By rows or slices, as counting makes a copy of eight bytes for each value.
        parts = output.mask if given.is_volume else np.array_split(output.mask[0], 16)
        counts = sum(np.bincount(part.ravel(), minlength=len(self.classes)) for part in parts)
        common["areas"] = areas = dict(zip(self.classes, np.ravel(counts).tolist(), strict=True))
        if size := given.cell_size:
            common["sizes"] = {name: area * size for name, area in areas.items()}
            common["size_unit"] = "mm3" if given.shape[0] > 1 else "mm2"
        if not given.is_volume:
            png = png_text(output.mask[0])
            return MaskPrediction(**common, width=width, height=height, mask_png=png)
        if given.grid:
            width, height, _ = given.grid.file_shape
        file = given.grid.encode_mask(output.mask) if given.grid else plain_nifti(output.mask)
        return MaskPrediction(**common, width=width, height=height, mask_nifti=_text(file))

    def preview(self, source: Source | Stack, given: Prepared, output: Segmented) -> Layers:
        if not self.config.takes_volumes and not given.is_volume:
            # The network's own input may be smaller, or grey.
            given = replace(given, voxels=Voxels(self._scan(source, "image").values))
        opening = fullest_slice(output.mask)
        return mask_layers(given, output.mask, self.classes, opening, FOR_PREVIEW)

    def scorer(self, manifest: Manifest[Truth]) -> MaskScorer:
        return MaskScorer(joint_classes(self.classes, manifest.classes))

    def _is_channel(self, source: Source) -> bool:
        """Whole cases may be numbered as channels are."""
        if self.config.channels == 1:
            return False
        with suppress(TercelError):
            return len(read_part(source).values) < self.config.channels
        return True

    def _scan(self, source: Source | Stack, prefer: Kind | None) -> Scan:
        config = self.config
        return read_scan(source, config.plane or "axial", config.intensity, prefer, config.decoder)

    def _prepared(self, scan: Scan, truth: np.ndarray | None = None) -> Prepared:
        voxels, is_volume = prepare(scan, self.config), not scan.is_picture
        return Prepared(voxels, scan.shape, is_volume, scan.grid, truth, scan.cell_size)

    def _segment(self, given: Prepared) -> Segmented:
        mask, confidence = np.empty(given.shape, np.uint8), np.empty(given.shape, np.uint8)
        # A single slice is worked through by rows, so its first two axes change places.
        by_rows = given.shape[0] == given.voxels.stored.shape[1] == 1
        order = (1, 0, 2) if by_rows else (0, 1, 2)
        sums = None
        for part, logits in self._logits(given, order):
            top, labels = logits.max(1)
            mask.transpose(order)[part] = labels.byte().cpu().numpy()
            if given.truth is not None:
                probability = (top - logits.logsumexp(1)).exp()
                confidence.transpose(order)[part] = (255 * probability).round().byte().cpu().numpy()
                truth = torch.from_numpy(given.truth.transpose(order)[part]).to(self.device)
                piece = self.network.loss_sums(logits, truth)
                sums = sums + piece if sums else piece
        if sums is None:
            return Segmented(mask)
        return Segmented(mask, confidence, float(sums.losses(self.config)["loss"]))

    def _logits(self, given: Prepared, order: Shape) -> Iterator[tuple[slice, Tensor]]:
        def turned(shape: Shape) -> Shape:
            return tuple(shape[axis] for axis in order)

        def predict(corner: Shape) -> Tensor:
            logits = self._predict_tile(given.voxels, turned(corner), tile)
            return logits.permute(0, *(axis + 1 for axis in order))

        grid = given.voxels.stored.shape[1:]
        tile = self._tile(grid)
        overlaps = order[0] != 0 or self.config.dimensions == 3
        slabs = blended_slabs(turned(grid), turned(tile), predict, overlaps)
        return at_original_size(slabs, turned(grid), turned(given.shape))

    def _tile(self, grid: Shape) -> Shape:
        patch, can_stretch = self.config.patch_size, not self.network.has_fixed_size
        tile = [
            multiple * math.ceil(side / multiple)
            if can_stretch and size < side <= STRETCH * size
            else size
            for side, size, multiple in zip(
                grid[-len(patch) :], patch, self.network.multiples, strict=True
            )
        ]
        slices = PIXELS_PER_PASS // max(math.prod(grid[1:]), math.prod(tile))
        return (min(grid[0], max(1, slices)), *tile)[-3:]

    def _predict_tile(self, voxels: Voxels, corner: Shape, tile: Shape) -> Tensor:
        """Logits as (class, slice, row, column)."""
        context = self.config.context_slices
        box = voxels.crop((corner[0] - context, *corner[1:]), (tile[0] + 2 * context, *tile[1:]))
        inputs = torch.from_numpy(box).to(self.device)
        if self.config.dimensions == 3:
            return self.run(inputs[None])[0][0]
        with_neighbours = inputs.unfold(1, 2 * context + 1, 1).permute(1, 0, 4, 2, 3).flatten(1, 2)
        return self.run(with_neighbours)[0].transpose(0, 1)


def _text(content: bytes) -> str:
    return base64.b64encode(content).decode()
