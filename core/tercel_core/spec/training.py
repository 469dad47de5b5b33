"""The fields of `network` and `train` that every task has. A task's schema adds its own."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tercel_core.spec.base import SpecPart, Text
from tercel_core.spec.passes import MOST_PASSES

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
OptimizerName = Literal["adamw", "muon", "sgd"]
PrecisionName = Literal["auto", "fp32", "bf16", "fp16"]
Plane = Literal["axial", "coronal", "sagittal"]
ScheduleName = Literal["cosine", "one_cycle", "polynomial", "constant"]


def _plain_backbone_name(name: str) -> str:
    if name.startswith(".") or not all(c.isascii() and (c.isalnum() or c in "._-") for c in name):
        raise ValueError("give a timm model's name, such as 'resnet18.a1_in1k', not a path or URL")
    return name


Backbone = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_plain_backbone_name)]


class NetworkSpec(SpecPart):
    architecture: str | None = Field(None, description="One of those that GET /tasks lists.")
    settings: dict[str, Any] | None = Field(None, description="An added architecture's own.")
    backbone: Backbone | None = Field(
        None, description="Any timm model's name; for segmentation also 'light_unet'."
    )
    pretrained: bool | None = Field(
        None, description="Left out: pretrained where weights can be had, else with a warning not."
    )
    weights: Text | None = Field(
        None, description="A safetensors file in a data root, in place of the published weights."
    )
    blocks: list[Count] | None = Field(
        None, min_length=1, max_length=8, description="A transformer's blocks that give its maps."
    )
    frozen_stages: int | None = Field(
        None, ge=0, le=100, description="Leading backbone stages, with the stem, that never train."
    )

    @model_validator(mode="before")
    @classmethod
    def _own_weights_are_pretrained(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and given.get("weights")):
            return given
        if not given.get("backbone"):
            raise ValueError("weights need network.backbone; name the timm model that they are for")
        return given | {"pretrained": True} if given.get("pretrained") is None else given

    @model_validator(mode="after")
    def _own_weights_are_used(self) -> Self:
        if self.weights and not self.pretrained:
            raise ValueError("weights are not loaded if pretrained is false; drop one of the two")
        return self


class AugmentSpec(SpecPart):
    """Probabilities, and the largest change that is drawn."""

    horizontal_flip: Share | None = None
    vertical_flip: Share | None = None
    zoom: float | None = Field(None, ge=0, le=0.9)
    brightness: Share | None = None
    contrast: Share | None = None
    saturation: Share | None = None
    hue: float | None = Field(None, ge=0, le=0.5)
    blur: Share | None = None


class TrainSpec(SpecPart):
    epochs: Count | None = None
    max_steps_per_epoch: Count | None = None
    max_minutes: float | None = Field(
        None, gt=0, le=1e6, description="Running time, with scoring; the schedule is fitted to it."
    )
    batch_size: int | None = Field(None, ge=1, le=65536, description="Samples per optimiser step.")
    accumulation: int = Field(1, ge=1, le=MOST_PASSES, description="Passes for each batch.")
    image_size: int | None = Field(None, ge=16, le=4096)
    normalize: Literal["backbone", "imagenet", "dataset", "none", "zscore", "ct"] | None = None
    augment: AugmentSpec = AugmentSpec()
    seed: int = Field(0, ge=0, lt=2**32)
    precision: PrecisionName = "auto"
    devices: int = Field(1, ge=1, le=64, description="GPUs, or CPU processes, of one machine.")
    nodes: int | None = Field(None, ge=1, le=64, description="Workers, each with `devices`.")
    compile: bool | None = Field(None, description="Left out: for long runs on a GPU.")
    loader_workers: int | None = Field(None, ge=0, le=64, description="Threads that fetch batches.")

    optimizer: OptimizerName | None = None
    lr: float | None = Field(None, gt=0, le=1e30)
    backbone_lr: float | None = Field(
        None, gt=0, le=1, description="The backbone's rate, as a share of lr."
    )
    layer_decay: float | None = Field(
        None, gt=0, le=1, description="A transformer block's rate, as a share of the next one's."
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

    eval_interval: Count | None = Field(None, description="Epochs between validations.")
    checkpoint_interval: Count | None = Field(None, description="Keep every Nth epoch's state.")
    monitor: str | None = Field(None, description="Ranks checkpoints; ties go by loss.")
    patience: Count | None = Field(None, description="End after so many validations with no gain.")
    good_enough: float | None = Field(
        None, ge=0, le=1e6, description="From this score on, end at a validation with no gain."
    )

    @property
    def ranks(self) -> int:
        return self.devices * (self.nodes or 1)
