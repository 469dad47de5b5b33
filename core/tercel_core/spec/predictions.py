"""What a model answers for one file."""

from pydantic import BaseModel, Field

from tercel_core.spec.results import Notice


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


class ClassPrediction(ClassScore, ImageAnswer):
    top: list[ClassScore] = Field(description="Up to five classes, the likeliest first.")
    abstain: bool = Field(False, description="False for a model with no tolerated error rate.")
    unfamiliar: bool | None = Field(None, description="Null while the model is still training.")


class MaskPrediction(ImageAnswer):
    classes: list[str] = Field(description="A mask's values are indices into this list.")
    mask_png: str | None = Field(None, description="For an image; base64.")
    mask_nifti: str | None = Field(None, description="For a volume; base64 .nii.gz on its grid.")


class FoundBox(ClassScore):
    xmin: float
    ymin: float
    xmax: float
    ymax: float


class BoxPrediction(ImageAnswer):
    boxes: list[FoundBox] = Field(description="The highest score first.")


class BatchOutput(BaseModel):
    files: list[str] = Field(description="Where to get the results.")
    predicted: int
    failed: int
    runtime: str


class FailedPrediction(BaseModel):
    filename: str
    error: Notice


Prediction = ClassPrediction | MaskPrediction | BoxPrediction
