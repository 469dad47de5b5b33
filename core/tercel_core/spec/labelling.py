"""The labelling queue, as a worker ranks it and as it is exchanged with other tools."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from tercel_core.spec.results import Notice
from tercel_core.spec.review import Decision

IMPORT_FILE = "labels.json"
QUEUE_LENGTH = 1000
Why = Literal["random", "diverse", "doubtful", "captured", "unranked"]
Tool = Literal["cvat", "label_studio"]


class QueuedImage(BaseModel):
    sample: str = Field(examples=["day-2/7.jpg"])
    number: int = Field(description="Its place in the check's list, counted from 1.")
    digest: str
    width: int = Field(description="After any EXIF rotation.")
    height: int


class RankedImage(QueuedImage):
    why: Why
    reason: str = Field(examples=["It stands for about 40 images that are unlike the labelled."])
    suggested: dict[str, Any] | None = Field(None, description="A prediction, as /predict's.")
    similar: list[QueuedImage] = Field([], description="Unlabelled images that look most like it.")


class Ranking(BaseModel):
    # The data set's, as it was when the images were ranked.
    revision: int
    items: list[RankedImage]
    with_features: int
    near_twins: int
    suggested_by: str | None = None
    warnings: list[Notice] = []


class QueueExportOrder(BaseModel):
    tool: Tool
    items: list[RankedImage]


class ImportOrder(BaseModel):
    upload_id: str
    filename: str
    is_reviewed: bool


class ImportedLabels(BaseModel):
    decisions: list[Decision]
    warnings: list[Notice]
