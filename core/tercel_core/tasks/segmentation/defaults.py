"""Segmentation's choices for what a spec leaves open."""

import math

import torch

from tercel_core.backbones.backbone import MAIN_STAGES, family_of
from tercel_core.backbones.defaults import with_backbone
from tercel_core.context import Workspace
from tercel_core.data.decoding.mask_images import value_of
from tercel_core.data.manifest import Manifest
from tercel_core.errors import InvalidInput
from tercel_core.tasks.architecture import with_architecture
from tercel_core.tasks.defaults import (
    GENTLE_AUGMENTATION,
    hardware_of,
    steps_per_epoch,
    with_epochs,
    with_optimiser,
)
from tercel_core.tasks.segmentation import layout
from tercel_core.tasks.segmentation.profile import Profile
from tercel_core.tasks.segmentation.schema import MaskNetwork, MaskSpec, MaskTrain
from tercel_core.tasks.segmentation.settings import LIGHT_UNET, usual_architecture
from tercel_core.tasks.segmentation.survey import Truth
from tercel_core.tasks.segmentation.workload import patches_in

# Smaller images gain nothing from an encoder that was trained on photographs.
SMALLEST_FOR_ENCODER = 96
STEPS = {"cpu": 800, "gpu": 5000}
PIXELS_PER_BATCH = {"cpu": 200_000, "gpu": 4_000_000}
MOST_EPOCHS = 200
STEPS_BETWEEN_VALIDATIONS = 400
RARE_FOREGROUND = 0.1
HEAD_RATE = 1e-2
# A frozen transformer sees about this many patches in all, in at most so many views of each.
STORED_PATCHES, MOST_VIEWS = 1000, 8


def resolve(
    spec: MaskSpec, manifest: Manifest[Truth], device: torch.device, context: Workspace
) -> MaskSpec:
    profile = Profile(manifest.of("train"), manifest.classes)
    hardware = hardware_of(device)
    spec = _with_encoder(spec, profile, device, context)
    train = spec.train.with_defaults(
        plane=profile.acquired_plane() if profile.has_spacing else None
    )
    network = _with_dimensions(spec.network, train, profile, hardware)
    _require_applicable(network, train, profile)
    train = layout.with_layout(train, network, profile, hardware)
    train = _with_length(_with_intensities(train, network, profile), profile, hardware)
    if network.blocks:
        train = _with_dense_head(train, network, profile, hardware)
    scratch_rate = 1e-2 if network.backbone == LIGHT_UNET else 1e-3
    train = with_optimiser(train, network, scratch_rate).with_defaults(
        cross_entropy_weight=1.0,
        dice_weight=1.0,
        foreground_share=0.33 if profile.foreground_share() < RARE_FOREGROUND else 0.0,
        preview_interval=100 if spec.trackers.enabled() else None,
    )
    mirrors = train.plane != "sagittal" and not profile.has_one_sided_classes()
    augment = train.augment.with_defaults(
        horizontal_flip=None if mirrors else 0.0,
        saturation=0.0 if profile.is_volumes or profile.channels == 1 else None,
    ).with_defaults(**GENTLE_AUGMENTATION)
    # It doubles a prediction's time, which only a volume of about one patch can afford.
    is_small = network.dimensions == 3 and _patch_count(train, profile) < 2 * len(
        manifest.of("train")
    )
    if is_small and augment.horizontal_flip and not (spec.max_latency_ms or spec.recipe):
        network = network.with_defaults(mirror_averaging=True)
    values = [value_of(code) for code in manifest.mask_codes]
    dataset = spec.dataset.replace(mask_values=values)
    return spec.replace(dataset=dataset, network=network, train=train.replace(augment=augment))


def are_photos(profile: Profile) -> bool:
    side = math.sqrt(profile.shapes(None)[:, 1:].prod(1).mean())
    return not profile.is_volumes and profile.channels == 3 and side >= SMALLEST_FOR_ENCODER


def _with_encoder(
    spec: MaskSpec, profile: Profile, device: torch.device, context: Workspace
) -> MaskSpec:
    network = spec.network
    is_open = not (network.backbone or network.architecture or network.dimensions == 3)
    if is_open and (network.pretrained or (are_photos(profile) and network.pretrained is None)):
        tried = with_backbone(spec, context)
        spec = tried if tried.network.pretrained else spec
    usual = usual_architecture(spec.network.backbone)
    spec = with_architecture(
        spec, usual, device, "dimensions", "context_slices", "mirror_averaging"
    )
    spec = spec if spec.network.backbone == LIGHT_UNET else with_backbone(spec, context)
    return spec.replace(network=spec.network.with_defaults(pretrained=False))


def _with_dimensions(
    network: MaskNetwork, train: MaskTrain, profile: Profile, hardware: str
) -> MaskNetwork:
    if train.patch_size or train.spacing:
        is_3d = len(train.patch_size or train.spacing or ()) == 3
    else:
        is_free = network.backbone == LIGHT_UNET and not (
            train.image_size or network.context_slices
        )
        is_3d = is_free and profile.is_volumes and layout.fits_3d(profile, train, hardware)
    freezes = network.blocks and network.pretrained and hardware == "cpu"
    network = network.with_defaults(
        dimensions=3 if is_3d else 2, frozen_stages=MAIN_STAGES if freezes else 0
    )
    has_neighbours = network.dimensions == 2 and profile.shapes(train.plane)[:, 0].min() > 1
    return network.with_defaults(context_slices=int(has_neighbours))


def _with_intensities(train: MaskTrain, network: MaskNetwork, profile: Profile) -> MaskTrain:
    if profile.is_volumes:
        rule = "ct" if profile.is_ct or train.window else "zscore"
    else:
        rule = "backbone" if network.pretrained else "dataset"
    train = train.with_defaults(normalize=rule)
    return train.with_defaults(window=profile.ct_window()) if train.normalize == "ct" else train


def _with_dense_head(
    train: MaskTrain, network: MaskNetwork, profile: Profile, hardware: str
) -> MaskTrain:
    """The head is large and untrained, so it learns far faster than the transformer."""
    # A GPU computes the maps about as fast as it could read them.
    if _is_frozen_transformer(network) and hardware == "cpu":
        views = STORED_PATCHES / _patch_count(train, profile)
        train = train.with_defaults(stored_views=min(max(round(views), 1), MOST_VIEWS))
    if train.optimizer == "sgd":
        return train
    train = train.with_defaults(optimizer="muon", lr=HEAD_RATE, ema_decay=0.995)
    rate = family_of(str(network.backbone)).fine_tuning_rate * (1 if network.pretrained else 10)
    return train.with_defaults(backbone_lr=min(1.0, rate / (train.lr or HEAD_RATE)))


def _is_frozen_transformer(network: MaskNetwork) -> bool:
    stages = min(len(network.blocks or ()), MAIN_STAGES)
    return 0 < stages <= (network.frozen_stages or 0)


def _patch_count(train: MaskTrain, profile: Profile) -> float:
    assert train.patch_size
    patch = (1, *train.patch_size)[-3:]
    return sum(patches_in(shape, patch) for shape in layout.grid_shapes(profile, train))


def _with_length(train: MaskTrain, profile: Profile, hardware: str) -> MaskTrain:
    assert train.patch_size
    patches = _patch_count(train, profile)
    affordable = PIXELS_PER_BATCH[hardware] / math.prod(train.patch_size)
    batch = round(min(max(min(affordable, patches / 20), 4), 32))
    train = train.with_defaults(batch_size=max(batch, train.ranks))
    steps = steps_per_epoch(train, patches)
    if not train.max_steps_per_epoch and not train.epochs and steps > STEPS[hardware] / 2:
        # One pass over large scans would be longer than the whole run should be.
        steps = STEPS[hardware] // 2
        train = train.replace(max_steps_per_epoch=steps)
    epochs = min(math.ceil(STEPS[hardware] / steps), MOST_EPOCHS)
    return with_epochs(train, steps, epochs, STEPS_BETWEEN_VALIDATIONS)


def _require_applicable(network: MaskNetwork, train: MaskTrain, profile: Profile) -> None:
    is_light, is_3d = network.backbone == LIGHT_UNET, network.dimensions == 3
    weights = train.class_weights or profile.classes
    problems = {
        f"network.backbone: '{LIGHT_UNET}' goes with the architecture of that name, and only it": (
            is_light != (network.architecture == LIGHT_UNET)
        ),
        f"network.dimensions: 3 needs volumes and the backbone '{LIGHT_UNET}'": (
            is_3d and not (is_light and profile.is_volumes)
        ),
        "network.context_slices needs volumes and a 2D network": (
            network.context_slices and (is_3d or not profile.is_volumes)
        ),
        f"network: '{LIGHT_UNET}' has no pretrained weights to load or to freeze": (
            is_light and (network.pretrained or network.frozen_stages)
        ),
        "train.normalize: 'backbone' needs a timm backbone": is_light
        and train.normalize == "backbone",
        "train.stored_views needs a plain transformer, with network.frozen_stages at 4": (
            train.stored_views and not _is_frozen_transformer(network)
        ),
        "train.plane needs NIfTI volumes": train.plane and not profile.has_spacing,
        f"train.class_weights needs {len(profile.classes)} values, the background's first": (
            len(weights) != len(profile.classes)
        ),
    }
    for problem, holds in problems.items():
        if holds:
            raise InvalidInput("invalid_spec", f"{problem}. Change or drop the field.")
