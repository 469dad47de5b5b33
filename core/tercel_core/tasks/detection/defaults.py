"""Detection's choices for what a spec leaves open."""

import math

import numpy as np
import torch

from tercel_core.backbones.backbone import family_of
from tercel_core.backbones.defaults import with_backbone
from tercel_core.backbones.published import DETR
from tercel_core.backbones.weights import published_config
from tercel_core.context import Workspace
from tercel_core.data.boxes import Boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import InvalidInput
from tercel_core.tasks.architecture import with_architecture
from tercel_core.tasks.defaults import hardware_of, steps_per_epoch, with_epochs, with_optimiser
from tercel_core.tasks.detection import transformer_defaults
from tercel_core.tasks.detection.network import STRIDES
from tercel_core.tasks.detection.schema import BoxNetwork, BoxSpec, BoxTrain
from tercel_core.tasks.detection.transformer_defaults import SIMPLE_PYRAMID, object_sides

MULTIPLE = STRIDES[-1]
# Images are sized so that all but the smallest tenth of the objects have this many pixels a side.
SMALL_OBJECT = {"cpu": 16, "gpu": 24}
SIZES = {"cpu": (320, 512), "gpu": (512, 1024)}
CANVAS = {"cpu": 256, "gpu": 640}
STEPS = {"cpu": 2000, "gpu": 5000}
MOST_EPOCHS = 300
STEPS_BETWEEN_VALIDATIONS = 600
# A shorter run raises the new layers' rate, by the square root of how much shorter it is.
STEPS_AT_USUAL_RATE, MOST_RATE_FACTOR = 1200, 3.0
AUGMENTATION = {
    "horizontal_flip": 0.5,
    "vertical_flip": 0.0,
    "zoom": 0.2,
    "mosaic": 0.2,
    "brightness": 0.2,
    "contrast": 0.2,
    "saturation": 0.2,
    "hue": 0.0,
    "blur": 0.0,
}


def resolve(
    spec: BoxSpec, manifest: Manifest[Boxes], device: torch.device, context: Workspace
) -> BoxSpec:
    hardware, samples = hardware_of(device), manifest.of("train")
    spec = with_backbone(with_architecture(spec, _usual_architecture(spec), device), context)
    network, train = spec.network, spec.train
    if network.architecture == SIMPLE_PYRAMID:
        network, train = transformer_defaults.resolve(network, train, samples, hardware)
    elif train.stored_views:
        raise transformer_defaults.not_storable()
    network = network.with_defaults(frozen_stages=int(bool(network.pretrained)))
    train = _with_length(_with_sizes(train, network, samples, hardware), len(samples), hardware)
    train = _with_rates(train, network, len(samples)).with_defaults(
        normalize="backbone" if network.pretrained else "dataset",
        class_balance=0.5,
        dehaze_weight=0.0,
        frozen_share=0.0,
        preview_interval=100 if spec.trackers.enabled() else None,
    )
    # With no clean partners to learn from, the dehazing head is given fog of our own making.
    needs_fog = train.dehaze_weight and not any(sample.target.clean for sample in samples)
    augment = train.augment.with_defaults(fog=2 / 3 if needs_fog else 0.0, **AUGMENTATION)
    if needs_fog and not augment.fog:
        raise InvalidInput(
            "invalid_spec",
            "train.dehaze_weight needs clean partners, or train.augment.fog above 0.",
        )
    return spec.replace(network=network, train=train.replace(augment=augment))


def _usual_architecture(spec: BoxSpec) -> str:
    """The dehazing head and the choice of strides need a pyramid's levels."""
    name, needs_levels = spec.network.backbone, spec.network.strides or spec.train.dehaze_weight
    if name == DETR:
        return "detr"
    is_plain = name and published_config(name) and family_of(name).patch_size(name)
    return SIMPLE_PYRAMID if is_plain and not needs_levels else "pyramid"


def _with_rates(train: BoxTrain, network: BoxNetwork, images: int) -> BoxTrain:
    if train.optimizer != "sgd":
        # The pyramid and the head need a high rate, which would wreck a pretrained backbone.
        share = family_of(str(network.backbone)).share_of_head_rate if network.pretrained else 1.0
        train, factor = train.with_defaults(optimizer="muon"), 1.0
        if network.pretrained and train.optimizer == "muon" and not (train.lr or train.backbone_lr):
            steps = (train.epochs or 1) * steps_per_epoch(train, images)
            factor = min(max(round(math.sqrt(STEPS_AT_USUAL_RATE / steps), 1), 1), MOST_RATE_FACTOR)
        train = train.with_defaults(
            lr=round(4e-3 * factor, 6), backbone_lr=round(share / factor, 4)
        )
    return with_optimiser(train.with_defaults(ema_decay=0.998), network, scratch_rate=2e-3)


def _with_sizes(
    train: BoxTrain, network: BoxNetwork, samples: list[Sample[Boxes]], hardware: str
) -> BoxTrain:
    shapes, sides = np.array([sample.shape for sample in samples]), object_sides(samples)
    is_plain = network.architecture == SIMPLE_PYRAMID
    multiple = is_plain and family_of(str(network.backbone)).patch_size(str(network.backbone))
    multiple = multiple or MULTIPLE
    wanted = np.clip(
        SMALL_OBJECT[hardware] / np.quantile(sides.prod(1) ** 0.5, 0.1), *SIZES[hardware]
    )
    # Enlarging adds nothing, except that small images need some cells to work with.
    fitting = _rounded(min(wanted, max(np.median(shapes.max(1)), 128)))
    fixed = family_of(str(network.backbone)).fixed_size(str(network.backbone))
    size = train.image_size or fixed or fitting
    # A crop trains as well as the whole image and costs less, as long as the objects fit in it.
    room = max(CANVAS[hardware], 1.25 * size * np.quantile(sides.max(1), 0.95))
    typical = size * np.quantile(shapes / shapes.max(1, keepdims=True), 0.75, axis=0)
    canvas = train.patch_size or [size if fixed else _rounded(min(side, room)) for side in typical]
    if len(canvas) != 2 or any(n % multiple for n in canvas) or (fixed and canvas != [size] * 2):
        rule = "image_size twice, for this backbone" if fixed else f"two multiples of {multiple}"
        raise InvalidInput("invalid_spec", f"train.patch_size must be {rule}.")
    return train.replace(image_size=size, patch_size=canvas)


def _with_length(train: BoxTrain, images: int, hardware: str) -> BoxTrain:
    usual = min(4 if hardware == "cpu" else 16, max(2, images // 2))
    train = train.with_defaults(batch_size=max(usual, train.ranks))
    steps = steps_per_epoch(train, images)
    epochs = min(max(math.ceil(STEPS[hardware] / steps), 3), MOST_EPOCHS)
    return with_epochs(train, steps, epochs, STEPS_BETWEEN_VALIDATIONS)


def _rounded(side: float) -> int:
    return MULTIPLE * max(1, math.ceil(side / MULTIPLE - 0.25))
