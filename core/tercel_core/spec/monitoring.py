"""What is kept of a served model's requests, and what they say about drift."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from tercel_core.spec.base import SpecPart
from tercel_core.spec.dataset import Name

CaptureReason = Literal["share", "doubtful", "unfamiliar"]


class Observation(NamedTuple):
    """Of one served image. Nothing of the image can be rebuilt from it."""

    signature: bytes
    doubt: float
    is_doubtful: bool
    is_unfamiliar: bool
    # A volume cannot be labelled in Tercel, so it is not captured.
    is_picture: bool


class CaptureSettings(SpecPart):
    share: float = Field(ge=0, le=1, description="Of all served images.", examples=[0.1])
    doubtful: bool | None = Field(
        None, description="Also keep doubtful and unfamiliar ones. By default, if `share` is not 0."
    )
    max_gb: float = Field(1, gt=0, le=1e6, description="Beyond this, the oldest images go.")
    keep_days: float = Field(30, gt=0, le=36_500, description="Images with a label stay.")
    dataset: Name | None = Field(
        None, description="The id of a data set to receive them. By default, one is made."
    )

    @property
    def keeps_doubtful(self) -> bool:
        return self.share > 0 if self.doubtful is None else self.doubtful

    @property
    def is_on(self) -> bool:
        return self.share > 0 or self.keeps_doubtful


class DriftChange(BaseModel):
    name: str = Field(examples=["brightness"])
    score: float
    detail: str = Field(examples=["The images are darker"])


class DriftVerdict(BaseModel):
    drifted: bool
    score: float = Field(description="The largest change, as a multiple of its limit.")
    requests: int = Field(description="The images that were compared: the last 200 at most.")
    detail: str = Field(examples=["The images are darker. The answers are less sure."])
    changes: list[DriftChange] = Field(
        [], description="Those past their limits, the largest first."
    )
