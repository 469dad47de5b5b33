"""From a file to boxes in its own pixels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tercel_core.analysis.traits import Traits
from tercel_core.data.boxes import Boxes
from tercel_core.data.decoding.signatures import Source
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.spec.predictions import AnswerOptions, FoundBox
from tercel_core.tasks.detection import tiles
from tercel_core.tasks.detection.canvas import GREY
from tercel_core.tasks.detection.decoding import (
    LEAST_SCORE,
    MOST_BOXES,
    MOST_CANDIDATES,
)
from tercel_core.tasks.detection.fog import fogged
from tercel_core.tasks.detection.network import Detector, DetectorSettings
from tercel_core.tasks.detection.reading import read_levels, read_tile
from tercel_core.tasks.detection.schema import BoxPrediction
from tercel_core.tasks.detection.tiles import Levels
from tercel_core.tasks.model import Graph, Model
from tercel_core.tasks.objects.records import UNCALIBRATED_THRESHOLD, Detections, Resized, WithMaps
from tercel_core.tasks.objects.scorer import BoxScorer, traits_of


class BoxGraph(Graph):
    input_type = torch.uint8

    def __init__(self, network: Detector) -> None:
        axes = {} if network.has_fixed_size else {1: "row", 2: "column"}
        super().__init__(network, axes, {"scores": {1: "cell"}, "boxes": {1: "cell"}})
        self.size_steps = dict.fromkeys(axes, network.multiple)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        found = self.network(pixels.permute(0, 3, 1, 2).float() / 255)
        return found.logits.sigmoid(), found.boxes


class BoxModel(Model[Boxes, Resized, Detections]):
    task = "detection"
    settings_type = DetectorSettings
    config: DetectorSettings
    network: Detector

    def __init__(self, classes: list[str], config: Any, weights: Path | None = None) -> None:
        super().__init__(classes, config, weights)
        self.config.thresholds = self.config.thresholds or [UNCALIBRATED_THRESHOLD] * len(classes)

    def describe(self) -> dict[str, Any]:
        multiple = self.config.image_size if self.network.has_fixed_size else self.network.multiple
        return {
            **super().describe(),
            **{"pad_to_multiple": multiple, "pad_value": GREY, "least_score": LEAST_SCORE},
            **{"most_candidates": MOST_CANDIDATES, "most_boxes": MOST_BOXES},
            "suppression_iou": self.network.suppression_iou,
            "voting_iou": self.network.voting_iou,
            **({"tiles": tiles.describe()} if self.config.tiled_size else {}),
        }

    def graph(self) -> BoxGraph:
        return BoxGraph(self.network)

    def read(self, source: Source) -> Levels:
        return read_levels(source, self.config)

    def read_sample(self, sample: Sample[Boxes], manifest: Manifest[Boxes]) -> Resized:
        """Training reads by this too, as its samples may be tiles."""
        if sample.target.tile:
            return read_tile(sample.path, sample.target.tile, self.config)
        given = self.read(sample.path)
        if density := sample.target.fog:
            *finer, top = (fogged(pixels, density) for pixels in given.all)
            return replace(given, pixels=top, finer=tuple(finer))
        return given

    def traits(self, sample: Sample[Boxes], given: Resized) -> Traits:
        return traits_of(sample, given)

    def infer(self, inputs: Sequence[Resized]) -> list[Detections]:
        return [
            tiles.detect_in_tiles(given, self.config.image_size, self._detect)
            if isinstance(given, Levels) and given.finer
            else self._detect(given)
            for given in inputs
        ]

    def answer(
        self, filename: str, given: Resized, output: Detections, options: AnswerOptions
    ) -> BoxPrediction:
        shown = output.shown(self.config.thresholds, options.min_score)
        found = zip(shown.labels.tolist(), shown.scores.tolist(), shown.boxes.tolist(), strict=True)
        boxes = [
            FoundBox(label=self.classes[label], score=score, xmin=x0, ymin=y0, xmax=x1, ymax=y1)
            for label, score, (x0, y0, x1, y1) in found
        ]
        return BoxPrediction(filename=filename, width=given.width, height=given.height, boxes=boxes)

    def scorer(self, manifest: Manifest[Boxes]) -> BoxScorer:
        return BoxScorer(self.classes, self.config)

    def _detect(self, given: Resized) -> Detections:
        """Each image is padded by itself, so that its boxes do not depend on the others."""
        image = torch.from_numpy(given.pixels).to(self.device)[None]
        is_fixed = self.network.has_fixed_size
        below, beside = (
            self.config.image_size - side if is_fixed else -side % self.network.multiple
            for side in image.shape[1:3]
        )
        padded = functional.pad(image, (0, 0, 0, beside, 0, below), value=GREY)
        if isinstance(given, WithMaps):
            maps = torch.tensor(given.maps[None], device=self.device)
            found = self.network.detect_from(padded, maps)
            probabilities, boxes = found.logits.sigmoid(), found.boxes
        else:
            probabilities, boxes = self.run(padded)
        return self.network.decode(
            probabilities[0], boxes[0], given.scale, given.width, given.height
        )
