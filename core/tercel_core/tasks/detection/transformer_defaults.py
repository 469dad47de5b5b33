"""Detection's choices where the backbone is a plain transformer."""

import math
from collections import Counter

import numpy as np

from tercel_core.backbones.backbone import MAIN_STAGES, family_of
from tercel_core.data.boxes import Boxes
from tercel_core.data.manifest import Sample
from tercel_core.errors import InvalidInput
from tercel_core.tasks.defaults import steps_per_epoch, with_epochs
from tercel_core.tasks.detection.schema import BoxNetwork, BoxTrain

SIMPLE_PYRAMID = "simple_pyramid"
# Nine objects in ten, and half of each class, get this many patches a side, within these sizes.
SMALL_OBJECT, FEWEST_OF_A_CLASS = 2.0, 10
SMALLEST_SIZE, USUAL_SIZE, LARGEST_SIZE = 224, {"cpu": 448, "gpu": 672}, 672
# A stored map has seen the whole image, so a crop of it can be small, and smaller than an object.
CROP_CELLS, CROP_OF_OBJECT = 12, 0.9
STEPS, STEPS_BETWEEN_VALIDATIONS = 3000, 1500
MOST_EPOCHS = 150
HEAD_RATE, BATCH = 2e-2, 12


def resolve(
    network: BoxNetwork, train: BoxTrain, samples: list[Sample[Boxes]], hardware: str
) -> tuple[BoxNetwork, BoxTrain]:
    name, stages = str(network.backbone), min(len(network.blocks or ()), MAIN_STAGES)
    patch, is_hazy = family_of(name).patch_size(name) or 0, train.dehaze_weight or train.augment.fog
    if train.dehaze_weight:
        raise InvalidInput("invalid_spec", "train.dehaze_weight needs the architecture 'pyramid'.")
    # A GPU trains the last blocks too.
    frozen = MAIN_STAGES if hardware == "cpu" else stages - 1
    network = network.with_defaults(frozen_stages=frozen if network.pretrained else 0)
    can_store = (network.frozen_stages or 0) >= stages and not is_hazy
    train = train.with_defaults(stored_views=int(can_store and hardware == "cpu"))
    if train.stored_views and not can_store:
        raise not_storable()
    train = train.with_defaults(image_size=min(wanted_size(samples, patch), USUAL_SIZE[hardware]))
    shapes = np.array([sample.shape for sample in samples])
    cells = train.image_size * np.quantile(shapes / shapes.max(1)[:, None], 0.75, axis=0) / patch
    if train.stored_views:
        large = train.image_size * np.quantile(object_sides(samples).max(1), 0.9) / patch
        cells = np.minimum(cells, max(CROP_CELLS, CROP_OF_OBJECT * large))
        train = _for_a_head(train, len(samples))
    return network, train.with_defaults(patch_size=[patch * max(1, round(n)) for n in cells])


def wanted_size(samples: list[Sample[Boxes]], patch: int) -> int:
    """A transformer's cells are coarse, so enlarging an image a little still helps."""
    sides = object_sides(samples).prod(1) ** 0.5
    labels = np.array([box.label for sample in samples for box in sample.target.boxes])
    # A rare class of small objects counts as much in mAP as a common one.
    classes = (name for name, count in Counter(labels).items() if count >= FEWEST_OF_A_CLASS)
    small = min([np.quantile(sides, 0.1), *(np.median(sides[labels == name]) for name in classes)])
    native = np.median([max(sample.shape) for sample in samples])
    size = np.clip(min(SMALL_OBJECT * patch / small, 1.5 * native), SMALLEST_SIZE, LARGEST_SIZE)
    return int(2 * patch * round(size / (2 * patch)))


def object_sides(samples: list[Sample[Boxes]]) -> np.ndarray:
    """Widths and heights, as shares of their images' longer sides."""
    shares = [
        (s.target.corners()[:, 2:] - s.target.corners()[:, :2]) / max(s.shape) for s in samples
    ]
    sides = np.concatenate([*shares, np.zeros((0, 2))])
    return sides if len(sides) else np.ones((1, 2))


def not_storable() -> InvalidInput:
    return InvalidInput(
        "invalid_spec",
        f"train.stored_views needs the architecture '{SIMPLE_PYRAMID}' with network.frozen_stages "
        f"at {MAIN_STAGES}, and no fog. Change or drop the field.",
    )


def _for_a_head(train: BoxTrain, images: int) -> BoxTrain:
    train = train.with_defaults(batch_size=max(BATCH, train.ranks), ema_decay=0.995)
    if train.optimizer != "sgd":
        train = train.with_defaults(
            optimizer="muon", lr=HEAD_RATE, warmup=0.05, schedule="polynomial"
        )
    steps = steps_per_epoch(train, images)
    epochs = min(math.ceil(STEPS / steps), MOST_EPOCHS)
    return with_epochs(train, steps, epochs, STEPS_BETWEEN_VALIDATIONS)
