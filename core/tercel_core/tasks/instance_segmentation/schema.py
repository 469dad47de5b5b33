"""Instance segmentation's spec fields, metrics and answer."""

from pydantic import Field

from tercel_core.spec.common import CommonSpec
from tercel_core.spec.predictions import FoundInstance, ImageAnswer
from tercel_core.spec.tasks import TaskSchema
from tercel_core.tasks.shared_fields import (
    BalancedTrain,
    DenseNetwork,
    PatchTrain,
    StoredTrain,
    WarpAugment,
)


class InstanceTrain(BalancedTrain, PatchTrain, StoredTrain):
    augment: WarpAugment = WarpAugment()
    image_scale: float | None = Field(
        None, ge=0.01, le=8, description="Images are resized by this, or by less to fit image_size."
    )


class InstanceSpec(CommonSpec):
    network: DenseNetwork = DenseNetwork()
    train: InstanceTrain = InstanceTrain()


class InstancePrediction(ImageAnswer):
    instances: list[FoundInstance] = Field(description="The highest score first.")


SCHEMA = TaskSchema(
    "A mask and a label for each object.",
    "instances",
    InstanceSpec,
    InstancePrediction,
    metrics={"mask_map": True, "mask_map50": True},
    corrections=("accept_box", "reject_box", "annotate"),
    dataset_fields=("mask_folder",),
)
