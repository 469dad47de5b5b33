"""What the scorers of whole images share."""

from functools import partial
from typing import Any

from tercel_core.data.manifest import Sample
from tercel_core.spec.results import BadCase
from tercel_core.tasks.architecture import ModelSettings
from tercel_core.tasks.drawing import thumbnail
from tercel_core.tasks.scorer import Outcome
from tercel_core.tasks.viewing import beyond_thumbnail


def drawn_outcome(
    sample: Sample[Any], case: BadCase, quality: float, settings: ModelSettings
) -> Outcome:
    draw = partial(thumbnail, sample.path, settings.intensity)
    return Outcome(sample, case, quality, draw, beyond_thumbnail(sample, settings))


def class_scores(hits: int, support: int, predicted: int) -> dict[str, Any]:
    return {
        "precision": hits / predicted if predicted else None,
        "recall": hits / support if support else None,
        "f1": 2 * hits / (support + predicted) if support + predicted else None,
        "support": support,
    }
