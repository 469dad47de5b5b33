"""Chooses the resolution that a network works at, and the size of its patches."""

import math

import numpy as np

from tercel_core.backbones.backbone import family_of
from tercel_core.errors import InvalidInput
from tercel_core.tasks.segmentation.network import encoder_stride, halvings
from tercel_core.tasks.segmentation.preprocess import resampled_shape
from tercel_core.tasks.segmentation.profile import Profile
from tercel_core.tasks.segmentation.schema import MaskNetwork, MaskTrain
from tercel_core.tasks.segmentation.settings import LIGHT_UNET

# The most pixels in a patch, by dimensions and device.
PATCH_VOXELS = {(2, "cpu"): 192**2, (2, "gpu"): 512**2, (3, "cpu"): 40**3, (3, "gpu"): 112**3}
# A transformer's maps are coarse, and its cost grows faster than its input.
TRANSFORMER_SIDE = {"cpu": 224, "gpu": 448}
# Shrinking stops where the finest class would get thinner than this many pixels.
THINNEST = 5.0
# A slice or a volume is shrunk until a patch covers this share of each side, if THINNEST allows.
CONTEXT = 0.5


def fits_3d(profile: Profile, train: MaskTrain, hardware: str) -> bool:
    """3D pays where a patch sees much of a volume whose slices are close together."""
    shape = np.median(profile.shapes(train.plane), 0)
    spacing = np.median(profile.spacings(train.plane), 0)
    is_small = shape.prod() <= PATCH_VOXELS[3, hardware] / CONTEXT**3 or hardware == "gpu"
    return bool(is_small and shape[0] >= 16 and spacing[0] <= 3 * spacing[1:].min())


def with_layout(
    train: MaskTrain, network: MaskNetwork, profile: Profile, hardware: str
) -> MaskTrain:
    assert network.dimensions
    assert network.backbone
    dimensions, is_light = network.dimensions, network.backbone == LIGHT_UNET
    fixed = None if is_light else family_of(network.backbone).fixed_size(network.backbone)
    side = fixed or (TRANSFORMER_SIDE[hardware] if network.blocks else None)
    budget = side**2 if side else PATCH_VOXELS[dimensions, hardware]
    stride = encoder_stride(network.backbone, network.blocks)
    if not (train.image_size or train.patch_size or train.spacing):
        train = train.replace(image_size=_whole_image_size(profile, budget, fixed, stride))
    if train.image_size:
        train = train.with_defaults(patch_size=[train.image_size] * 2)
    else:
        train = train.with_defaults(spacing=_spacing(profile, train, dimensions, budget))
        if len(train.spacing or ()) == dimensions:
            shape = np.median(grid_shapes(profile, train), 0)[-dimensions:]
            train = train.with_defaults(
                patch_size=[fixed] * 2
                if fixed
                else _patch(shape, budget, None if is_light else stride)
            )
    _require_consistent(train, dimensions, is_square=bool(fixed))
    return train


def grid_shapes(profile: Profile, train: MaskTrain) -> list[tuple[int, ...]]:
    shapes, spacings = profile.shapes(train.plane), profile.spacings(train.plane)
    if train.image_size:
        return [(shape[0], train.image_size, train.image_size) for shape in shapes]
    assert train.spacing
    return [resampled_shape(a, b, train.spacing) for a, b in zip(shapes, spacings, strict=True)]


def _whole_image_size(profile: Profile, budget: int, fixed: int | None, stride: int) -> int | None:
    """Photographs come at any scale, and are resized. A scanner's pixels have a fixed size."""
    shapes = profile.shapes(None)
    from_one_scanner = profile.channels == 1 and len(np.unique(shapes, axis=0)) == 1
    if profile.is_volumes or from_one_scanner:
        return None
    side = math.sqrt(np.median(shapes.prod(1)))
    size = fixed or stride * math.ceil(min(side, math.sqrt(budget)) / stride)
    return size if size >= side or profile.thinnest_structure() * size / side >= THINNEST else None


def _spacing(profile: Profile, train: MaskTrain, dimensions: int, budget: int) -> list[float]:
    spacing = np.median(profile.spacings(train.plane), 0)[-dimensions:]
    voxels = np.median(profile.shapes(train.plane)[:, -dimensions:].prod(1))
    wanted = CONTEXT * (voxels / budget) ** (1 / dimensions)
    shrink = 1 if train.patch_size else max(1, min(wanted, profile.thinnest_structure() / THINNEST))
    # Thick slices are coarse enough already.
    return [float(f"{size:.4g}") for size in np.maximum(spacing, shrink * spacing[-2:].min())]


def _patch(shape: np.ndarray, budget: int, stride: int | None) -> list[int]:
    """The typical scan, with its longest sides cut until it fits, in sizes that halve evenly."""
    sides = np.maximum(shape, 4).astype(float)
    while sides.prod() > budget:
        sides[sides.argmax()] *= 0.97
    multiples = [stride] * 2 if stride else [2**n for n in halvings(sides.tolist())]
    return [m * max(1, round(side / m)) for side, m in zip(sides, multiples, strict=True)]


def _require_consistent(train: MaskTrain, dimensions: int, is_square: bool) -> None:
    problem = None
    if train.image_size and (train.spacing or train.patch_size != [train.image_size] * dimensions):
        problem = "train.image_size resizes whole slices; for 3D or patches, drop it"
    elif any(len(given) != dimensions for given in (train.spacing, train.patch_size) if given):
        problem = f"train.patch_size and train.spacing need {dimensions} values, one for each axis"
    elif is_square and len(set(train.patch_size or ())) > 1:
        problem = "train.patch_size must be square for this backbone"
    if problem:
        raise InvalidInput("invalid_spec", f"{problem}.")
