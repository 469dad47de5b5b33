"""Distillation: a classifier also learns a teacher's answers and features.

The teacher sees each image once, unchanged, as a pass of it costs more than a step of the student.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tercel_core.context import Workspace
from tercel_core.data.manifest import Sample
from tercel_core.engine.workload import Batch
from tercel_core.tasks.classification.head import ClassHead
from tercel_core.tasks.classification.model import ClassModel
from tercel_core.tasks.teaching import require_classes
from tercel_core.tasks.whole_image.features import StoredFeatures
from tercel_core.tasks.whole_image.ridge import standardised
from tercel_core.tasks.whole_image.workload import UNLABELLED, SquareWorkload

TEMPERATURE = 4.0
# A teacher is all but certain of its own training images, so its features teach the most.
HINT_WEIGHT = 8.0
# The hints are the teacher's features along their principal axes, found among so many images.
HINTS, IMAGES_AT_A_TIME = 256, 2048


class StudentWorkload(SquareWorkload):
    def __init__(
        self,
        head: ClassHead,
        context: Workspace,
        teacher: ClassModel,
        unlabelled: Sequence[Sample[Any]],
    ) -> None:
        require_classes(teacher, (model := head.model).classes)
        super().__init__(head, context, unlabelled)
        self._teacher = teacher
        with torch.no_grad():
            blank = torch.zeros(1, 3, *[self._sizes[1]] * 2, device=self._device)
            width = model.network.eval().pooled_features(blank).shape[1]
        self._hint = nn.Sequential(nn.BatchNorm1d(width, affine=False), nn.Linear(width, HINTS))
        self.network = nn.ModuleDict(
            {"student": model.network, "hint": self._hint.to(self._device)}
        )

    def augment(self, batch: Batch, rng: np.random.Generator, fraction: float) -> Batch:
        logits, hints = (values[batch["items"]] for values in self._lessons)
        return super().augment(batch, rng, fraction) | {"logits": logits, "hints": hints}

    def fit_first(self) -> bool:
        _ = self._lessons  # Not in the first step, whose length the schedule goes by.
        return super().fit_first()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        network, given = self._model.network, batch["labels"]
        self._hold_statistics(batch)
        self._hint.train(len(given) > 1)
        features = network.pooled_features(batch["images"])
        logits = network.classify(features)
        labels = torch.where(given == UNLABELLED, batch["logits"].argmax(1), given)
        values = self._head.losses(logits, labels)
        ours, theirs = ((each / TEMPERATURE).log_softmax(1) for each in (logits, batch["logits"]))
        answers = functional.kl_div(ours, theirs, reduction="batchmean", log_target=True)
        hints = (
            1 - functional.cosine_similarity(self._hint(features).float(), batch["hints"])
        ).mean()
        distillation = TEMPERATURE * answers + HINT_WEIGHT * hints
        return values | {"loss": values["loss"] + distillation, "distillation_loss": distillation}

    @cached_property
    def _lessons(self) -> tuple[Tensor, Tensor]:
        """The teacher's logits and hints for each training item."""
        teacher, samples = self._teacher, self._samples[: self._training_count]
        size = int(teacher.network.working_size)
        stored = StoredFeatures(teacher, size, self._train, self._context)
        columns = [teacher.classes.index(name) for name in self._model.classes]
        like = stored.of(samples[:: 1 + len(samples) // IMAGES_AT_A_TIME], "caching")[1]
        axes, logits, hints = _principal_axes(standardised(like, like)), [], []
        for start in range(0, len(samples), IMAGES_AT_A_TIME):
            features = stored.of(samples[start : start + IMAGES_AT_A_TIME], "caching")[1]
            with torch.no_grad():
                logits.append(teacher.network.classify(features.to(self._device))[:, columns])
            hints.append(standardised(features, like) @ axes)
        return torch.cat(logits) / teacher.config.temperature, torch.cat(hints).to(self._device)


def _principal_axes(values: Tensor) -> Tensor:
    """Scaled half way to equal variance, so that the first few do not decide all."""
    squares, vectors = (each[..., -HINTS:] for each in torch.linalg.eigh(values @ values.T))
    axes = values.T @ vectors / squares.clamp(min=1) ** 0.75
    return functional.pad(axes, (0, HINTS - axes.shape[1]))
