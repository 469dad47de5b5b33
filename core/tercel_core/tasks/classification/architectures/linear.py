"""A backbone with a linear head, which starts as a logistic regression."""

from torch import Tensor

from tercel_core.tasks.classification.head_fit import Labelled, fit_linear
from tercel_core.tasks.classification.network import Classifier
from tercel_core.tasks.whole_image.linear import LinearNetwork


class LinearClassifier(LinearNetwork, Classifier):
    def fit_head(self, train: Labelled, weights: Tensor, val: Labelled) -> None:
        self.adopt_statistics(train[0])
        train, val = ((self.head_inputs(features), labels) for features, labels in (train, val))
        fit_linear(self.linear, train, weights, val)


ARCHITECTURE = LinearClassifier
