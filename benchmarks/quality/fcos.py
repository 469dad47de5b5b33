"""The baseline: torchvision's FCOS, given Tercel's backbone, size, width, precision and time."""

import math
import time
from collections import OrderedDict

import numpy as np
import timm
import torch
from torchvision.io import decode_image
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import FeaturePyramidNetwork, FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from tercel_core.backbones.weights import find_weights
from tercel_core.data.manifest import Manifest
from tercel_core.engine.precision import autocast
from tercel_core.spec.job import JobSpec
from testkit.reference_map import coco_scores

BATCH = 4
WARMUP = 0.05
CPU = torch.device("cpu")


class Pyramid(torch.nn.Module):
    """With the first stage and the batch norms frozen, as torchvision's own builders have it."""

    def __init__(self, spec: JobSpec, weights_folder) -> None:
        super().__init__()
        name, self.out_channels = spec.network.backbone, spec.network.width
        options = {"features_only": True, "out_indices": (2, 3, 4)}
        if spec.network.pretrained:
            overlay = {"file": str(find_weights(name, weights_folder))}
            options |= {"pretrained": True, "pretrained_cfg_overlay": overlay}
        self.body = timm.create_model(name, **options)
        if spec.network.pretrained:
            self.body = timm.layers.freeze_batch_norm_2d(self.body)
            assert any(isinstance(module, FrozenBatchNorm2d) for module in self.body.modules())
            for key, parameter in self.body.named_parameters():
                parameter.requires_grad_(not key.startswith(("conv1", "layer1")))
        extra = LastLevelP6P7(self.out_channels, self.out_channels)
        self.fpn = FeaturePyramidNetwork(
            self.body.feature_info.channels(), self.out_channels, extra
        )

    def forward(self, images):
        levels = self.body(images.contiguous(memory_format=torch.channels_last))
        return self.fpn(OrderedDict((str(n), level) for n, level in enumerate(levels)))


def build(spec: JobSpec, classes: list[str], weights_folder=None) -> FCOS:
    size, anchors = (
        spec.train.image_size,
        AnchorGenerator(((8,), (16,), (32,), (64,), (128,)), ((1.0,),) * 5),
    )
    return FCOS(
        Pyramid(spec, weights_folder), len(classes), size, size,
        anchor_generator=anchors, score_thresh=0.05, detections_per_img=300,
    ).to(memory_format=torch.channels_last)  # fmt: skip


def train_fcos(spec: JobSpec, manifest: Manifest, rate: float, weights_folder=None) -> dict:
    """Scoring comes on top of the budget, which favours the baseline."""
    began, budget = time.monotonic(), 60 * spec.train.max_minutes
    torch.manual_seed(0)
    model = build(spec, manifest.classes, weights_folder)
    optimizer = torch.optim.AdamW(
        [p for p in model.parameters() if p.requires_grad], rate, fused=True
    )
    examples = [example(sample, manifest.classes) for sample in manifest.of("train")]
    rng, steps = np.random.default_rng(0), 0
    while (done := (time.monotonic() - began) / budget) < 1 or not steps:
        optimizer.param_groups[0]["lr"] = rate * min(
            done / WARMUP, (1 + math.cos(math.pi * done)) / 2
        )
        images, targets = zip(*(flipped(*each, rng) for each in _batch(examples, rng)), strict=True)
        with autocast(spec.train.precision, CPU):
            loss = sum(model(list(images), list(targets)).values())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
        steps += 1
    return {"steps": steps, **{split: scores(model, manifest, split) for split in ("val", "test")}}


def example(sample, classes: list[str]):
    labels = torch.tensor(
        [classes.index(box.label) for box in sample.target.boxes], dtype=torch.long
    )
    return decode_image(sample.path, "RGB"), torch.from_numpy(sample.target.corners()), labels


def _batch(examples: list, rng: np.random.Generator) -> list:
    """Images of one orientation, so that no time goes on padding."""
    is_upright = [image.shape[1] > image.shape[2] for image, _, _ in examples]
    alike = np.flatnonzero(np.equal(is_upright, rng.choice(is_upright)))
    return [examples[index] for index in rng.choice(alike, BATCH)]


def flipped(image, boxes, labels, rng: np.random.Generator):
    if rng.random() < 0.5:
        image, boxes = image.flip(2), boxes.clone()
        boxes[:, [0, 2]] = image.shape[2] - boxes[:, [2, 0]]
    return image / 255, {"boxes": boxes, "labels": labels}


@torch.no_grad()
def scores(model: FCOS, manifest: Manifest, split: str) -> dict[str, float]:
    answers, keys = [], ("xmin", "ymin", "xmax", "ymax")
    device = next(model.parameters()).device
    for sample in manifest.of(split):
        (found,) = model.eval()([decode_image(sample.path, "RGB").to(device) / 255])
        rows = zip(*(found[key].tolist() for key in ("labels", "scores", "boxes")), strict=True)
        answers.append(
            [
                {
                    "label": manifest.classes[label],
                    "score": score,
                    **dict(zip(keys, box, strict=True)),
                }
                for label, score, box in rows
            ]
        )
    truths = [[box[:5] for box in sample.target.boxes] for sample in manifest.of(split)]
    return dict(zip(("map", "map50"), coco_scores(truths, answers, manifest.classes), strict=True))
