"""From a file to a number."""

from collections.abc import Sequence

import numpy as np

from tercel_core.data.manifest import Manifest
from tercel_core.spec.predictions import AnswerOptions
from tercel_core.spec.results import BadCase
from tercel_core.tasks.regression.schema import ValuePrediction
from tercel_core.tasks.regression.scorer import ValueScorer
from tercel_core.tasks.regression.settings import ValueSettings
from tercel_core.tasks.whole_image.model import PooledModel
from tercel_core.tasks.whole_image.records import Pooled, SquareImage


class ValueModel(PooledModel[float, float]):
    task = "regression"
    settings_type = ValueSettings
    config: ValueSettings

    def infer(self, inputs: Sequence[SquareImage | Pooled]) -> list[float]:
        return self.outputs(inputs)[0][:, 0].tolist()

    def answer(
        self, filename: str, given: SquareImage, output: float, options: AnswerOptions
    ) -> ValuePrediction:
        value = float(self.config.values(np.array(output)))
        return ValuePrediction(
            filename=filename, width=given.width, height=given.height, value=value
        )

    def scorer(self, manifest: Manifest[float]) -> ValueScorer:
        return ValueScorer(self.classes[0], self.config)

    def to_explain(self, case: BadCase) -> np.ndarray:
        """What raises the value."""
        return np.ones(1)
