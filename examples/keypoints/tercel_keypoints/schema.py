"""The task's spec fields, metrics and answer. The API imports this, so it must load no torch."""

from pydantic import Field

from tercel_core.spec.common import CommonSpec
from tercel_core.spec.predictions import ImageAnswer
from tercel_core.spec.tasks import TaskSchema
from tercel_core.spec.training import TrainSpec


class PointTrain(TrainSpec):
    hit_radius: float | None = Field(
        None, gt=0, le=1, description="How near a point is right, as a share of the diagonal."
    )


class PointSpec(CommonSpec):
    train: PointTrain = PointTrain()


class PointPrediction(ImageAnswer):
    x: float
    y: float


SCHEMA = TaskSchema(
    "One point in each image.",
    "points",
    PointSpec,
    PointPrediction,
    metrics={"distance": False, "hit_rate": True},
)
