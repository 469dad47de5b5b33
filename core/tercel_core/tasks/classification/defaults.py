"""Classification's choices for what a spec leaves open."""

import math
from statistics import median

import torch

from tercel_core.backbones.backbone import family_of
from tercel_core.backbones.weights import with_backbone
from tercel_core.context import Workspace
from tercel_core.data.manifest import Manifest
from tercel_core.errors import InvalidInput
from tercel_core.tasks.architecture import architecture_named, with_architecture
from tercel_core.tasks.classification.network import Classifier
from tercel_core.tasks.classification.schema import ClassNetwork, ClassSpec, ClassTrain
from tercel_core.tasks.defaults import GENTLE_AUGMENTATION, steps_per_epoch, with_optimiser

CPU_SIZE = 160
SCRATCH_CPU_SIZE = 128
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
# No mistake among so many bounds the error rate at about 1.5%.
FEWEST_TO_TRUST_A_PERFECT_SCORE = 200


def resolve(
    spec: ClassSpec, manifest: Manifest[str], device: torch.device, context: Workspace
) -> ClassSpec:
    on_cpu = device.type == "cpu"
    spec = with_backbone(with_architecture(spec, "linear", device), context)
    network, architecture = (
        spec.network,
        architecture_named(str(spec.task), str(spec.network.architecture)),
    )
    assert issubclass(architecture, Classifier)
    pretrained = bool(network.pretrained)
    freezes = on_cpu or len(manifest.of("train")) < FEWEST_TO_TRAIN_ALL_STAGES
    network = network.with_defaults(frozen_stages=int(pretrained and freezes))
    train = spec.train.with_defaults(
        normalize="backbone" if pretrained else "dataset",
        fit_head_first=pretrained
        and architecture.has_head_fit
        and not (spec.recipe or spec.init_from),
        class_balance=0.5,
        label_smoothing=0.0,
    )
    train = train.with_defaults(good_enough=_good_enough(spec.replace(train=train), manifest))
    train = _with_sizes(train, network, manifest, on_cpu)
    train = _with_length(train, len(manifest.of("train")), pretrained, on_cpu)
    train = _with_rates(train, network, len(manifest.of("train")))
    augment = train.augment.with_defaults(**GENTLE_AUGMENTATION)
    return spec.replace(network=network, train=train.replace(augment=augment))


def _good_enough(spec: ClassSpec, manifest: Manifest[str]) -> float | None:
    """A perfect score, if it means much and the spec asks for nothing that takes longer."""
    train = spec.train
    is_free = not (train.epochs or train.max_minutes or train.patience or "loss" in spec.require)
    counts_mistakes = train.monitor in ("accuracy", "macro_f1")
    is_trusted = counts_mistakes and len(manifest.of("val")) >= FEWEST_TO_TRUST_A_PERFECT_SCORE
    return 1.0 if train.fit_head_first and is_free and is_trusted else None


def _with_rates(train: ClassTrain, network: ClassNetwork, images: int) -> ClassTrain:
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
    train: ClassTrain, network: ClassNetwork, manifest: Manifest[str], on_cpu: bool
) -> ClassTrain:
    assert network.backbone
    family = family_of(network.backbone)
    side = median(math.sqrt(math.prod(sample.shape)) for sample in manifest.of("train"))
    # Pretrained filters expect objects of some size, so small images are enlarged for them.
    wanted = max(96, 2 * side) if network.pretrained else max(32, side)
    if on_cpu:
        wanted = min(wanted, CPU_SIZE if network.pretrained else SCRATCH_CPU_SIZE)
    fitting = min(family.native_size(network.backbone), 32 * math.ceil(wanted / 32))
    fixed = family.fixed_size(network.backbone)
    size = train.image_size or fixed or fitting
    start = train.start_image_size or size
    if start > size or (fixed and start != size):
        rule = f"must equal, for {network.backbone}," if fixed else "must not exceed"
        raise InvalidInput("invalid_spec", f"train.start_image_size {rule} image_size ({size}).")
    return train.replace(image_size=size, start_image_size=start)


def _with_length(train: ClassTrain, images: int, pretrained: bool, on_cpu: bool) -> ClassTrain:
    seen, fewest, most = EFFORT["cpu" if on_cpu else "gpu"]
    epochs = min(max(math.ceil(seen / images), fewest), most)
    epochs *= (1 if pretrained else SCRATCH_EFFORT) * (BUDGET_EFFORT if train.max_minutes else 1)
    batch = min(32, max(4, images // 4))
    while not on_cpu and batch < LARGEST_BATCH and images >= 2 * batch * FEWEST_STEPS_PER_EPOCH:
        batch *= 2
    train = train.with_defaults(epochs=epochs, batch_size=max(batch, train.devices))
    assert train.epochs
    # Each validation also writes a checkpoint, which would outweigh epochs of a few steps.
    return train.with_defaults(eval_interval=max(1, min(500 // images, train.epochs // 10)))
