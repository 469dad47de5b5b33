"""From a file to class probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from tercel_core.data.images import Source, read_picture
from tercel_core.data.manifest import Manifest
from tercel_core.spec.predictions import AnswerOptions, ClassPrediction, ClassScore
from tercel_core.tasks.augment.geometry import to_unit_floats
from tercel_core.tasks.base import Model
from tercel_core.tasks.classification.network import Classifier, ClassifierSettings
from tercel_core.tasks.classification.scorer import ClassScorer

TOP = 5
PIXELS_PER_BATCH = 16 * 224 * 224


@dataclass(frozen=True)
class SquareImage:
    pixels: np.ndarray
    height: int
    width: int


class ClassModel(Model[str, SquareImage, np.ndarray]):
    """Its outputs are log-probabilities."""

    task = "classification"
    class_layer = "linear"
    network: Classifier

    def __init__(
        self, classes: list[str], settings: ClassifierSettings, weights: Path | None = None
    ) -> None:
        self.classes = classes
        self.network = Classifier(settings, len(classes), weights)
        self.batch_size = min(64, max(1, PIXELS_PER_BATCH // settings.image_size**2))
        self._settings = settings

    def settings(self) -> dict[str, Any]:
        return self._settings.model_dump(mode="json")

    def read(self, source: Source) -> SquareImage:
        # Squashed, not cropped: what decides the class may lie at the edge.
        size = self._settings.image_size
        picture = read_picture(source, self._settings.intensity, at_least=2 * size)
        square = picture.image.resize((size, size), Image.Resampling.BILINEAR)
        return SquareImage(np.asarray(square), picture.height, picture.width)

    def infer(self, inputs: Sequence[SquareImage]) -> list[np.ndarray]:
        pixels = torch.from_numpy(np.stack([given.pixels for given in inputs])).to(self.device)
        logits = self.network(to_unit_floats(pixels, int(self.network.working_size)))
        return list(logits.log_softmax(1).cpu().numpy())

    def answer(
        self, filename: str, given: SquareImage, output: np.ndarray, options: AnswerOptions
    ) -> ClassPrediction:
        top = [
            ClassScore(label=self.classes[index], score=float(np.exp(output[index])))
            for index in np.argsort(-output, kind="stable")[:TOP]
        ]
        return ClassPrediction(
            filename=filename, width=given.width, height=given.height, top=top, **dict(top[0])
        )

    def scorer(self, manifest: Manifest[str]) -> ClassScorer:
        return ClassScorer(self.classes, self._settings.intensity)
