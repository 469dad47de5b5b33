"""What a classification architecture supplies."""

from pydantic import Field
from torch import Tensor
from torch.nn import functional

from tercel_core.errors import InvalidInput
from tercel_core.tasks.classification.head_fit import Labelled
from tercel_core.tasks.whole_image.network import PooledNetwork, PooledSettings


class ClassifierSettings(PooledSettings):
    max_error_rate: float | None = None
    # Validation chooses these. Scores are the softmax of the logits over the temperature.
    temperature: float = Field(1.0, gt=0)
    abstain_below: float = 0.0
    is_rate_promised: bool = False


class Classifier(PooledNetwork):
    def fit_head(self, train: Labelled, weights: Tensor, val: Labelled) -> None:
        raise InvalidInput("invalid_spec", "train.fit_head_first: this network has none. Drop it.")

    def loss(self, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        return functional.cross_entropy(logits, labels, label_smoothing=smoothing)
