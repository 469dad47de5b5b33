"""From a file to its patches' distances from good ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tercel_core.analysis.traits import Traits, look_of
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.decoding.signatures import Source
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.classes.anomaly_folders import Part
from tercel_core.engine.precision import exact_inference
from tercel_core.spec.predictions import AnswerOptions
from tercel_core.tasks.anomaly.heat import enlarged, score_of
from tercel_core.tasks.anomaly.network import AnomalyNetwork, AnomalySettings
from tercel_core.tasks.anomaly.planting import planted
from tercel_core.tasks.anomaly.schema import AnomalyPrediction
from tercel_core.tasks.anomaly.scorer import AnomalyScorer
from tercel_core.tasks.model import Graph, Model
from tercel_core.tasks.objects.records import Resized
from tercel_core.tasks.viewing import png_text

GREY_AT_THRESHOLD, LONGEST_ASPECT = 128, 16


class DistanceGraph(Graph):
    input_type = torch.uint8

    def __init__(self, network: AnomalyNetwork) -> None:
        axes = {} if network.has_fixed_size else {1: "row", 2: "column"}
        super().__init__(network, axes, {"distances": {n: f"patch_{a}" for n, a in axes.items()}})
        self.size_steps = dict.fromkeys(axes, network.multiple)

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        return (self.network(pixels),)


class AnomalyModel(Model[Part, Resized, np.ndarray]):
    task = "anomaly"
    settings_type = AnomalySettings
    config: AnomalySettings
    network: AnomalyNetwork

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "multiple": self.network.multiple}

    def graph(self) -> DistanceGraph:
        return DistanceGraph(self.network)

    def read(self, source: Source) -> Resized:
        """Its shape is kept, as squashing would make a long part's texture unlike a short one's."""
        config, size, step = self.config, self.config.image_size, self.network.multiple
        picture = read_picture(source, config.intensity, 2 * size, config.decoder)
        stretch = np.clip(picture.width / picture.height, 1 / LONGEST_ASPECT, LONGEST_ASPECT) ** 0.5
        width, height = (step * max(1, round(size * s / step)) for s in (stretch, 1 / stretch))
        shape = (size, size) if self.network.has_fixed_size else (width, height)
        pixels = np.asarray(picture.image.resize(shape, Image.Resampling.BICUBIC))
        return Resized(pixels, picture.height, picture.width)

    def traits(self, sample: Sample[Part], given: Resized) -> Traits:
        return look_of(given.pixels.mean(2, np.float32))

    def infer(self, inputs: Sequence[Resized]) -> list[np.ndarray]:
        return [self._distances(given.pixels) for given in inputs]

    def answer(
        self, filename: str, given: Resized, output: np.ndarray, options: AnswerOptions
    ) -> AnomalyPrediction:
        score, threshold = score_of(output), self.config.threshold
        ratios = enlarged(output / threshold, (given.width, given.height))
        # Above the threshold it only nears white, so that a glaring fault keeps its peak.
        heat = GREY_AT_THRESHOLD * np.where(ratios > 1, 2 - 1 / ratios.clip(1), ratios)
        return AnomalyPrediction(
            filename=filename,
            width=given.width,
            height=given.height,
            anomalous=score > threshold,
            score=score,
            threshold=threshold,
            heat_png=png_text(heat.clip(0, 255).astype(np.uint8)),
        )

    def scorer(self, manifest: Manifest[Part]) -> AnomalyScorer:
        return AnomalyScorer(manifest.classes[0], self.config, self._planted_score)

    def _planted_score(self, sample: Sample[Part], given: Resized) -> float:
        with exact_inference(self.device):
            return score_of(self._distances(planted(given.pixels, sample.digest)))

    def _distances(self, pixels: np.ndarray) -> np.ndarray:
        return self.run(torch.tensor(pixels[None], device=self.device))[0][0].cpu().numpy()
