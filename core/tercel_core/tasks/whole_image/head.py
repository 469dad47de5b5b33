"""What a task tells the shared workloads about its targets."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import InvalidInput
from tercel_core.tasks.shared_fields import PooledTrain
from tercel_core.tasks.whole_image.features import StoredFeatures
from tercel_core.tasks.whole_image.model import AnyPooledModel
from tercel_core.tasks.whole_image.network import LinearHeaded
from tercel_core.tasks.whole_image.ridge import fit_ridge

# The fit holds three square matrices of this side.
MOST_RIDGE_ROWS = 12_000


@dataclass(frozen=True)
class HeadData:
    """`features` has all the samples' first view, then their second, and so on."""

    samples: list[Sample[Any]]
    features: Tensor
    labels: Tensor


class Head(ABC):
    # Samples are taken in turn by this, so that any first part has the rare ones too.
    kind_of: Callable[[Sample[Any]], str] = attrgetter("stratum")

    def __init__(self, model: AnyPooledModel, manifest: Manifest[Any], train: PooledTrain) -> None:
        self.model, self.manifest, self.train = model, manifest, train

    @abstractmethod
    def labels(self, samples: list[Sample[Any]]) -> np.ndarray:
        """A row for each, as the loss takes it."""

    @abstractmethod
    def losses(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]: ...

    @abstractmethod
    def fit(self, stored: StoredFeatures, is_final: bool) -> HeadData:
        """Fit it in one go, and give the training data that was used."""

    def draws(self) -> np.ndarray:
        """How often an epoch draws each training sample."""
        kinds = np.unique([*map(self.kind_of, self.manifest.of("train"))], return_inverse=True)[1]
        return balanced(kinds, self.train.class_balance or 0)

    def gathered(self, stored: StoredFeatures, split: str, most: int | None) -> HeadData:
        samples, device = by_turns(self.manifest.of(split), self.kind_of)[:most], self.model.device
        views = range((split == "train" and self.train.stored_views) or 1)
        rows = torch.cat([stored.of(samples, "fitting_head", view)[1] for view in views])
        labels = torch.cat([torch.from_numpy(self.labels(samples))] * len(views))
        return HeadData(samples, rows.to(device), labels.to(device))


class RidgeHead(Head):
    """Fitted by ridge regression, whose left-out predictions then scale its outputs."""

    @abstractmethod
    def scaling(self, predicted: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Each output's slope and offset, from a ridge's prediction to its logit."""

    def fit(self, stored: StoredFeatures, is_final: bool) -> HeadData:
        network, views = self.model.network, self.train.stored_views or 1
        if not isinstance(network, LinearHeaded):
            raise InvalidInput(
                "invalid_spec", "train.fit_head_first: this network has none. Drop it."
            )
        most = min(self.train.head_images or MOST_RIDGE_ROWS, max(1, MOST_RIDGE_ROWS // views))
        taken = self.gathered(stored, "train", most)
        network.eval().working_size.fill_(stored.size)
        with torch.no_grad():
            network.adopt_statistics(taken.features)
            labels = taken.labels[: len(taken.samples)]
            rows = network.head_inputs(taken.features).view(views, len(labels), -1)
            weight, bias, predicted = fit_ridge(rows, labels)
        slope, offset = self.scaling(predicted, labels)
        fitted = {"weight": weight * slope[:, None], "bias": bias * slope + offset}
        network.linear.load_state_dict(fitted)
        return taken


def by_turns(
    samples: list[Sample[Any]], kind_of: Callable[[Sample[Any]], str] = attrgetter("target")
) -> list[Sample[Any]]:
    """From each kind in turn."""
    turns: defaultdict[str, Iterator[int]] = defaultdict(count)
    return sorted(sorted(samples, key=lambda s: s.digest), key=lambda s: next(turns[kind_of(s)]))


def balanced(labels: np.ndarray, strength: float) -> np.ndarray:
    """How often to draw each sample, so that rare classes are seen more in an epoch as long."""
    weights = np.bincount(labels)[labels].astype(float) ** -strength
    return np.asarray(weights / weights.mean())
