"""From a file to objects' masks in its own pixels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tercel_core.analysis.traits import Traits
from tercel_core.data.boxes import Boxes
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.decoding.signatures import Source
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.spec.predictions import AnswerOptions, FoundInstance
from tercel_core.tasks.instance_segmentation.decoding import decode
from tercel_core.tasks.instance_segmentation.network import InstanceNetwork, InstanceSettings, Votes
from tercel_core.tasks.instance_segmentation.schema import InstancePrediction
from tercel_core.tasks.instance_segmentation.scorer import InstanceScorer
from tercel_core.tasks.model import Graph, Model
from tercel_core.tasks.objects.records import UNCALIBRATED_THRESHOLD, Detections, Resized, WithMaps
from tercel_core.tasks.objects.scorer import traits_of


class VoteGraph(Graph):
    input_type = torch.uint8

    def __init__(self, network: InstanceNetwork) -> None:
        outputs = {name: {2: "cell_row", 3: "cell_column"} for name in Votes._fields}
        outputs["foreground"] = {2: "row", 3: "column"}
        super().__init__(network, {1: "row", 2: "column"}, outputs)
        self.size_steps = dict.fromkeys((1, 2), network.multiple)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network(pixels.permute(0, 3, 1, 2).float() / 255))


class InstanceModel(Model[Boxes, Resized, Detections]):
    task = "instance_segmentation"
    settings_type = InstanceSettings
    config: InstanceSettings
    network: InstanceNetwork

    def __init__(self, classes: list[str], config: Any, weights: Path | None = None) -> None:
        super().__init__(classes, config, weights)
        self.config.thresholds = self.config.thresholds or [UNCALIBRATED_THRESHOLD] * len(classes)

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "pad_to_multiple": self.network.multiple, "pad_value": "edge"}

    def graph(self) -> VoteGraph:
        return VoteGraph(self.network)

    def read(self, source: Source) -> Resized:
        config = self.config
        picture = read_picture(source, config.intensity, 2 * config.image_size, config.decoder)
        scale = min(config.image_scale, config.image_size / max(picture.width, picture.height))
        width, height = (max(1, round(side * scale)) for side in (picture.width, picture.height))
        pixels = np.array(picture.image.resize((width, height), Image.Resampling.BILINEAR))
        return Resized(pixels, picture.height, picture.width)

    def padded(self, pixels: np.ndarray) -> np.ndarray:
        below, beside = (-side % self.network.multiple for side in pixels.shape[:2])
        return np.pad(pixels, [(0, below), (0, beside), (0, 0)], "edge")

    def traits(self, sample: Sample[Boxes], given: Resized) -> Traits:
        return traits_of(sample, given)

    def infer(self, inputs: Sequence[Resized]) -> list[Detections]:
        return [decode(self._votes(given), given, self.classes) for given in inputs]

    def answer(
        self, filename: str, given: Resized, output: Detections, options: AnswerOptions
    ) -> InstancePrediction:
        shown = output.shown(self.config.thresholds, options.min_score)
        found = [
            FoundInstance(**each.fields(output.shape), score=score)
            for each, score in zip(shown.masks or (), shown.scores.tolist(), strict=True)
        ]
        return InstancePrediction(
            filename=filename, width=given.width, height=given.height, instances=found
        )

    def scorer(self, manifest: Manifest[Boxes]) -> InstanceScorer:
        return InstanceScorer(self.classes, self.config)

    def _votes(self, given: Resized) -> Votes:
        image = torch.from_numpy(self.padded(given.pixels)).to(self.device)[None]
        if not isinstance(given, WithMaps):
            return Votes(*self.run(image))
        maps = torch.tensor(given.maps[None], device=self.device).permute(0, 3, 1, 2).float()
        return self.network.vote(self.network.normalize(image.permute(0, 3, 1, 2) / 255), [maps])
