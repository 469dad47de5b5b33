"""Multi-label classification's spec fields, metrics and answer."""

from pydantic import Field

from tercel_core.spec.predictions import ClassScore, ImageAnswer
from tercel_core.spec.tasks import TaskSchema
from tercel_core.tasks.shared_fields import PooledSpec
from tercel_core.tasks.whole_image.space import default_space


class TagPrediction(ImageAnswer):
    labels: list[ClassScore] = Field(
        description="Those from their thresholds up, the surest first."
    )
    scores: dict[str, float] = Field(description="Of every tag.", examples=[{"rust": 0.97}])


SCHEMA = TaskSchema(
    "Any number of tags for each image.",
    "tag_sets",
    PooledSpec,
    TagPrediction,
    metrics={"map": True, "macro_f1": True, "loss": False},
    corrections=("add_tag", "remove_tag", "annotate"),
    space=default_space,
)
