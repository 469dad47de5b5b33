"""A classifier with a hidden layer and a focal loss."""

from pathlib import Path

from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from tercel_core.backbones.backbone import build_backbone
from tercel_core.spec.base import SpecPart
from tercel_core.tasks.classification.network import Classifier, ClassifierSettings


class Mlp(Classifier):
    class Settings(SpecPart):
        hidden: int = Field(128, ge=1, le=4096)
        gamma: float = Field(2.0, ge=0, le=10)

    class_layer = "output"

    def __init__(
        self, config: ClassifierSettings, classes: int, weights: Path | None = None
    ) -> None:
        super().__init__(config, classes)
        self.backbone = backbone = build_backbone(config.backbone, config.image_size, weights)
        self.hidden = nn.Linear(backbone.widths[-1], self.settings.hidden)
        self.output = nn.Linear(self.settings.hidden, classes)

    def pool(self, levels: list[Tensor]) -> Tensor:
        return levels[-1].float().mean((2, 3))

    def classify(self, features: Tensor) -> Tensor:
        return self.output(self.hidden(features).relu()).float()

    def loss(self, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        each = functional.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
        return (each * (1 - (-each.detach()).exp()) ** self.settings.gamma).mean()


ARCHITECTURE = Mlp
