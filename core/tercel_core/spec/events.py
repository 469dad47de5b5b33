"""What a run tells its listeners. Paths are relative to the run's output folder."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel

from tercel_core.spec.dataset import DatasetSpec
from tercel_core.spec.results import (
    BadCase,
    Best,
    Candidate,
    Finding,
    Notice,
    Progress,
    Scores,
    Verification,
)
from tercel_core.spec.review import ReviewSummary


class Pinned(BaseModel):
    """A remote source has been given the revision that it is read at from now on."""

    type: Literal["pinned"] = "pinned"
    dataset: DatasetSpec


class Resolved(BaseModel):
    """The data is read, and every open field of the spec is decided."""

    type: Literal["resolved"] = "resolved"
    spec: dict[str, Any]
    classes: list[str]
    splits: dict[str, int]


class Resumed(BaseModel):
    """The run goes on from this step; later reports no longer count. -1 starts over."""

    type: Literal["resumed"] = "resumed"
    step: int


class Progressed(BaseModel):
    type: Literal["progress"] = "progress"
    progress: Progress


class Measured(BaseModel):
    """One row of the metric history."""

    type: Literal["metrics"] = "metrics"
    split: Literal["train", "val"]
    epoch: int
    step: int
    values: Scores


class Previewed(BaseModel):
    """A picture of how the network does on a training batch."""

    type: Literal["preview"] = "preview"
    step: int
    image_url: str


class Improved(BaseModel):
    """A new best checkpoint, ready to serve."""

    type: Literal["best"] = "best"
    best: Best
    bundle: str
    scores: Scores
    bad_cases: list[BadCase]


class Compared(BaseModel):
    """Every candidate so far. The chosen one has the best checkpoint."""

    type: Literal["candidates"] = "candidates"
    candidates: list[Candidate]


class Scored(BaseModel):
    """Final scores: by the bundle's own predictor, in fp32, on the original files."""

    type: Literal["scores"] = "scores"
    split: str
    scores: Scores
    bad_cases: list[BadCase] | None = None


class Reviewed(BaseModel):
    """Every result is in the review file, which also holds these cases' pictures."""

    type: Literal["review"] = "review"
    review: ReviewSummary
    bad_cases: list[BadCase]


class Verified(BaseModel):
    type: Literal["verification"] = "verification"
    verification: Verification


class Warned(BaseModel):
    type: Literal["warning"] = "warning"
    warning: Finding | Notice

    @classmethod
    def of(cls, code: str, detail: str) -> "Warned":
        return cls(warning=Notice(code=code, detail=detail))


Event = (
    Pinned
    | Resolved
    | Resumed
    | Progressed
    | Measured
    | Previewed
    | Improved
    | Compared
    | Scored
    | Reviewed
    | Verified
    | Warned
)
Listener = Callable[[Event], None]
