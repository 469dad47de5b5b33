"""Classification's spec fields, metrics and answer."""

from typing import Annotated, Literal

from pydantic import Field

from tercel_core.spec.common import CommonSpec, OnlyFor
from tercel_core.spec.predictions import ClassScore, ImageAnswer
from tercel_core.spec.tasks import TaskSchema
from tercel_core.spec.training import NetworkSpec
from tercel_core.tasks.classification.recipes import RECIPES
from tercel_core.tasks.shared_fields import BalancedTrain, WarpAugment


class ClassNetwork(NetworkSpec):
    head: Literal["multi_stage", "plain"] | None = Field(
        None, description="Classify from pooled features of several stages, or of the last alone."
    )


class ClassTrain(BalancedTrain):
    augment: WarpAugment = WarpAugment()
    start_image_size: int | None = Field(
        None, ge=16, le=4096, description="Training starts at this size and grows to image_size."
    )
    label_smoothing: float | None = Field(None, ge=0, lt=1)
    fit_head_first: bool | None = None
    frozen_statistics: bool | None = Field(
        None, description="Batch norms keep the means and variances that they start with."
    )


class ClassSpec(CommonSpec):
    network: ClassNetwork = ClassNetwork()
    train: ClassTrain = ClassTrain()
    max_error_rate: Annotated[float | None, OnlyFor("train")] = Field(
        None, gt=0, lt=1, description="Classification: /predict abstains to keep errors below it."
    )


class ClassPrediction(ClassScore, ImageAnswer):
    top: list[ClassScore] = Field(description="Up to five classes, the likeliest first.")
    abstain: bool = Field(False, description="False for a model with no tolerated error rate.")
    unfamiliar: bool | None = Field(None, description="Null while the model is still training.")


SCHEMA = TaskSchema(
    "One label for each image.",
    "tags",
    ClassSpec,
    ClassPrediction,
    metrics={"accuracy": True, "macro_f1": True, "top5": True, "loss": False},
    corrections=("relabel",),
    recipes=RECIPES,
)
