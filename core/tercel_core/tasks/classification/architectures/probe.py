"""A probe whose head is a linear discriminant."""

from torch import Tensor

from tercel_core.tasks.classification.discriminant import fit_discriminant
from tercel_core.tasks.classification.head_fit import Labelled
from tercel_core.tasks.classification.network import Classifier
from tercel_core.tasks.whole_image.probe import ProbeNetwork


class Probe(ProbeNetwork, Classifier):
    def fit_head(self, train: Labelled, weights: Tensor, val: Labelled) -> None:
        self.adopt_statistics(train[0])
        train, val = ((self.head_inputs(features), labels) for features, labels in (train, val))
        fit_discriminant(self.linear, train, weights, val)


ARCHITECTURE = Probe
