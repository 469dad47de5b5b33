"""Anomaly detection's choices for what a spec leaves open."""

import math

import torch

from tercel_core.backbones.backbone import MAIN_STAGES, family_of
from tercel_core.backbones.defaults import with_backbone
from tercel_core.backbones.published import DEFAULT_BACKBONE, DINO_SMALL
from tercel_core.backbones.weights import find_weights
from tercel_core.context import Workspace
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.classes.anomaly_folders import Part
from tercel_core.errors import InvalidInput
from tercel_core.tasks.anomaly.schema import AnomalySpec
from tercel_core.tasks.architecture import with_architecture
from tercel_core.tasks.defaults import hardware_of, median_side, with_optimiser
from tercel_core.tasks.search import Proposal, Search

FALSE_ALARM_RATE = 0.05
SIZE, SMALLEST_SIZE, SIZE_STEP = {"cpu": 252, "gpu": 448}, 112, 28
MEMORY_SIZE = {"cpu": 24_576, "gpu": 65_536}
# A transformer's last blocks know what an object is, and have lost how its surface looks.
DEPTH_SHARE = 2 / 3
# Of a convolutional network's patches.
USUAL_STRIDE = 8
# The share of a budget that all the images' passes may take.
PASSES_SHARE = 0.6


def propose(search: Search) -> Proposal | None:
    """DINOv2 if its weights can be had, at the largest size that there is time for."""
    if (search.tried and not search.tried[-1].is_too_slow) or not search.has_weights(DINO_SMALL):
        return None
    counts, given = search.manifest.counts(), search.spec.train.image_size
    sizes = range(_usual_size(search.manifest, search.device), SMALLEST_SIZE - 1, -SIZE_STEP)

    def fits(size: int) -> bool:
        mixed, exact = (search.seconds_per_image(DINO_SMALL, size, size, m) for m in (True, False))
        seconds = counts["train"] * mixed + (4 * counts["val"] + counts["test"]) * exact
        return seconds <= PASSES_SHARE * search.seconds_left

    affordable = (s for s in sizes if not search.has_budget or s == sizes[-1] or fits(s))
    return search.first_untried(
        Proposal(f"DINOv2 at {size} pixels", {"backbone": DINO_SMALL}, {"image_size": size})
        for size in ([given] if given else affordable)
    )


def resolve(
    spec: AnomalySpec, manifest: Manifest[Part], device: torch.device, context: Workspace
) -> AnomalySpec:
    if spec.init_from:
        raise InvalidInput("invalid_spec", "init_from: a memory is always made anew. Drop it.")
    has_blocks = spec.network.blocks
    if not spec.network.backbone and spec.network.pretrained is not False:
        spec = spec.replace(network=spec.network.replace(backbone=_usual_backbone(context)))
    spec = with_backbone(spec, context)
    network, family = spec.network, family_of(name := str(spec.network.backbone))
    if network.blocks and not has_blocks:
        network = network.replace(blocks=[math.ceil(DEPTH_SHARE * network.blocks[-1])])
    train = spec.train.with_defaults(
        image_size=family.fixed_size(name) or _usual_size(manifest, device),
        normalize="backbone" if network.pretrained else "dataset",
    )
    cells = math.ceil((train.image_size or 0) / (family.patch_size(name) or USUAL_STRIDE)) ** 2
    size = min(MEMORY_SIZE[hardware_of(device)], cells * len(manifest.of("train")))
    settings = {"memory_size": size} | (network.settings or {})
    network = network.replace(frozen_stages=MAIN_STAGES, settings=settings)
    # No step is taken, but the loop's settings are stated as for any job.
    train = train.with_defaults(epochs=1, batch_size=train.ranks, eval_interval=1)
    train = with_optimiser(train.replace(monitor=_monitor(spec, manifest)), network, 1e-3)
    spec = spec.replace(network=network, train=train).with_defaults(
        false_alarm_rate=FALSE_ALARM_RATE
    )
    return with_architecture(spec, "patch_memory", device)


def _monitor(spec: AnomalySpec, manifest: Manifest[Part]) -> str:
    """Test images choose nothing, so without a fault in validation the planted ones rank models."""
    faults = [s.target for s in manifest.of("val") if s.target.kind != manifest.classes[0]]
    known = {
        "auroc": faults,
        "pixel_auroc": any(part.mask for part in faults),
        "planted_auroc": True,
    }
    if unknown := [metric for metric in spec.require if not known[metric]]:
        raise InvalidInput(
            "invalid_spec",
            f"require.{unknown[0]}: validation has no such faulty images to score it on. Add some "
            "in val/KIND, or require it in an evaluation job, on the test split.",
        )
    return str(spec.train.monitor) if known[str(spec.train.monitor)] else "planted_auroc"


def _usual_backbone(context: Workspace) -> str:
    try:
        find_weights(DINO_SMALL, context.weights)
    except InvalidInput:
        return DEFAULT_BACKBONE
    return DINO_SMALL


def _usual_size(manifest: Manifest[Part], device: torch.device) -> int:
    """Small images are enlarged, but to no more than twice their size."""
    side = median_side(manifest)
    most = SIZE[hardware_of(device)]
    return max(SMALLEST_SIZE, min(most, SIZE_STEP * math.ceil(2 * side / SIZE_STEP)))
