"""The parts of an answer for one file. Each task's schema has its whole answer."""

from typing import Annotated

from pydantic import BaseModel, Field

from tercel_core.spec.layers import Layers
from tercel_core.spec.results import Notice
from tercel_core.spec.run_lengths import RunLengths

JoinedFiles = Annotated[
    list[str] | None,
    Field(
        exclude_if=lambda files: files is None,
        description="Only where several files are one scan, such as a DICOM series: all of them.",
    ),
]


class AnswerOptions(BaseModel):
    """What a request may ask of an answer. A task heeds those that concern it."""

    min_score: float | None = None


class ClassScore(BaseModel):
    label: str = Field(examples=["blight"])
    score: float = Field(examples=[0.98])


class ImageAnswer(BaseModel):
    filename: str = Field(examples=["a.jpg"])
    width: int = Field(description="After the EXIF rotation.", examples=[640])
    height: int = Field(examples=[480])
    preview: Layers | None = Field(
        default=None, exclude_if=lambda preview: preview is None, description="Only if asked for."
    )
    warnings: list[Notice] | None = Field(
        default=None,
        exclude_if=lambda warnings: warnings is None,
        description="Only where the answer is not for the whole file: `several_frames`.",
    )


class FoundBox(ClassScore):
    xmin: float
    ymin: float
    xmax: float
    ymax: float


class FoundInstance(FoundBox):
    area: int = Field(description="In pixels.")
    rle: RunLengths


class BatchOutput(BaseModel):
    files: list[str] = Field(description="Where to get the results.")
    predicted: int
    failed: int
    frames: int = Field(0, description="Of videos, which `predicted` does not count.")
    runtime: str


class FailedPrediction(BaseModel):
    filename: str
    error: Notice
    files: JoinedFiles = None
