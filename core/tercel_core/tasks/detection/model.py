"""From a file to boxes in its own pixels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from tercel_core.analysis.traits import Traits, look_of
from tercel_core.data.boxes import Boxes
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.decoding.signatures import Source
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.spec.predictions import AnswerOptions, FoundBox
from tercel_core.tasks.detection.canvas import GREY
from tercel_core.tasks.detection.decoding import (
    LEAST_SCORE,
    MOST_BOXES,
    MOST_CANDIDATES,
    SUPPRESSION_IOU,
)
from tercel_core.tasks.detection.fog import fogged
from tercel_core.tasks.detection.network import STRIDES, Detector, DetectorSettings
from tercel_core.tasks.detection.records import Detections, Resized
from tercel_core.tasks.detection.schema import BoxPrediction
from tercel_core.tasks.detection.scorer import BoxScorer
from tercel_core.tasks.model import Graph, Model

UNCALIBRATED_THRESHOLD = 0.3


class BoxGraph(Graph):
    input_type = torch.uint8

    def __init__(self, network: Detector) -> None:
        axes = {} if network.has_fixed_size else {1: "row", 2: "column"}
        super().__init__(network, axes, {"scores": {1: "cell"}, "boxes": {1: "cell"}})
        self.size_steps = dict.fromkeys(axes, STRIDES[-1])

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
        multiple = self.config.image_size if self.network.has_fixed_size else STRIDES[-1]
        return {
            **super().describe(),
            **{"pad_to_multiple": multiple, "pad_value": GREY, "least_score": LEAST_SCORE},
            **{"most_candidates": MOST_CANDIDATES, "most_boxes": MOST_BOXES},
            "suppression_iou": SUPPRESSION_IOU,
        }

    def graph(self) -> BoxGraph:
        return BoxGraph(self.network)

    def read(self, source: Source) -> Resized:
        side = self.config.image_size
        picture = read_picture(source, self.config.intensity, 2 * side, self.config.decoder)
        scale = side / max(picture.width, picture.height)
        size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
        pixels = np.array(picture.image.resize(size, Image.Resampling.BILINEAR))
        return Resized(pixels, picture.height, picture.width)

    def read_sample(self, sample: Sample[Boxes], manifest: Manifest[Boxes]) -> Resized:
        given, density = self.read(sample.path), sample.target.fog
        return replace(given, pixels=fogged(given.pixels, density)) if density else given

    def traits(self, sample: Sample[Boxes], given: Resized) -> Traits:
        corners, traits = sample.target.corners(), look_of(given.pixels.mean(2, np.float32))
        if len(corners):
            areas = (corners[:, 2:] - corners[:, :2]).prod(1) / (given.height * given.width)
            traits["object_size"] = float(np.median(areas))
        return traits | {"objects": len(corners)}

    def infer(self, inputs: Sequence[Resized]) -> list[Detections]:
        return [self._detect(given) for given in inputs]

    def answer(
        self, filename: str, given: Resized, output: Detections, options: AnswerOptions
    ) -> BoxPrediction:
        thresholds = np.array(self.config.thresholds)
        if options.min_score is not None:
            thresholds[:] = options.min_score
        shown = output.above(thresholds)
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
            self.config.image_size - side if is_fixed else -side % STRIDES[-1]
            for side in image.shape[1:3]
        )
        probabilities, boxes = self.run(
            functional.pad(image, (0, 0, 0, beside, 0, below), value=GREY)
        )
        return self.network.decode(
            probabilities[0], boxes[0], given.scale, given.width, given.height
        )
