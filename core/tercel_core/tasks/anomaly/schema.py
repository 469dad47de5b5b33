"""Anomaly detection's spec fields, metrics and answer."""

from typing import Annotated

from pydantic import Field

from tercel_core.spec.common import CommonSpec, OnlyFor
from tercel_core.spec.predictions import ImageAnswer
from tercel_core.spec.spaces import image_sizes
from tercel_core.spec.tasks import TaskSchema


class AnomalySpec(CommonSpec):
    false_alarm_rate: Annotated[float | None, OnlyFor("train")] = Field(
        None, gt=0, lt=1, description="Anomaly: the share of good images that may be flagged."
    )


class AnomalyPrediction(ImageAnswer):
    anomalous: bool = Field(description="Whether `score` is above `threshold`.")
    score: float = Field(examples=[1.4])
    threshold: float = Field(examples=[1.1])
    heat_png: str = Field(description="Base64, grey, at the image's size. 128 is the threshold.")


SCHEMA = TaskSchema(
    "Whether an image differs from the good ones, and where.",
    "heat_maps",
    AnomalySpec,
    AnomalyPrediction,
    metrics={"auroc": True, "pixel_auroc": True, "planted_auroc": True},
    corrections=("relabel",),
    space=image_sizes,
)
