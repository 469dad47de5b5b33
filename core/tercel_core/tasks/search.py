"""What a task is told when it is asked for a candidate network, and what it answers."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch

from tercel_core.backbones.timing import seconds_per_image
from tercel_core.backbones.weights import find_weights
from tercel_core.context import Workspace
from tercel_core.data.manifest import Manifest
from tercel_core.engine.precision import DTYPES, resolve_precision
from tercel_core.errors import InvalidInput
from tercel_core.spec.metrics import merit
from tercel_core.spec.results import Candidate
from tercel_core.spec.tasks import schema_of


@dataclass(frozen=True)
class Proposal:
    """Ordinary spec fields. Those that the request gives itself win over them."""

    name: str
    network: dict[str, Any]
    train: dict[str, Any] = field(default_factory=dict)
    # How long it may take. By default, the rest of the budget.
    seconds: float | None = None
    # The name of a candidate, too slow to serve, that this one is distilled from.
    teacher: str | None = None
    # Whether it is trained even if it is too slow to serve, so that it can teach.
    may_teach: bool = False


@dataclass(frozen=True)
class Search:
    # As it was asked for, with the task that was found.
    spec: Any
    manifest: Manifest[Any]
    device: torch.device
    context: Workspace
    tried: list[Candidate]
    # Of the whole budget, so closing must fit in them too. Infinite without a budget.
    seconds_left: float
    # What each of the tried was proposed as, by name.
    proposals: dict[str, Proposal]
    # The time that closing takes for a model that needs so many seconds for a sample.
    closing_seconds: Callable[[float], float]

    @property
    def has_budget(self) -> bool:
        """Without one, no choice may depend on a time, so that a seeded run can be repeated."""
        return math.isfinite(self.seconds_left)

    @property
    def leader(self) -> Candidate | None:
        return next((candidate for candidate in self.tried if candidate.chosen), None)

    def first_untried(self, proposals: Iterable[Proposal]) -> Proposal | None:
        return next((each for each in proposals if each.name not in self.proposals), None)

    def score(self, candidate: Candidate) -> float:
        """On validation, by the monitored metric. Higher is better."""
        monitor = self.spec.train.monitor or schema_of(self.spec.task).main_metric
        return merit(monitor, (candidate.val or {}).get(monitor))

    def has_weights(self, backbone: str) -> bool:
        try:
            find_weights(backbone, self.context.weights)
        except InvalidInput as error:
            self.context.warn(error.code, f"A candidate is left out. {error}")
            return False
        return True

    def seconds_per_image(
        self, backbone: str, height: int, width: int, is_training: bool = False
    ) -> float:
        """Of a frozen pass on this machine. Only training images are seen in mixed precision."""
        precision = resolve_precision(self.spec.train.precision, self.device)
        mixed = DTYPES[precision] if is_training and precision != "fp32" else None
        return seconds_per_image(backbone, height, width, self.device, mixed)
