"""Detection's spec fields, metrics and answer."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from tercel_core.spec.common import CommonSpec, OnlyFor
from tercel_core.spec.predictions import FoundBox, ImageAnswer
from tercel_core.spec.tasks import TaskSchema
from tercel_core.spec.training import AugmentSpec, Share
from tercel_core.tasks.detection.recipes import RECIPES
from tercel_core.tasks.shared_fields import BalancedTrain, DenseNetwork, PatchTrain, StoredTrain

Strides = Annotated[list[Literal[4, 8, 16, 32]], AfterValidator(lambda given: sorted(set(given)))]


class BoxNetwork(DenseNetwork):
    head_depth: int | None = Field(None, ge=0, le=8, description="Layers in a detector's head.")
    strides: Strides | None = Field(
        None, min_length=1, description="The pyramid's levels that detect; 4 finds tiny objects."
    )


class BoxAugment(AugmentSpec):
    mosaic: Share | None = Field(None, description="The share that is four images in one.")
    fog: Share | None = Field(None, description="The share that gets synthetic fog.")


class BoxTrain(BalancedTrain, PatchTrain, StoredTrain):
    augment: BoxAugment = BoxAugment()
    tiled_size: int | None = Field(
        None,
        ge=0,
        le=8192,
        description="The longer side at which a photo is cut into tiles of image_size; 0 is never.",
    )
    dehaze_weight: float | None = Field(None, ge=0, le=1e3, description="0 is no dehazing head.")
    frozen_share: Share | None = Field(None, description="Of the run, with the backbone frozen.")


class BoxSpec(CommonSpec):
    network: BoxNetwork = BoxNetwork()
    train: BoxTrain = BoxTrain()
    fog: Annotated[list[Share] | None, OnlyFor("evaluate")] = Field(
        None, max_length=20, description="Detection: also score under fog of these densities."
    )


class BoxPrediction(ImageAnswer):
    boxes: list[FoundBox] = Field(description="The highest score first.")


SCHEMA = TaskSchema(
    "A box and a label for each object.",
    "boxes",
    BoxSpec,
    BoxPrediction,
    metrics={"map": True, "map50": True},
    corrections=("accept_box", "reject_box", "annotate"),
    recipes=RECIPES,
)
