"""Suspect class labels, heat maps and nearest training images."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.hardware import return_freed_memory
from tercel_core.spec.review import LabelIssue
from tercel_core.tasks.analyser import Analyser, AnalysisInput, Explanation
from tercel_core.tasks.classification import familiarity, heat_map
from tercel_core.tasks.classification.features import StoredFeatures
from tercel_core.tasks.classification.label_noise import true_class_probabilities
from tercel_core.tasks.classification.model import ClassModel
from tercel_core.tasks.classification.neighbours import Neighbours, nearest
from tercel_core.tasks.drawing import thumbnail
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.scorer import Outcome, Suspect
from tercel_core.tasks.viewing import beyond_thumbnail

# A label is listed if it is at least this likely to be wrong.
SUSPECT_PROBABILITY = 0.7
# Larger data sets are checked a block at a time, so that memory does not grow with them.
BLOCK, FEWEST_TO_CHECK = 10_000, 12
FEWEST_OF_A_CLASS = 4


class ClassExplainer(Analyser):
    """For a finished model, whose bundle has the features of some training images."""

    def __init__(self, training: Callable[[], list[Sample[str]]]) -> None:
        self._training = cache(training)

    def suspects(self, given: AnalysisInput, of_training: bool) -> tuple[list[Suspect], int]:
        return [], 0

    def explain(self, model: AnyModel, mistakes: list[Outcome]) -> list[Explanation]:
        assert isinstance(model, ClassModel)
        squares = [model.working_pixels(model.read(m.sample.path)) for m in mistakes]
        known, neighbours = self._neighbours(model, [m.sample for m in mistakes], squares)
        explanations = []
        for mistake, pixels, near in zip(mistakes, squares, neighbours, strict=True):
            label = model.classes.index(mistake.case.prediction)
            heat = heat_map.evidence(model.network, pixels, label)
            draw = None if heat is None else partial(_draw_heat, model, mistake.sample, heat)
            pictured = [
                (known[at], alike, partial(thumbnail, known[at].path, model.config.intensity))
                for at, alike in near
            ]
            explanations.append(Explanation(draw, pictured))
        return explanations

    def _neighbours(
        self, model: ClassModel, samples: list[Sample[str]], squares: list[np.ndarray]
    ) -> tuple[list[Sample[str]], Neighbours]:
        """The training samples that were searched, and each sample's nearest among them."""
        digests = [row.tobytes().hex() for row in model.references.get("digests", [])]
        by_digest = {sample.digest: sample for sample in self._training()} if digests else {}
        rows = [row for row, digest in enumerate(digests) if digest in by_digest]
        if not rows:
            return [], [[] for _ in samples]
        with torch.no_grad():
            own = model.run(torch.from_numpy(np.stack(squares)).to(model.device))[1].cpu()
        own = torch.from_numpy(familiarity.comparable(model.references, own.numpy()))
        bank = torch.from_numpy(model.references["features"][rows])
        known = [by_digest[digests[row]] for row in rows]
        return known, nearest(own, len(known), lambda part: bank[part])


class ClassAnalyser(ClassExplainer):
    """For a training run, which has features that no label has shaped."""

    def __init__(self, features: StoredFeatures, manifest: Manifest[str]) -> None:
        super().__init__(partial(manifest.of, "train"))
        self._stored = features

    def passes(self, manifest: Manifest[Any]) -> float:
        return self._stored.passes_for(manifest.of("train") + manifest.of("val"))

    def suspects(self, given: AnalysisInput, of_training: bool) -> tuple[list[Suspect], int]:
        model, manifest = given.model, given.manifest
        assert isinstance(model, ClassModel)
        everything = sorted(manifest.of("train") + manifest.of("val"), key=lambda s: s.digest)
        blocks, found, checked = math.ceil(len(everything) / BLOCK), [], 0
        for block in range(blocks):
            samples, features = self._stored.of(everything[block::blocks], model, given.has_time)
            return_freed_memory()
            if len(samples) >= FEWEST_TO_CHECK and features.isfinite().all():
                found += _suspects_among(model, samples, features)
                checked += len(samples)
            del features
            return_freed_memory()
        return sorted(found, key=lambda suspect: -suspect.issue.score), checked

    def _neighbours(
        self, model: ClassModel, samples: list[Sample[str]], squares: list[np.ndarray]
    ) -> tuple[list[Sample[str]], Neighbours]:
        if not (known := self._stored.kept_among(self._training())):
            return [], [[] for _ in samples]
        own = self._stored.of(samples, model)[1]
        return known, nearest(own, len(known), lambda part: self._stored.of(known[part], model)[1])


def _suspects_among(
    model: ClassModel, samples: list[Sample[str]], features: Tensor
) -> list[Suspect]:
    index = {name: position for position, name in enumerate(model.classes)}
    labels = torch.tensor([index[sample.target] for sample in samples])
    probabilities = true_class_probabilities(features, labels, len(index))
    doubts = 1 - probabilities.gather(1, labels[:, None])[:, 0]
    suggestions = probabilities.scatter(1, labels[:, None], -1).argmax(1)
    # With so few of its class to learn from, a rare label always looks like another.
    is_learnable = labels.bincount(minlength=len(index))[labels] >= FEWEST_OF_A_CLASS
    return [
        Suspect(
            LabelIssue(
                sample=samples[at].name,
                split=samples[at].split,
                kind="wrong_label",
                given=samples[at].target,
                suggested=model.classes[suggestions[at]],
                score=float(doubts[at]),
            ),
            partial(thumbnail, samples[at].path, model.config.intensity),
            beyond_thumbnail(samples[at], model.config),
        )
        for at in ((doubts >= SUSPECT_PROBABILITY) & is_learnable).nonzero()[:, 0].tolist()
    ]


def _draw_heat(model: ClassModel, sample: Sample[str], heat: np.ndarray) -> Image.Image:
    return heat_map.overlaid(thumbnail(sample.path, model.config.intensity), heat)
