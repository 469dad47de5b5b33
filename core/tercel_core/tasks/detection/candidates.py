"""The detectors that compete. docs/candidates.md explains the order."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tercel_core.backbones.published import DEFAULT_BACKBONE, DINO_BASE, DINO_SMALL
from tercel_core.tasks.detection.tiled_defaults import wanted_size as tiled_size
from tercel_core.tasks.detection.transformer_defaults import SMALLEST_SIZE, USUAL_SIZE, wanted_size
from tercel_core.tasks.search import Proposal, Search

PATCH, SIZE_STEP = 14, 28
RESNET = {"backbone": DEFAULT_BACKBONE}
BRIEF = "ResNet-18, briefly"
# The first model trains for so long, or without a budget for so many steps.
BRIEF_SECONDS, BRIEF_STEPS = 25.0, 150
# The shares of the spare time that the first view's maps, and all views' maps, may take.
FIRST_VIEW_SHARE, VIEWS_SHARE, MOST_VIEWS = 0.6, 0.7, 4
# Reading, warping and storing come on top of a pass.
MARGIN = 1.15
# Below this share of the size that the objects call for, the transformer is too coarse.
LEAST_OF_WANTED = 0.5
# Without a budget, the maps of more images would take longer than a whole run of ResNet-18.
MOST_STORED_IMAGES = 3000
FEWEST_SECONDS = 60.0
# The first model's size, and those that ResNet-18 falls back on under a limit on latency.
SMALLER_SIZES = (256, 192, 128)


def propose(search: Search) -> Proposal | None:
    if search.spec.max_latency_ms:
        return search.first_untried(_limited(search))
    return search.first_untried(_on_cpu(search) if search.device.type == "cpu" else _on_gpu(search))


def _on_cpu(search: Search) -> Iterator[Proposal]:
    if not search.tried:
        if _frozen(search, search.seconds_left - BRIEF_SECONDS):
            yield _brief(search, size=SMALLER_SIZES[0])
        return
    if frozen := len(search.tried) == 1 and _frozen(search, search.seconds_left):
        yield frozen
    is_behind = search.leader and search.leader.name == BRIEF
    if is_behind and search.seconds_left > FEWEST_SECONDS:
        yield Proposal("fine-tuned ResNet-18", RESNET)


def _on_gpu(search: Search) -> Iterator[Proposal]:
    if not (search.tried or search.has_weights(DINO_SMALL)):
        return
    yield _brief(search)
    if search.seconds_left > FEWEST_SECONDS:
        large = search.has_budget and search.seconds_left > 30 * FEWEST_SECONDS
        backbone = DINO_BASE if large and search.has_weights(DINO_BASE) else DINO_SMALL
        yield Proposal("fine-tuned DINOv2", {"backbone": backbone})


def _limited(search: Search) -> Iterator[Proposal]:
    """A brief run finds the size that fits. A transformer that is too slow can still teach."""
    if not (leader := search.leader):
        yield _brief(search)
        for size in () if search.spec.train.image_size else SMALLER_SIZES:
            yield _brief(search, f"{BRIEF}, at {size} pixels", size)
        return
    teaches = bool(search.spec.unlabelled)
    seconds = search.seconds_left / 2 if teaches else search.seconds_left
    if leader.name.startswith(BRIEF) and (frozen := _frozen(search, seconds)):
        yield replace(
            frozen, may_teach=teaches, seconds=seconds if search.has_budget and teaches else None
        )
    if leader.name.startswith(BRIEF) and search.seconds_left > BRIEF_SECONDS:
        best = max(search.tried, key=search.score)
        teacher = best.name if teaches and best.is_too_slow else None
        yield Proposal(
            "fine-tuned ResNet-18", RESNET, {"image_size": leader.image_size}, teacher=teacher
        )


def _brief(search: Search, name: str = BRIEF, size: int | None = None) -> Proposal:
    epochs, seconds = (4, BRIEF_SECONDS) if search.has_budget else (1, None)
    length = {"epochs": epochs, "eval_interval": epochs, "max_steps_per_epoch": BRIEF_STEPS}
    return Proposal(name, RESNET, length | {"image_size": size}, seconds)


def _frozen(search: Search, seconds: float) -> Proposal | None:
    """At the largest size, and then with the most views, that leave the head time to train."""
    samples, counts = search.manifest.of("train"), search.manifest.counts()
    given, wanted = search.spec.train.image_size, wanted_size(samples, PATCH)
    if tiled_size(samples, USUAL_SIZE["cpu"], search.device):
        return None
    proposal = Proposal("frozen DINOv2", {"backbone": DINO_SMALL})
    if not search.has_budget:
        fits = len(samples) <= MOST_STORED_IMAGES
        return proposal if fits and search.has_weights(DINO_SMALL) else None
    aspect = float(np.median([min(s.shape) / max(s.shape) for s in samples]))
    least = max(SMALLEST_SIZE, round(LEAST_OF_WANTED * wanted))
    for size in [given] if given else range(wanted, least - 1, -SIZE_STEP):
        timed = partial(search.seconds_per_image, DINO_SMALL, size, round(size * aspect))
        view = MARGIN * counts["train"] * timed(is_training=True)
        validation = MARGIN * counts["val"] * timed()
        spare = seconds - search.closing_seconds(timed())
        if view + validation <= FIRST_VIEW_SHARE * spare:
            views = int((VIEWS_SHARE * spare - validation) / view)
            train = {"image_size": size, "stored_views": min(views, MOST_VIEWS)}
            return replace(proposal, train=train) if search.has_weights(DINO_SMALL) else None
    return None
