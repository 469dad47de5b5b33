"""Suspect labels, heat maps and nearest training images."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.hardware import return_freed_memory
from tercel_core.spec.review import LabelIssue
from tercel_core.tasks.analyser import Analyser, AnalysisInput, Explanation
from tercel_core.tasks.drawing import thumbnail, with_heat
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.scorer import Outcome, Suspect
from tercel_core.tasks.viewing import beyond_thumbnail
from tercel_core.tasks.whole_image import heat_map
from tercel_core.tasks.whole_image.features import StoredFeatures
from tercel_core.tasks.whole_image.model import AnyPooledModel, PooledModel
from tercel_core.tasks.whole_image.neighbours import Neighbours, nearest

# Larger data sets are checked a block at a time, so that memory does not grow with them.
BLOCK, FEWEST_TO_CHECK = 10_000, 12
# From the classes, some samples and their features, to the labels among them that seem wrong.
Check = Callable[[list[str], list[Sample[Any]], Tensor], list[LabelIssue]]


class Explainer(Analyser):
    """Draws heat maps. It checks no label, as that needs the training data's features."""

    def suspects(self, given: AnalysisInput, of_training: bool) -> tuple[list[Suspect], int]:
        return [], 0

    def explain(self, model: AnyModel, mistakes: list[Outcome]) -> list[Explanation]:
        assert isinstance(model, PooledModel)
        squares = [model.working_pixels(model.read(m.sample.path)) for m in mistakes]
        known, neighbours = self._neighbours(model, [m.sample for m in mistakes], squares)
        explanations = []
        for mistake, pixels, near in zip(mistakes, squares, neighbours, strict=True):
            heat = heat_map.evidence(model.network, pixels, model.to_explain(mistake.case))
            draw = None if heat is None else partial(_draw_heat, model, mistake.sample, heat)
            pictured = [
                (known[at], alike, partial(thumbnail, known[at].path, model.config.intensity))
                for at, alike in near
            ]
            explanations.append(Explanation(draw, pictured))
        return explanations

    def _neighbours(
        self, model: AnyPooledModel, samples: list[Sample[Any]], squares: list[np.ndarray]
    ) -> tuple[list[Sample[Any]], Neighbours]:
        """The training samples that were searched, and each sample's nearest among them."""
        return [], [[] for _ in samples]


class FeatureAnalyser(Explainer):
    """For a training run. `features` are best such as no label has shaped."""

    def __init__(
        self,
        features: Callable[[AnyPooledModel], StoredFeatures],
        manifest: Manifest[Any],
        check: Check,
    ) -> None:
        self.features, self._training, self._check = cache(features), manifest.of("train"), check

    def passes(self, manifest: Manifest[Any]) -> float:
        return len(manifest.of("train") + manifest.of("val"))

    def suspects(self, given: AnalysisInput, of_training: bool) -> tuple[list[Suspect], int]:
        model, manifest = given.model, given.manifest
        assert isinstance(model, PooledModel)
        everything = sorted(manifest.of("train") + manifest.of("val"), key=lambda s: s.digest)
        blocks, found, checked = math.ceil(len(everything) / BLOCK), [], 0
        stored = self.features(model)
        for block in range(blocks):
            samples, features = stored.summaries(
                everything[block::blocks], "reviewing", given.has_time
            )
            return_freed_memory()
            if len(samples) >= FEWEST_TO_CHECK and features.isfinite().all():
                found += _drawn(self._check(model.classes, samples, features), samples, model)
                checked += len(samples)
            del features
            return_freed_memory()
        return sorted(found, key=lambda suspect: -suspect.issue.score), checked

    def _neighbours(
        self, model: AnyPooledModel, samples: list[Sample[Any]], squares: list[np.ndarray]
    ) -> tuple[list[Sample[Any]], Neighbours]:
        stored = self.features(model)
        if not (known := stored.kept_among(self._training)):
            return [], [[] for _ in samples]
        return known, nearest(
            stored.summaries(samples)[1], len(known), lambda at: stored.summaries(known[at])[1]
        )


class PretrainedAnalyser(FeatureAnalyser):
    """Takes a pretrained backbone's features, as fine-tuning memorises wrong labels."""

    def __init__(
        self,
        features: Callable[[], StoredFeatures],
        image_size: int,
        manifest: Manifest[Any],
        check: Check,
    ) -> None:
        super().__init__(lambda _: features(), manifest, check)
        self._stored, self._image_size = features, image_size

    @property
    def strength(self) -> float:
        """Larger backbones say more, of the images that there has been time for."""
        stored, samples = self._stored(), self._training
        return stored.weights * len(stored.kept_among(samples)) / len(samples)

    def passes(self, manifest: Manifest[Any]) -> float:
        stored, samples = self._stored(), manifest.of("train") + manifest.of("val")
        return (stored.size / self._image_size) ** 2 * (
            len(samples) - len(stored.kept_among(samples))
        )


def _drawn(
    issues: list[LabelIssue], samples: list[Sample[Any]], model: AnyPooledModel
) -> list[Suspect]:
    named, config = {sample.name: sample for sample in samples}, model.config
    return [
        Suspect(
            issue,
            partial(thumbnail, named[issue.sample].path, config.intensity),
            beyond_thumbnail(named[issue.sample], config),
        )
        for issue in issues
    ]


def _draw_heat(model: AnyPooledModel, sample: Sample[Any], heat: np.ndarray) -> Image.Image:
    return with_heat(thumbnail(sample.path, model.config.intensity), heat)
