"""Segmentation's spec fields, metrics and answer."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tercel_core.spec.common import CommonSpec
from tercel_core.spec.predictions import ImageAnswer, JoinedFiles
from tercel_core.spec.tasks import TaskSchema
from tercel_core.spec.training import Plane, Share
from tercel_core.tasks.segmentation.recipes import RECIPES
from tercel_core.tasks.shared_fields import DenseNetwork, PatchTrain, StoredTrain, WarpAugment

Positive = Annotated[float, Field(ge=1e-6, le=1e6)]


class MaskNetwork(DenseNetwork):
    dimensions: Literal[2, 3] | None = Field(None, description="Segment slices, or 3D patches.")
    context_slices: int | None = Field(
        None, ge=0, le=16, description="Neighbours on each side that a 2D network also sees."
    )
    mirror_averaging: bool | None = Field(
        None, description="Answers average the input's logits and its mirror image's."
    )


class MaskTrain(PatchTrain, StoredTrain):
    augment: WarpAugment = WarpAugment()
    spacing: list[Positive] | None = Field(
        None,
        min_length=2,
        max_length=3,
        description="Millimetres, or pixels, for each voxel of a patch.",
    )
    plane: Plane | None = Field(None, description="How volumes are sliced.")
    window: tuple[float, float] | None = Field(None, description="For 'ct', in Hounsfield units.")
    foreground_share: Share | None = Field(None, description="Patches that are put on a structure.")
    cross_entropy_weight: float | None = Field(None, ge=0, le=1e3)
    dice_weight: float | None = Field(None, ge=0, le=1e3)
    class_weights: list[Positive] | None = Field(None, description="Within the cross-entropy.")


class MaskSpec(CommonSpec):
    network: MaskNetwork = MaskNetwork()
    train: MaskTrain = MaskTrain()

    @model_validator(mode="after")
    def _mask_fields_agree(self) -> Self:
        if self.train.window and self.train.window[0] >= self.train.window[1]:
            raise ValueError("train.window: give the lower value first, as in [-125, 275]")
        if self.train.cross_entropy_weight == self.train.dice_weight == 0:
            raise ValueError("train: cross_entropy_weight and dice_weight cannot both be 0")
        return self


class MaskPrediction(ImageAnswer):
    classes: list[str] = Field(description="A mask's values are indices into this list.")
    mask_png: str | None = Field(None, description="For an image; base64.")
    mask_nifti: str | None = Field(None, description="For a volume; base64 .nii.gz on its grid.")
    areas: dict[str, int] = Field({}, description="Each class's pixels, or a volume's voxels.")
    sizes: dict[str, float] | None = Field(None, description="The same in `size_unit`.")
    size_unit: Literal["mm2", "mm3"] | None = Field(None, description="If the file has a spacing.")
    files: JoinedFiles = None


SCHEMA = TaskSchema(
    "One label for each pixel or voxel.",
    "masks",
    MaskSpec,
    MaskPrediction,
    metrics={"dice": True, "iou": True, "hd95": False, "loss": False},
    corrections=("annotate",),
    normalisations=(*TaskSchema.normalisations, "zscore", "ct"),
    dataset_fields=("mask_folder", "mask_values"),
    recipes=RECIPES,
)
