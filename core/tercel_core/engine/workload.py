"""All that the loop knows of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn, Protocol

import numpy as np
from PIL import Image
from torch import Tensor, nn

from tercel_core.spec.events import Improved
from tercel_core.spec.results import Best, Scores

Batch = dict[str, Tensor]


class ArrayStore(Protocol):
    def __contains__(self, name: str) -> bool: ...

    def get(self, name: str) -> np.ndarray | None: ...

    def put(self, name: str, array: np.ndarray) -> None: ...


class FeaturePass(NamedTuple):
    """A little work that any rank can do, and the names under which it stores its results."""

    compute: Callable[[], object]
    entries: Sequence[tuple[ArrayStore, str]]


class Workload(ABC):
    """A network with its training data and its loss.

    All randomness in the data must come from the `rng` that is passed in. It depends only on
    the seed and the step, so a resumed run sees the batches that an undisturbed one would.
    """

    network: nn.Module
    # The part of the network that learns at `backbone_lr`.
    backbone: nn.Module
    # How many times, on average, an epoch draws each item.
    draws: np.ndarray
    # Set by a `fit_first` that leaves nothing to train: its loss, and any other training values.
    final_values: dict[str, float] | None = None

    def feature_passes(self) -> list[FeaturePass]:
        """Those that `fit_first` would begin with. Several ranks share them out before it."""
        return []

    def fit_first(self) -> bool:
        """Fit what can be fitted before the first step. True if that gives a model to publish."""
        return False

    @abstractmethod
    def fetch(self, items: np.ndarray, rng: np.random.Generator, fraction: float) -> Batch:
        """Gather a batch for about this point of the run, in host memory, on a loader thread."""

    @abstractmethod
    def augment(self, batch: Batch, rng: np.random.Generator, fraction: float) -> Batch:
        """Turn a fetched batch, now on the device, into inputs for this point of the run."""

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Means over the batch: `loss`, which is minimised, and any others worth a curve."""

    def preview(self, title: str) -> Image.Image | None:
        """A picture of the batch that `losses` last saw, if the task has one to show."""
        return None


class FittedWorkload(Workload):
    """For a model that is fitted in one go, and so is never asked for a batch."""

    @abstractmethod
    def fit(self) -> dict[str, float]:
        """Returns its `loss`, and any other training values."""

    def fit_first(self) -> bool:
        self.final_values = self.fit()
        return True

    def fetch(self, *_: object, **__: object) -> NoReturn:
        raise AssertionError("a fitted model takes no step")

    augment = losses = fetch


class Validator(Protocol):
    def validate(self) -> Scores:
        """Score the network as it stands on the validation split."""

    def publish(self, best: Best) -> Improved:
        """Keep the weights that were just validated as the model to serve."""

    def closing_seconds(self) -> float:
        """The time that the last validation, the closing checks and final scoring will take."""
