"""From a file to each tag's probability."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from tercel_core.data.manifest import Manifest
from tercel_core.spec.predictions import AnswerOptions, ClassScore
from tercel_core.spec.results import BadCase
from tercel_core.tasks.multi_label.head import Tags
from tercel_core.tasks.multi_label.schema import TagPrediction
from tercel_core.tasks.multi_label.scorer import TagScorer
from tercel_core.tasks.multi_label.thresholds import USUAL_THRESHOLD, TagSettings
from tercel_core.tasks.whole_image.model import PooledModel
from tercel_core.tasks.whole_image.records import Pooled, SquareImage


class TagModel(PooledModel[Tags, np.ndarray]):
    task = "multi_label"
    settings_type = TagSettings
    config: TagSettings

    def __init__(self, classes: list[str], config: Any, weights: Path | None = None) -> None:
        super().__init__(classes, config, weights)
        self.config.thresholds = self.config.thresholds or [USUAL_THRESHOLD] * len(classes)

    def infer(self, inputs: Sequence[SquareImage | Pooled]) -> list[np.ndarray]:
        return list(self.outputs(inputs)[0].cpu().numpy().astype(float))

    def answer(
        self, filename: str, given: SquareImage, output: np.ndarray, options: AnswerOptions
    ) -> TagPrediction:
        scores = expit(output)
        are_shown = scores >= (
            self.config.thresholds if options.min_score is None else options.min_score
        )
        shown = (at for at in np.argsort(-scores, kind="stable") if are_shown[at])
        return TagPrediction(
            filename=filename,
            width=given.width,
            height=given.height,
            labels=[ClassScore(label=self.classes[at], score=scores[at]) for at in shown],
            scores=dict(zip(self.classes, scores.tolist(), strict=True)),
        )

    def scorer(self, manifest: Manifest[Tags]) -> TagScorer:
        return TagScorer(self.classes, self.config)

    def to_explain(self, case: BadCase) -> np.ndarray:
        """The tag that is most wrong."""
        worst = (case.errors or [])[0]
        return np.array([name in (worst.truth, worst.prediction) for name in self.classes], float)
