"""Regression's spec fields, metrics and answer."""

from pydantic import Field

from tercel_core.spec.predictions import ImageAnswer
from tercel_core.spec.tasks import TaskSchema
from tercel_core.tasks.shared_fields import PooledSpec
from tercel_core.tasks.whole_image.space import default_space


class ValuePrediction(ImageAnswer):
    value: float = Field(description="In the target's own unit.", examples=[2.3])


SCHEMA = TaskSchema(
    "One number for each image.",
    "numbers",
    PooledSpec,
    ValuePrediction,
    metrics={"mae": False, "spearman": True, "rmse": False},
    corrections=("set_value",),
    space=default_space,
)
