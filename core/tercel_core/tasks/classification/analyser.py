"""Suspect class labels, and the nearest of the training images that a bundle remembers."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from tercel_core.data.manifest import Sample
from tercel_core.spec.review import LabelIssue
from tercel_core.tasks.classification import familiarity
from tercel_core.tasks.classification.head import class_numbers
from tercel_core.tasks.whole_image.analyser import Explainer
from tercel_core.tasks.whole_image.label_noise import (
    FEWEST_OF_A_CLASS,
    SUSPECT_PROBABILITY,
    true_class_probabilities,
)
from tercel_core.tasks.whole_image.model import AnyPooledModel
from tercel_core.tasks.whole_image.neighbours import Neighbours, nearest


class ClassExplainer(Explainer):
    """For a finished model, whose bundle has the features of some training images."""

    def __init__(self, training: Callable[[], list[Sample[str]]]) -> None:
        self._training = cache(training)

    def _neighbours(
        self, model: AnyPooledModel, samples: list[Sample[str]], squares: list[np.ndarray]
    ) -> tuple[list[Sample[str]], Neighbours]:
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


def suspects_among(
    classes: list[str], samples: list[Sample[str]], features: Tensor
) -> list[LabelIssue]:
    labels = torch.from_numpy(class_numbers(samples, classes))
    probabilities = true_class_probabilities(features, labels, len(classes))
    doubts = 1 - probabilities.gather(1, labels[:, None])[:, 0]
    suggestions = probabilities.scatter(1, labels[:, None], -1).argmax(1)
    # With so few of its class to learn from, a rare label always looks like another.
    is_learnable = labels.bincount(minlength=len(classes))[labels] >= FEWEST_OF_A_CLASS
    return [
        LabelIssue(
            sample=samples[at].name,
            split=samples[at].split,
            kind="wrong_label",
            given=samples[at].target,
            suggested=classes[suggestions[at]],
            score=float(doubts[at]),
        )
        for at in ((doubts >= SUSPECT_PROBABILITY) & is_learnable).nonzero()[:, 0].tolist()
    ]
