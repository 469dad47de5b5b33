"""Classification's spec fields, metrics and answer."""

from typing import Annotated

from pydantic import Field

from tercel_core.spec.common import OnlyFor
from tercel_core.spec.predictions import ClassScore, ImageAnswer
from tercel_core.spec.tasks import TaskSchema
from tercel_core.tasks.classification.recipes import RECIPES
from tercel_core.tasks.shared_fields import PooledSpec, PooledTrain
from tercel_core.tasks.whole_image.space import default_space


class ClassTrain(PooledTrain):
    label_smoothing: float | None = Field(None, ge=0, lt=1)


class ClassSpec(PooledSpec):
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
    space=default_space,
)
