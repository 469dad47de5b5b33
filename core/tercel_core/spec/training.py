"""The network, the optimisation and the augmentation of a training job."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from tercel_core.errors import did_you_mean
from tercel_core.spec.base import SpecPart
from tercel_core.spec.metrics import HIGHER_IS_BETTER
from tercel_core.spec.passes import MOST_PASSES

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
OptimizerName = Literal["adamw", "muon", "sgd"]
PrecisionName = Literal["auto", "fp32", "bf16", "fp16"]
Plane = Literal["axial", "coronal", "sagittal"]
Positive = Annotated[float, Field(ge=1e-6, le=1e6)]
Side = Annotated[int, Field(ge=4, le=4096)]
ScheduleName = Literal["cosine", "one_cycle", "polynomial", "constant"]


def _known_metric(name: str) -> str:
    if name not in HIGHER_IS_BETTER:
        hint = did_you_mean(name, HIGHER_IS_BETTER) or f" Use {', '.join(HIGHER_IS_BETTER)}."
        raise ValueError(f"unknown metric {name!r}.{hint}")
    return name


def _plain_backbone_name(name: str) -> str:
    if name.startswith(".") or not all(c.isascii() and (c.isalnum() or c in "._-") for c in name):
        raise ValueError("give a timm model's name, such as 'resnet18.a1_in1k', not a path or URL")
    return name


def _each_once(values: list[int]) -> list[int]:
    return sorted(set(values))


Metric = Annotated[str, AfterValidator(_known_metric)]
Backbone = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_plain_backbone_name)]


class NetworkSpec(SpecPart):
    backbone: Backbone | None = Field(
        None, description="Any timm model's name; for segmentation also 'light_unet'."
    )
    pretrained: bool | None = Field(
        None, description="Left out: pretrained where weights can be had, else with a warning not."
    )
    frozen_stages: int | None = Field(
        None, ge=0, le=100, description="Leading backbone stages, with the stem, that never train."
    )
    head: Literal["multi_stage", "plain"] | None = Field(
        None, description="Classify from pooled features of several stages, or of the last alone."
    )
    dimensions: Literal[2, 3] | None = Field(None, description="Segment slices, or 3D patches.")
    width: int | None = Field(
        None, ge=4, le=256, description="Channels at a U-Net's finest level, or in a detector."
    )
    context_slices: int | None = Field(
        None, ge=0, le=16, description="Neighbours on each side that a 2D network also sees."
    )
    head_depth: int | None = Field(None, ge=0, le=8, description="Layers in a detector's head.")
    strides: Annotated[list[Literal[4, 8, 16, 32]], AfterValidator(_each_once)] | None = Field(
        None, min_length=1, description="The pyramid's levels that detect; 4 finds tiny objects."
    )


class AugmentSpec(SpecPart):
    """Probabilities, and the largest change that is drawn."""

    horizontal_flip: Share | None = None
    vertical_flip: Share | None = None
    quarter_turn: Share | None = Field(
        None, description="The share that is turned by right angles and flipped, and not warped."
    )
    warp: Share | None = Field(None, description="The share that is rotated, zoomed and shifted.")
    rotation: float | None = Field(None, ge=0, le=180, description="Degrees either way.")
    zoom: float | None = Field(None, ge=0, le=0.9)
    shift: float | None = Field(None, ge=0, le=0.5, description="A share of the side.")
    brightness: Share | None = None
    contrast: Share | None = None
    saturation: Share | None = None
    hue: float | None = Field(None, ge=0, le=0.5)
    blur: Share | None = None
    mosaic: Share | None = Field(None, description="The share that is four images in one.")
    fog: Share | None = Field(None, description="The share that gets synthetic fog.")


class TrainSpec(SpecPart):
    epochs: Count | None = None
    max_steps_per_epoch: Count | None = None
    max_minutes: float | None = Field(
        None, gt=0, le=1e6, description="Running time, with scoring; the schedule is fitted to it."
    )
    batch_size: int | None = Field(None, ge=1, le=65536, description="Samples per optimiser step.")
    accumulation: int = Field(1, ge=1, le=MOST_PASSES, description="Passes for each batch.")
    image_size: int | None = Field(None, ge=16, le=4096)
    start_image_size: int | None = Field(
        None, ge=16, le=4096, description="Training starts at this size and grows to image_size."
    )
    patch_size: list[Side] | None = Field(None, min_length=2, max_length=3)
    spacing: list[Positive] | None = Field(
        None,
        min_length=2,
        max_length=3,
        description="Millimetres, or pixels, for each voxel of a patch.",
    )
    plane: Plane | None = Field(None, description="How volumes are sliced.")
    normalize: Literal["backbone", "imagenet", "dataset", "none", "zscore", "ct"] | None = None
    window: tuple[float, float] | None = Field(None, description="For 'ct', in Hounsfield units.")
    augment: AugmentSpec = AugmentSpec()
    seed: int = Field(0, ge=0, lt=2**32)
    precision: PrecisionName = "auto"
    devices: int = Field(1, ge=1, le=64, description="GPUs, or CPU processes, of one machine.")
    compile: bool | None = Field(None, description="Left out: for long runs on a GPU.")
    loader_workers: int | None = Field(None, ge=0, le=64, description="Threads that fetch batches.")

    optimizer: OptimizerName | None = None
    lr: float | None = Field(None, gt=0, le=1e30)
    backbone_lr: float | None = Field(
        None, gt=0, le=1, description="The backbone's rate, as a share of lr."
    )
    momentum: float = Field(0.9, ge=0, lt=1, description="Also AdamW's first beta.")
    nesterov: bool = False
    weight_decay: float | None = Field(None, ge=0, le=100)
    schedule: ScheduleName | None = None
    warmup: float | None = Field(None, ge=0, lt=1, description="A share of the run.")
    final_lr: Share = Field(0.0, description="The last rate, as a share of lr.")
    clip_norm: float | None = Field(None, ge=0, description="0 switches clipping off.")
    ema_decay: float | None = Field(None, ge=0, lt=1, description="0 switches the average off.")
    ema_warmup: Count | None = Field(
        None, description="Steps over which the decay rises, as 1 - exp(-step / ema_warmup)."
    )
    label_smoothing: float | None = Field(None, ge=0, lt=1)
    class_balance: Share | None = Field(
        None, description="0 draws classes as often as they occur, 1 draws all equally often."
    )
    fit_head_first: bool | None = None
    frozen_statistics: bool | None = Field(
        None, description="Batch norms keep the means and variances that they start with."
    )
    foreground_share: Share | None = Field(None, description="Patches that are put on a structure.")
    cross_entropy_weight: float | None = Field(None, ge=0, le=1e3)
    dice_weight: float | None = Field(None, ge=0, le=1e3)
    class_weights: list[Positive] | None = Field(None, description="Within the cross-entropy.")
    dehaze_weight: float | None = Field(None, ge=0, le=1e3, description="0 is no dehazing head.")
    frozen_share: Share | None = Field(None, description="Of the run, with the backbone frozen.")
    preview_interval: Count | None = Field(None, description="Steps between pictures of a batch.")

    eval_interval: Count | None = Field(None, description="Epochs between validations.")
    checkpoint_interval: Count | None = Field(None, description="Keep every Nth epoch's state.")
    monitor: Metric | None = Field(None, description="Ranks checkpoints; ties go by loss.")
    patience: Count | None = Field(None, description="End after so many validations with no gain.")
    good_enough: float | None = Field(
        None, ge=0, le=1e6, description="From this score on, end at a validation with no gain."
    )
