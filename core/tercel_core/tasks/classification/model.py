"""From a file to class probabilities."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tercel_core.analysis.traits import Traits, look_of
from tercel_core.context import Reporter
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.decoding.signatures import Source
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.parallel import map_ahead
from tercel_core.spec.predictions import AnswerOptions, ClassScore
from tercel_core.spec.results import Phase
from tercel_core.tasks.classification import familiarity
from tercel_core.tasks.classification.network import Classifier, ClassifierSettings
from tercel_core.tasks.classification.records import ClassOutput, SquareImage
from tercel_core.tasks.classification.schema import ClassPrediction
from tercel_core.tasks.classification.scorer import ClassScorer
from tercel_core.tasks.model import Graph, Infer, Model

TOP = 5
PIXELS_PER_BATCH = 16 * 224 * 224


class ClassGraph(Graph):
    network: Classifier
    input_type = torch.uint8

    def __init__(self, network: Classifier) -> None:
        super().__init__(network, {0: "image"}, {"logits": {0: "image"}, "features": {0: "image"}})

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.network.pooled_features(pixels.permute(0, 3, 1, 2).float() / 255)
        return self.network.classify(features), features


class ClassModel(Model[str, SquareImage, ClassOutput]):
    task = "classification"
    settings_type = ClassifierSettings
    config: ClassifierSettings
    network: Classifier

    def __init__(self, classes: list[str], config: Any, weights: Path | None = None) -> None:
        super().__init__(classes, config, weights)
        self.batch_size = min(64, max(1, PIXELS_PER_BATCH // self.config.image_size**2))

    def describe(self) -> dict[str, Any]:
        sizes = dict.fromkeys([self.config.image_size, int(self.network.working_size)])
        return {**super().describe(), "resize": list(sizes)}

    def graph(self) -> ClassGraph:
        return ClassGraph(self.network)

    def read(self, source: Source) -> SquareImage:
        # Squashed, not cropped: what decides the class may lie at the edge.
        size = self.config.image_size
        picture = read_picture(source, self.config.intensity, 2 * size, self.config.decoder)
        return SquareImage(_squashed(picture.image, size), picture.height, picture.width)

    def working_pixels(self, given: SquareImage) -> np.ndarray:
        size = int(self.network.working_size)
        is_ready = size == self.config.image_size
        return given.pixels if is_ready else _squashed(Image.fromarray(given.pixels), size)

    def traits(self, sample: Sample[str], given: SquareImage) -> Traits:
        return look_of(given.pixels.mean(2, np.float32))

    def infer(self, inputs: Sequence[SquareImage]) -> list[ClassOutput]:
        squares = [self.working_pixels(given) for given in inputs]
        logits, pooled = self.run(torch.from_numpy(np.stack(squares)).to(self.device))
        features = pooled.cpu().numpy()
        flags = familiarity.are_unfamiliar(self.references, features, self.runtime_name)
        return list(map(ClassOutput, logits.log_softmax(1).cpu().numpy(), features, flags))

    def answer(
        self, filename: str, given: SquareImage, output: ClassOutput, options: AnswerOptions
    ) -> ClassPrediction:
        odds = np.exp(
            (output.log_probabilities - output.log_probabilities.max()).astype(float)
            / self.config.temperature
        )
        top = [
            ClassScore(label=self.classes[index], score=odds[index] / odds.sum())
            for index in np.argsort(-odds, kind="stable")[:TOP]
        ]
        return ClassPrediction(
            **dict(top[0]),
            filename=filename,
            width=given.width,
            height=given.height,
            top=top,
            abstain=top[0].score < self.config.abstain_below,
            unfamiliar=output.is_unfamiliar,
        )

    def scorer(self, manifest: Manifest[str]) -> ClassScorer:
        return ClassScorer(self.classes, self.config)

    def reference_samples(self, manifest: Manifest[str]) -> int:
        counts = manifest.counts()
        return sum(min(counts[split], familiarity.MOST_REFERENCES) for split in ("train", "val"))

    def learn_references(self, manifest: Manifest[str], infer: Infer, context: Reporter) -> None:
        training, validation = (self._reference_samples(manifest, s) for s in ("train", "val"))
        features = (self._features(s, infer, context, "scoring") for s in (training, validation))
        self.references = familiarity.fit(*features)
        self.references["digests"] = np.array(
            [list(bytes.fromhex(sample.digest)) for sample in training], np.uint8
        )

    def adapt_references(
        self, twin: Self, manifest: Manifest[str], infer: Infer, context: Reporter
    ) -> None:
        """An approximate runtime shifts all features, so it gets its own `unfamiliar` limit."""
        features = twin._features(
            self._reference_samples(manifest, "val"), infer, context, "exporting"
        )
        self.references[f"limit-{twin.runtime_name}"] = familiarity.limit_for(
            self.references, features
        )

    def _reference_samples(self, manifest: Manifest[str], split: str) -> list[Sample[str]]:
        samples = sorted(manifest.of(split), key=lambda sample: sample.digest)
        turns = {name: iter(range(len(samples))) for name in self.classes}
        if split == "train":  # From each class in turn, so that a rare one is known too.
            samples.sort(key=lambda sample: next(turns[sample.target]))
        return samples[: familiarity.MOST_REFERENCES]

    def _features(
        self, samples: list[Sample[str]], infer: Infer, context: Reporter, phase: Phase
    ) -> np.ndarray:
        outputs = infer(self, map_ahead(lambda sample: self.read(sample.path), samples, 1))
        return np.stack([g.features for _, g in context.track(phase, outputs, len(samples))])


def _squashed(image: Image.Image, size: int) -> np.ndarray:
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))
