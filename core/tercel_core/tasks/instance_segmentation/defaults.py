"""Instance segmentation's choices for what a spec leaves open. They go by the objects' sizes."""

import math

import numpy as np
import torch

from tercel_core.backbones.backbone import MAIN_STAGES, family_of
from tercel_core.backbones.defaults import with_backbone
from tercel_core.backbones.published import DINO_SMALL
from tercel_core.context import Workspace
from tercel_core.data.boxes import Boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import InvalidInput
from tercel_core.tasks.architecture import with_architecture
from tercel_core.tasks.defaults import (
    GENTLE_AUGMENTATION,
    hardware_of,
    steps_per_epoch,
    with_epochs,
    with_optimiser,
)
from tercel_core.tasks.instance_segmentation.schema import InstanceSpec, InstanceTrain
from tercel_core.tasks.search import Proposal, Search

ARCHITECTURE, COARSEST_STRIDE = "box_votes", 32
# All but the smallest tenth of the objects get a side between these, in pixels.
SMALL_OBJECT, MOST_SCALE, LARGEST_SIZE = (10, 32), 2.0, 2048
# With smaller objects than this, cells are 2 pixels wide and not 4.
FINE_BELOW = 20
CANVAS = {"cpu": (128, 384), "gpu": (256, 640)}
# A transformer's usual longer side, and its least. Half of the objects must be so many pixels wide.
TRANSFORMER_SIZE, SMALLEST_SIZE, LARGE_OBJECT = {"cpu": 392, "gpu": 672}, 224, 42
# The share of the spare time that the maps may take, and the most views of an image.
VIEWS_SHARE, FEWEST_VIEWS, MOST_VIEWS = 0.45, 1, 8
STEPS, MOST_EPOCHS, STEPS_BETWEEN_VALIDATIONS = {"cpu": 2000, "gpu": 6000}, 300, 600
AUGMENTATION = GENTLE_AUGMENTATION | {"zoom": 0.25, "saturation": 0.2}


def propose(search: Search) -> Proposal | None:
    """A frozen DINOv2 for large objects, if there is time for its maps. Else the usual network."""
    samples, hardware = search.manifest.of("train"), hardware_of(search.device)
    if search.tried or search.spec.max_latency_ms:
        return None
    shapes, (sides, longest) = np.array([s.shape for s in samples]), _object_sides(samples)
    aspect, given = float(np.median(shapes.min(1) / shapes.max(1))), search.spec.train.image_size
    for size in [given] if given else range(TRANSFORMER_SIZE[hardware], SMALLEST_SIZE - 1, -28):
        if np.median(sides * np.minimum(size / longest, MOST_SCALE)) < LARGE_OBJECT:
            return None
        train: dict[str, int] = {"image_size": size}
        if search.has_budget and hardware == "cpu":
            each = search.seconds_per_image(DINO_SMALL, size, round(size * aspect))
            spare = VIEWS_SHARE * (search.seconds_left - search.closing_seconds(each))
            view = len(samples) * search.seconds_per_image(DINO_SMALL, size, size, True)
            views = int((spare - len(search.manifest.of("val")) * each) / view)
            if views < FEWEST_VIEWS:
                continue
            train["stored_views"] = min(views, MOST_VIEWS)
        proposal = Proposal("DINOv2", {"backbone": DINO_SMALL}, train)
        return proposal if search.has_weights(DINO_SMALL) else None
    return None


def resolve(
    spec: InstanceSpec, manifest: Manifest[Boxes], device: torch.device, context: Workspace
) -> InstanceSpec:
    hardware, samples = hardware_of(device), manifest.of("train")
    blocks = spec.network.blocks
    spec = with_backbone(spec, context)
    network, train = spec.network, spec.train
    patch = family_of(str(network.backbone)).patch_size(str(network.backbone))
    if patch and not (blocks or spec.init_from):  # Its first quarter adds little to the pixels.
        network = network.replace(blocks=(network.blocks or [])[-3:])
    stages = min(len(network.blocks or ()), MAIN_STAGES)
    frozen = (stages if hardware == "cpu" else stages - 1) if patch else 0
    network = network.with_defaults(frozen_stages=frozen if network.pretrained else 0)
    can_store = bool(patch) and (network.frozen_stages or 0) >= stages
    train = train.with_defaults(stored_views=2 * can_store)
    if train.stored_views and not can_store:
        raise InvalidInput(
            "invalid_spec",
            "train.stored_views needs a plain transformer with all its stages frozen. Drop it.",
        )
    train, sides = _with_sizes(train, samples, patch, hardware)
    if (network.architecture or ARCHITECTURE) == ARCHITECTURE:
        stride = 2 if np.quantile(sides, 0.1) < FINE_BELOW and not patch else 4
        own = {"stride": stride, "reach": round(float(np.median(sides)) / 2, 1)}
        network = network.replace(settings=own | (network.settings or {}))
        network = network.with_defaults(width=32 if hardware == "cpu" else 64)
    train = _with_length(train, samples, hardware).with_defaults(
        normalize="backbone" if network.pretrained else "dataset",
        class_balance=0.5,
        ema_decay=0.995,
    )
    if train.optimizer != "sgd":
        share = family_of(str(network.backbone)).share_of_head_rate if network.pretrained else 1
        train = train.with_defaults(
            optimizer="muon", lr=1e-2, backbone_lr=share, warmup=0.05, schedule="polynomial"
        )
    train = with_optimiser(train, network, scratch_rate=2e-3)
    train = train.replace(augment=train.augment.with_defaults(**AUGMENTATION))
    return with_architecture(spec.replace(network=network, train=train), ARCHITECTURE, device)


def _with_sizes(
    train: InstanceTrain, samples: list[Sample[Boxes]], patch: int | None, hardware: str
) -> tuple[InstanceTrain, np.ndarray]:
    """Also gives the objects' sides at that size."""
    shapes, (sides, longest) = np.array([s.shape for s in samples]), _object_sides(samples)
    if patch:
        train = train.with_defaults(image_size=TRANSFORMER_SIZE[hardware])
    # One scale for all keeps a microscope's cells alike, whatever the size of its images.
    small = float(np.quantile(sides, 0.1))
    scale = float(np.clip(1, *np.divide(SMALL_OBJECT, small)))
    scale = max(scale, min(1, SMALLEST_SIZE / np.median(shapes.max(1))))
    train = train.with_defaults(
        image_scale=round(MOST_SCALE if patch else min(scale, MOST_SCALE), 2)
    )
    train = train.with_defaults(image_size=LARGEST_SIZE)
    assert train.image_scale and train.image_size  # noqa: PT018
    sides = sides * np.minimum(train.image_scale, train.image_size / longest)
    scales = np.minimum(train.image_scale, train.image_size / shapes.max(1, keepdims=True))
    typical, multiple = np.quantile(shapes * scales, 0.75, axis=0), COARSEST_STRIDE
    if patch:
        multiple = math.lcm(patch, 4)
    else:  # A crop trains as well as the whole image and costs less, as long as objects fit in it.
        typical = np.minimum(typical, np.clip(3 * np.quantile(sides, 0.9), *CANVAS[hardware]))
    canvas = train.patch_size or [multiple * max(2, round(side / multiple)) for side in typical]
    if len(canvas) != 2 or any(side % multiple for side in canvas):
        raise InvalidInput("invalid_spec", f"train.patch_size must be two multiples of {multiple}.")
    return train.replace(patch_size=canvas), sides


def _with_length(
    train: InstanceTrain, samples: list[Sample[Boxes]], hardware: str
) -> InstanceTrain:
    is_small = math.prod(train.patch_size or ()) <= 2 * CANVAS["cpu"][0] ** 2
    usual = 16 if hardware == "gpu" else 8 if is_small else 4
    train = train.with_defaults(batch_size=max(min(usual, max(2, len(samples) // 2)), train.ranks))
    steps = steps_per_epoch(train, len(samples))
    epochs = min(max(math.ceil(STEPS[hardware] / steps), 3), MOST_EPOCHS)
    return with_epochs(train, steps, epochs, STEPS_BETWEEN_VALIDATIONS)


def _object_sides(samples: list[Sample[Boxes]]) -> tuple[np.ndarray, np.ndarray]:
    """Each object's mean side in pixels, and its image's longer side."""
    rows = [
        (math.sqrt((box.xmax - box.xmin) * (box.ymax - box.ymin)), max(sample.shape))
        for sample in samples
        for box in sample.target.boxes
        if not box.ignored
    ]
    sides, longest = np.array(rows).T
    return sides, longest
