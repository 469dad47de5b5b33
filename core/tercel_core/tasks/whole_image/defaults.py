"""The choices for what a spec leaves open."""

import math
from typing import Any, TypeVar

import torch

from tercel_core.backbones.backbone import MAIN_STAGES, family_of
from tercel_core.backbones.defaults import with_backbone
from tercel_core.backbones.weights import published_config
from tercel_core.context import Workspace
from tercel_core.data.manifest import Manifest
from tercel_core.errors import InvalidInput
from tercel_core.tasks.architecture import architecture_named, with_architecture
from tercel_core.tasks.defaults import (
    GENTLE_AUGMENTATION,
    median_side,
    steps_per_epoch,
    with_optimiser,
)
from tercel_core.tasks.shared_fields import HeadNetwork, PooledSpec, PooledTrain
from tercel_core.tasks.whole_image.network import PooledNetwork

CPU_SIZE = 160
SCRATCH_CPU_SIZE = 128
# A plain transformer's cost grows faster than its image, and its published size may be far larger.
TRANSFORMER_SIZE = 224
# The head is fitted to at most so many images, so that a large data set's first model is quick too.
HEAD_IMAGES = {"cpu": 2500, "gpu": 50_000}
# A probe's fit holds some 10,000 features of each view of each image, three times over.
PROBE_IMAGES = {"cpu": 12_000, "gpu": 50_000}
# How many images a run of default length trains on, and the bounds on its epochs.
EFFORT = {"cpu": (9_000, 3, 30), "gpu": (60_000, 10, 60)}
SCRATCH_EFFORT = 3
# A GPU idles on small batches, so they grow for as long as an epoch keeps this many steps.
LARGEST_BATCH, FEWEST_STEPS_PER_EPOCH = 256, 100
# With fewer images, early stages that train score worse than frozen ones.
FEWEST_TO_TRAIN_ALL_STAGES = 10_000
# A time budget is used up, unless the data is so small that this many default runs fit in it.
BUDGET_EFFORT = 10
# New batch statistics undo the fitted head, and a run of fewer images ends before it recovers.
FEWEST_SEEN_TO_RELEARN_STATISTICS = 20_000
# Frozen batch norms cannot correct for large steps, so the rate is lower.
FROZEN_STATISTICS_RATE = 3e-4
Spec = TypeVar("Spec", bound=PooledSpec)


def resolve(spec: Spec, manifest: Manifest[Any], device: torch.device, context: Workspace) -> Spec:
    on_cpu = device.type == "cpu"
    spec = with_backbone(with_architecture(spec, "linear", device), context)
    network, architecture = (
        spec.network,
        architecture_named(str(spec.task), str(spec.network.architecture)),
    )
    assert issubclass(architecture, PooledNetwork)
    pretrained = bool(network.pretrained)
    freezes = on_cpu or len(manifest.of("train")) < FEWEST_TO_TRAIN_ALL_STAGES
    stages = MAIN_STAGES if architecture.stays_frozen else _frozen_stages(network, on_cpu, freezes)
    network = network.with_defaults(frozen_stages=stages * pretrained)
    _require_combinable(network)
    train = spec.train.with_defaults(
        normalize="backbone" if pretrained else "dataset",
        fit_head_first=pretrained
        and architecture.has_head_fit
        and not (spec.recipe or spec.init_from),
        class_balance=0.5,
    )
    if train.fit_head_first:
        heads = PROBE_IMAGES if network.architecture == "probe" else HEAD_IMAGES
        train = train.with_defaults(head_images=heads["cpu" if on_cpu else "gpu"])
    train = _with_sizes(train, network, manifest, on_cpu)
    train = _with_length(train, len(manifest.of("train")), pretrained, on_cpu)
    train = _with_rates(train, network, len(manifest.of("train")))
    augment = train.augment.with_defaults(**GENTLE_AUGMENTATION)
    return spec.replace(network=network, train=train.replace(augment=augment))


def more_backbones(network: HeadNetwork) -> list[str]:
    is_probe = network.architecture == "probe"
    return list((network.settings or {}).get("more_backbones", [])) if is_probe else []


def _frozen_stages(network: HeadNetwork, on_cpu: bool, freezes: bool) -> int:
    return MAIN_STAGES - 1 if network.blocks and on_cpu else int(freezes)


def _require_combinable(network: HeadNetwork) -> None:
    """A probe's backbones are all given the same normalised image."""
    configs = map(published_config, [str(network.backbone), *more_backbones(network)])
    if len({(config.mean, config.std) for config in configs}) > 1 and network.pretrained:
        raise InvalidInput(
            "invalid_spec",
            "network.settings.more_backbones: they must have been trained with the same "
            f"normalisation as {network.backbone}. Choose others.",
        )


def _with_rates(train: PooledTrain, network: HeadNetwork, images: int) -> PooledTrain:
    assert train.epochs
    assert train.batch_size
    seen = train.epochs * steps_per_epoch(train, images) * train.batch_size
    is_short = seen < FEWEST_SEEN_TO_RELEARN_STATISTICS
    has_head = bool(network.pretrained and train.fit_head_first)
    train = train.with_defaults(frozen_statistics=has_head and is_short)
    if not (has_head and train.frozen_statistics):
        return with_optimiser(train, network, scratch_rate=1e-3)
    if train.ema_decay is None:
        # The head is a good model already, so the average remembers it from the first step.
        train = train.with_defaults(ema_decay=0.98, ema_warmup=1)
    train = train.with_defaults(warmup=0.05)
    return with_optimiser(train, network, scratch_rate=1e-3, highest_rate=FROZEN_STATISTICS_RATE)


def _with_sizes(
    train: PooledTrain, network: HeadNetwork, manifest: Manifest[Any], on_cpu: bool
) -> PooledTrain:
    assert network.backbone
    family = family_of(network.backbone)
    side = median_side(manifest)
    # Pretrained filters expect objects of some size, so small images are enlarged for them.
    wanted = max(96, 2 * side) if network.pretrained else max(32, side)
    if on_cpu:
        wanted = min(wanted, CPU_SIZE if network.pretrained else SCRATCH_CPU_SIZE)
    if network.blocks:
        wanted = min(wanted, TRANSFORMER_SIZE)
    fitting = min(family.native_size(network.backbone), 32 * math.ceil(wanted / 32))
    fixed = family.fixed_size(network.backbone)
    size = train.image_size or fixed or fitting
    start = train.start_image_size or size
    if start > size or (fixed and start != size):
        rule = f"must equal, for {network.backbone}," if fixed else "must not exceed"
        raise InvalidInput("invalid_spec", f"train.start_image_size {rule} image_size ({size}).")
    return train.replace(image_size=size, start_image_size=start)


def _with_length(train: PooledTrain, images: int, pretrained: bool, on_cpu: bool) -> PooledTrain:
    seen, fewest, most = EFFORT["cpu" if on_cpu else "gpu"]
    epochs = min(max(math.ceil(seen / images), fewest), most)
    epochs *= (1 if pretrained else SCRATCH_EFFORT) * (BUDGET_EFFORT if train.max_minutes else 1)
    batch = min(32, max(4, images // 4))
    while not on_cpu and batch < LARGEST_BATCH and images >= 2 * batch * FEWEST_STEPS_PER_EPOCH:
        batch *= 2
    train = train.with_defaults(epochs=epochs, batch_size=max(batch, train.ranks))
    assert train.epochs
    # Each validation also writes a checkpoint, which would outweigh epochs of a few steps.
    return train.with_defaults(eval_interval=max(1, min(500 // images, train.epochs // 10)))
