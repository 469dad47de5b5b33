"""DETR (Carion et al. 2020), which comes trained on COCO. It needs the `detr` extra."""

import math
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.ops import box_convert

from tercel_core.backbones.published import DETR
from tercel_core.backbones.weights import Spec
from tercel_core.errors import InvalidInput
from tercel_core.tasks.architecture import Architecture
from tercel_core.tasks.detection.network import Detector, DetectorSettings
from tercel_core.tasks.detection.records import Candidates
from tercel_core.tasks.detection.set_loss import set_losses

COCO_CLASSES = 91
SIZE = {"cpu": 512, "cuda": 800}
TRAINING = {
    "optimizer": "adamw",
    "lr": 1e-4,
    "backbone_lr": 0.1,
    "weight_decay": 1e-4,
    "clip_norm": 0.1,
}


class Detr(Detector):
    class_layer = "output"
    losses = staticmethod(set_losses)
    # Each object is taught to one query alone, so there is little to suppress.
    suppression_iou = 0.8

    @classmethod
    def resolve(cls, spec: Spec, device: torch.device) -> Spec:
        network, train = spec.network.with_defaults(backbone=DETR, frozen_stages=1), spec.train
        given = train.model_dump()
        if network.backbone != DETR or network.frozen_stages != 1:
            detail = f"network: 'detr' has the backbone '{DETR}', with one frozen stage."
            raise InvalidInput("invalid_spec", f"{detail} Drop those fields.")
        if given["dehaze_weight"] or given["frozen_share"]:
            detail = "train.dehaze_weight and train.frozen_share need the architecture 'pyramid'."
            raise InvalidInput("invalid_spec", detail)
        _require_extra()
        size = train.image_size or SIZE.get(device.type, SIZE["cpu"])
        # Its queries know places in whole images, so it is not trained on crops.
        whole = [cls.multiple * math.ceil(size / cls.multiple)] * 2
        rates = {} if train.optimizer == "sgd" else TRAINING
        train = train.with_defaults(image_size=size, patch_size=whole, **rates)
        return spec.replace(network=network, train=train)

    def __init__(self, config: DetectorSettings, classes: int, weights: Path | None = None) -> None:
        Architecture.__init__(self, config, classes)  # It builds its backbone itself.
        whole = _published(weights)
        self.body, self.box_head = whole.model, whole.bbox_predictor
        for name, weight in self.backbone.named_parameters():  # Loading undoes its own freezing.
            weight.requires_grad_(not name.startswith(("model.conv1", "model.layer1")))
        coco = whole.class_labels_classifier
        self.output = nn.Linear(coco.in_features, classes)
        if weights:  # Each class starts out as "any object".
            for ours, theirs in zip(self.output.parameters(), coco.parameters(), strict=True):
                ours.data[:] = theirs.data[:-1].mean(0) - theirs.data[-1]

    @property
    def backbone(self) -> nn.Module:  # type: ignore[override]
        backbone: nn.Module = self.body.backbone
        return backbone

    def features(self, images: Tensor) -> list[Tensor]:
        return [self.normalize(images)]

    def detect(self, features: list[Tensor], size: Sequence[int]) -> Candidates:
        queries = self.body(features[0]).last_hidden_state
        with torch.autocast(queries.device.type, enabled=False):  # bf16 cannot place a box.
            logits, shares = self.output(queries.float()), self.box_head(queries.float()).sigmoid()
        # As tensors, so that an exported graph takes any size.
        sides = torch.stack(
            [torch.ones_like(row).sum() for row in (features[0][0, 0, 0], features[0][0, 0, :, 0])]
        )
        boxes = box_convert(shares, "cxcywh", "xyxy") * sides.float().repeat(2)
        return Candidates(logits, boxes, sides[None] / 2, sides.max()[None])


def _require_extra() -> None:
    if not find_spec("transformers"):
        raise InvalidInput(
            "missing_extra",
            "The architecture 'detr' needs the package transformers. Install Tercel's extra "
            "`detr` wherever the model is trained or served.",
        )


def _published(weights: Path | None) -> Any:
    _require_extra()
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = transformers.DetrConfig(num_labels=COCO_CLASSES)
    if weights is None:
        return transformers.DetrForObjectDetection(config)
    return transformers.DetrForObjectDetection.from_pretrained(
        None, config=config, state_dict=load_file(weights)
    )


ARCHITECTURE = Detr
