"""Classification's choices for what a spec leaves open."""

import math
from statistics import median

import torch

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.errors import InvalidInput
from tercel_core.spec.job import JobSpec
from tercel_core.spec.training import NetworkSpec, TrainSpec
from tercel_core.tasks.weights import published_config, settle_pretrained

DEFAULT_BACKBONE = "resnet18.a1_in1k"
CPU_SIZE = 160
SCRATCH_CPU_SIZE = 128
# How many images a run of default length trains on, and the bounds on its epochs.
EFFORT = {"cpu": (9_000, 3, 30), "gpu": (60_000, 10, 60)}
SCRATCH_EFFORT = 3
# A time budget is used up, unless the data is so small that this many default runs fit in it.
BUDGET_EFFORT = 10


def resolve(
    spec: JobSpec, manifest: Manifest[str], device: torch.device, context: RunContext
) -> JobSpec:
    on_cpu = device.type == "cpu"
    network = settle_pretrained(spec.network.with_defaults(backbone=DEFAULT_BACKBONE), context)
    pretrained = bool(network.pretrained)
    network = network.with_defaults(head="multi_stage", frozen_stages=int(pretrained and on_cpu))
    train = spec.train.with_defaults(
        normalize="backbone" if pretrained else "dataset",
        fit_head_first=pretrained and not spec.recipe,
        class_balance=0.5,
        label_smoothing=0.0,
    )
    train = _with_sizes(train, network, manifest, on_cpu)
    train = _with_length(train, len(manifest.of("train")), pretrained, on_cpu)
    train = _with_optimiser(train, network)
    augment = train.augment.with_defaults(
        horizontal_flip=0.5, vertical_flip=0.0, warp=0.5, rotation=15.0, zoom=0.15, shift=0.05,
        brightness=0.2, contrast=0.2, saturation=0.1, hue=0.0, blur=0.0,
    )  # fmt: skip
    return spec.replace(network=network, train=train.replace(augment=augment))


def _with_sizes(
    train: TrainSpec, network: NetworkSpec, manifest: Manifest[str], on_cpu: bool
) -> TrainSpec:
    assert network.backbone
    published = published_config(network.backbone)
    side = median(math.sqrt(math.prod(sample.shape)) for sample in manifest.of("train"))
    # Pretrained filters expect objects of some size, so small images are enlarged for them.
    wanted = max(96, 2 * side) if network.pretrained else max(32, side)
    if on_cpu:
        wanted = min(wanted, CPU_SIZE if network.pretrained else SCRATCH_CPU_SIZE)
    fitting = min(published.input_size[-1], 32 * math.ceil(wanted / 32))
    fixed = published.fixed_input_size
    size = train.image_size or (published.input_size[-1] if fixed else fitting)
    start = train.start_image_size or size
    if start > size or (fixed and start != size):
        rule = f"must equal, for {network.backbone}," if fixed else "must not exceed"
        raise InvalidInput("invalid_spec", f"train.start_image_size {rule} image_size ({size}).")
    return train.replace(image_size=size, start_image_size=start)


def _with_length(train: TrainSpec, images: int, pretrained: bool, on_cpu: bool) -> TrainSpec:
    seen, fewest, most = EFFORT["cpu" if on_cpu else "gpu"]
    epochs = min(max(math.ceil(seen / images), fewest), most)
    epochs *= (1 if pretrained else SCRATCH_EFFORT) * (BUDGET_EFFORT if train.max_minutes else 1)
    train = train.with_defaults(epochs=epochs, batch_size=min(32, max(4, images // 4)))
    assert train.epochs
    # Each validation also writes a checkpoint, which would outweigh epochs of a few steps.
    return train.with_defaults(eval_interval=max(1, min(500 // images, train.epochs // 10)))


def _with_optimiser(train: TrainSpec, network: NetworkSpec) -> TrainSpec:
    assert network.backbone
    train = train.with_defaults(optimizer="adamw")
    # Of the pretrained families only ResNets, with their batch norms, bear a high rate.
    robust = not network.pretrained or "resnet" in network.backbone or "resnext" in network.backbone
    sgd = train.optimizer == "sgd"
    return train.with_defaults(
        lr=(1e-3 if robust else 1e-4) * (20 if sgd else 1),
        weight_decay=1e-4 if sgd else 0.05,
        schedule="one_cycle",
        warmup=0.2,
        clip_norm=5.0,
        ema_decay=0.0,
    )
