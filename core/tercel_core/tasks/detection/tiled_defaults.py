"""Whether a data set needs tiles, and at which size."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import torch

from tercel_core.backbones.timing import seconds_per_image
from tercel_core.context import Workspace
from tercel_core.data.boxes import Boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import InvalidInput
from tercel_core.tasks.defaults import hardware_of
from tercel_core.tasks.detection.schema import BoxSpec
from tercel_core.tasks.detection.tiled_training import in_tiles
from tercel_core.tasks.detection.tiles import count_tiles

Resolve = Callable[[BoxSpec, Manifest[Boxes], torch.device, Workspace], BoxSpec]
# Photos are tiled so that all but the smallest tenth of the objects have this many pixels a side.
SMALL_OBJECT = {"cpu": 16, "gpu": 24}
# Below the first size, tiles gain too little over the whole photo for what they cost.
TILED_SIZES = {"cpu": (1024, 2048), "gpu": (2048, 6144)}
MOST_TILES_ACROSS = 16
# A run scores its validation split about this often, and may spend this share of its budget so.
VALIDATION_PASSES, SCORING_SHARE = 4, 0.4


def with_tiles(
    resolve: Resolve,
    spec: BoxSpec,
    manifest: Manifest[Boxes],
    device: torch.device,
    context: Workspace,
) -> BoxSpec:
    """Choose `tiled_size`. Where there are tiles, `resolve` fits the other fields to them."""
    whole = resolve(spec, manifest, device, context)
    tile, size = whole.train.image_size, spec.train.tiled_size
    assert tile
    if size is None and not spec.recipe:
        size = wanted_size(manifest.of("train"), tile, device)
        if size and spec.train.max_minutes and device.type == "cpu":
            size = _within_budget(size, whole, manifest, context)
    if not size:
        return whole
    if not tile < size <= MOST_TILES_ACROSS * tile:
        raise InvalidInput(
            "invalid_spec",
            f"train.tiled_size must be over train.image_size, which is {tile}, and at most "
            f"{MOST_TILES_ACROSS} times that. 0 switches tiles off.",
        )
    train = spec.train.replace(image_size=tile, tiled_size=size)
    tiled = spec.replace(network=whole.network, train=train)
    return resolve(tiled, in_tiles(manifest, train), device, context)


def wanted_size(samples: list[Sample[Boxes]], tile: int, device: torch.device) -> int | None:
    """The longer side at which small objects can be seen, if that takes tiles."""
    hardware = hardware_of(device)
    shares, longer = [], []
    for sample in samples:
        for box in (box for box in sample.target.boxes if not box.ignored):
            side = ((box.xmax - box.xmin) * (box.ymax - box.ymin)) ** 0.5
            shares.append(side / max(sample.shape))
            longer.append(max(sample.shape))
    if not shares:
        return None
    small = np.quantile(shares, 0.1)
    # Enlarging adds nothing, so the photos that hold the small objects set a limit.
    size = min(SMALL_OBJECT[hardware] / small, np.median(np.array(longer)[shares <= small]))
    least, most = TILED_SIZES[hardware]
    size = min(round(size), most, MOST_TILES_ACROSS * tile)
    return size if size >= max(least, 2 * tile) else None


def _within_budget(size: int, whole: BoxSpec, manifest: Manifest[Boxes], context: Workspace) -> int:
    """Fewer tiles, down to two across, where scoring them would leave no time to train."""
    tile, minutes = whole.train.image_size, whole.train.max_minutes
    assert tile
    assert minutes
    seconds = seconds_per_image(str(whole.network.backbone), tile, tile, torch.device("cpu"))
    scored = VALIDATION_PASSES * manifest.of("val") + manifest.of("test")
    shapes = Counter(sample.shape for sample in scored)

    def is_affordable(side: int) -> bool:
        tiles = sum(n * count_tiles(shape, tile, side) for shape, n in shapes.items())
        return tiles * seconds <= SCORING_SHARE * 60 * minutes

    chosen = next(filter(is_affordable, range(size, 2 * tile, -tile // 8)), 2 * tile)
    if chosen < size:
        context.warn(
            "tiles_limited",
            f"The objects are small enough for a train.tiled_size of {size}, but it is {chosen}, "
            "as scoring more tiles would take too much of the budget. Raise train.max_minutes.",
        )
    return chosen
