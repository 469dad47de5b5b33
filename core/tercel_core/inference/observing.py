"""Sums up each image that a model answers for, as it is validated and as it is served."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tercel_core.analysis import drift
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.spec.monitoring import Observation
from tercel_core.spec.predictions import AnswerOptions, ImageAnswer
from tercel_core.tasks.model import AnyModel

# An answer is doubtful beyond this share of validation's, and the least doubt.
DOUBTFUL_BEYOND, LEAST_DOUBT, WITHOUT_REFERENCE = 0.9, 0.3, 0.8
# A look is unfamiliar this far outside validation's range, as a share of that.
UNFAMILIAR_MARGIN = 0.5


@dataclass
class Observer:
    model: AnyModel

    def __post_init__(self) -> None:
        self._doubt, self._looks = WITHOUT_REFERENCE, (-np.inf, np.inf)
        if (reference := self.model.references.get(drift.REFERENCE)) is not None:
            doubts, looks = reference[:, drift.DOUBT], reference[:, drift.LOOK]
            self._doubt = max(LEAST_DOUBT, float(np.quantile(doubts, DOUBTFUL_BEYOND)))
            margin = UNFAMILIAR_MARGIN * np.ptp(looks, 0) + 1e-3
            self._looks = looks.min(0) - margin, looks.max(0) + margin

    def __call__(self, given: Any, output: Any, answer: ImageAnswer) -> Observation:
        fields = answer.model_dump(exclude={"preview"})
        row = signature_of(self.model, given, output, fields)
        if (is_unfamiliar := fields.get("unfamiliar")) is None:
            look = row[drift.LOOK]
            is_unfamiliar = ((look < self._looks[0]) | (look > self._looks[1])).any()
        doubt = float(row[drift.DOUBT])
        is_doubtful = bool(fields.get("abstain")) or doubt > self._doubt
        is_picture = not fields.get("mask_nifti")
        return Observation(row.tobytes(), doubt, is_doubtful, bool(is_unfamiliar), is_picture)


class ReferenceWatcher:
    """Is shown validation's outputs, and gives the model their signatures to keep."""

    def __init__(self, model: AnyModel, manifest: Manifest[Any]) -> None:
        digests = sorted({sample.digest for sample in manifest.of("val")})
        self._model, self._wanted = model, set(digests[: drift.MOST_REFERENCES])
        self._rows: dict[str, np.ndarray] = {}

    def __call__(self, sample: Sample[Any], given: Any, output: Any) -> None:
        if sample.digest in self._wanted:
            answer = self._model.answer(sample.name, given, output, AnswerOptions()).model_dump()
            self._rows[sample.digest] = signature_of(self._model, given, output, answer)

    def references(self) -> dict[str, np.ndarray]:
        return {drift.REFERENCE: np.stack(list(self._rows.values()))} if self._rows else {}


def signature_of(model: AnyModel, given: Any, output: Any, answer: dict[str, Any]) -> np.ndarray:
    return drift.signature(answer, model.classes, model.pixels(given), model.features(output))
