"""What a run reports."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, PrivateAttr

from tercel_core.errors import listing
from tercel_core.spec.run_lengths import RunLengths

MOST_BAD_CASES = 20
EXAMPLES_PER_FINDING = 20
MODEL_FILE = "model.safetensors"
SAMPLES_FILE = "samples.jsonl"
BACKGROUND = "background"


def without_nan(value: Any) -> Any:
    """The value with None in place of every number that JSON cannot hold."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_nan(item) for item in value]
    return value


Scores = Annotated[
    dict[str, Any],
    AfterValidator(without_nan),
    Field(
        description="Metrics by name, with details such as `per_class` and `confusion`.",
        examples=[{"loss": 0.2, "accuracy": 0.97, "macro_f1": 0.96}],
    ),
]
ClassValues = Annotated[
    dict[str, int | str] | None,
    Field(
        description="Where labels are masks: the value or colour that was read as each class.",
        examples=[{"background": 0, "road": "#ff0000"}],
    ),
]
Phase = Literal[
    "queued", "starting", "downloading", "unpacking", "checking", "caching", "fitting_head",
    "training", "validating", "verifying", "exporting", "scoring", "reviewing", "predicting",
    "searching", "cross_validating", "done",
]  # fmt: skip


def scalars(scores: Scores) -> dict[str, float]:
    """The plain metrics, without counts and tables."""
    return {name: value for name, value in scores.items() if isinstance(value, float)}


class Notice(BaseModel):
    """An error or a warning."""

    code: str = Field(examples=["unreadable_files"])
    detail: str = Field(examples=["1 file could not be read and is left out: blight/7.jpg."])


class Finding(Notice):
    """Something about a data set that its owner should know."""

    severity: Literal["info", "warning"] = "warning"
    count: int
    samples: list[str] = Field(description="The first 20. `/findings` lists them all.")
    _reasons: list[tuple[str, str]] = PrivateAttr([])
    _duplicates: Mapping[str, str] = PrivateAttr({})

    @classmethod
    def about(
        cls,
        code: str,
        what: str,
        samples: list[str],
        remedy: str,
        reasons: Mapping[str, str] | None = None,
        duplicates: Mapping[str, str] | None = None,
    ) -> "Finding":
        """`reasons` is for samples that each have their own, and `duplicates` for near ones."""
        times = Counter(samples)
        detail = f"{what} ({len(samples)}): {listing(times)}. {remedy}"
        examples = list(times)[:EXAMPLES_PER_FINDING]
        finding = cls(code=code, detail=detail, count=len(samples), samples=examples)
        finding._reasons = [
            (name, (reasons or {}).get(name) or (what if count == 1 else f"{what} ({count})"))
            for name, count in times.items()
        ]
        finding._duplicates = duplicates or {}
        return finding

    def duplicates(self) -> Mapping[str, str]:
        return self._duplicates

    def reasons(self) -> list[tuple[str, str]]:
        """Every name that it is about, with why. After a way through JSON, only `samples`."""
        return self._reasons or [(name, self.detail) for name in self.samples]


class Progress(BaseModel):
    phase: Phase = "queued"
    epoch: int = 0
    epochs: int | None = None
    step: int = 0
    steps: int | None = None
    fraction: float = Field(0.0, description="Of the training schedule, or of an evaluation.")
    phase_fraction: float | None = Field(None, description="Of a phase that goes through files.")
    eta_seconds: float | None = None
    images_per_second: float | None = None
    data_wait: float | None = Field(None, description="The share of the steps' time spent waiting.")


class Best(BaseModel):
    epoch: int = Field(description="0 is the model that was fitted before fine-tuning.")
    step: int
    metric: str
    value: float | None


class Candidate(BaseModel):
    """A network that a job has tried, or is trying."""

    name: str = Field(examples=["frozen transformer"])
    architecture: str = Field(examples=["probe"])
    backbone: str = Field(examples=["vit_small_patch14_dinov2.lvd142m"])
    backbones: list[str] = Field(description="All of them, where it combines several.")
    image_size: int | None = None
    val: Scores | None = Field(None, description="At its best. Null if it was never validated.")
    latency_ms: float | None = Field(None, description="For one image, on the worker's CPU.")
    is_too_slow: bool = Field(False, description="Whether it is ruled out by `max_latency_ms`.")
    seconds: float = Field(0.0, description="How much of the job's time it took.")
    first_step: int = Field(0, description="Where it begins in the metric history.")
    chosen: bool = False


BoxErrorKind = Literal["missed", "spurious", "wrong_class", "poorly_placed", "duplicate"]
CaseKind = Literal["correct", BoxErrorKind, "false_alarm", "too_high", "too_low"]


class BoxError(BaseModel):
    """Boxes are [xmin, ymin, xmax, ymax] in the upright original's pixels. A tag has none."""

    kind: BoxErrorKind
    truth: str | None = None
    truth_box: list[float] | None = None
    prediction: str | None = None
    predicted_box: list[float] | None = None
    score: float | None = None
    rle: RunLengths | None = Field(None, description="Of a spurious object that has a mask.")


class Neighbour(BaseModel):
    sample: str = Field(examples=["train/healthy/7.jpg"])
    label: str
    similarity: float = Field(description="A cosine: 1 is the same image.", examples=[0.82])
    image_url: str | None = None


class BadCase(BaseModel):
    sample: str = Field(examples=["val/blight/12.jpg"])
    kind: CaseKind = Field("wrong_class", description="Of several errors, the commonest's.")
    truth: str = Field(examples=["blight"])
    prediction: str = Field(examples=["healthy"])
    confidence: float = Field(examples=[0.91])
    error: float = Field(description="Larger is worse.", examples=[2.7])
    image_url: str | None = None
    layers_url: str | None = Field(None, description="Its slices and masks, or a larger image.")
    heat_map_url: str | None = Field(None, description="Where the model looked.")
    nearest: list[Neighbour] | None = Field(None, description="The most alike training images.")
    failed_class: str | None = Field(
        None, description="Segmentation: the worst class; truth and prediction are its usual error."
    )
    dice: dict[str, float] | None = Field(None, description="Segmentation: by class.")
    slice: int | None = Field(None, description="Of a volume: the one shown, counted from 0.")
    errors: list[BoxError] | None = Field(None, description="Each wrong object or tag.")

    def located(self, base: str) -> "BadCase":
        """With this before each picture's address within its job."""
        case = self.model_copy(deep=True)
        case.heat_map_url = case.heat_map_url and base + case.heat_map_url
        case.layers_url = case.layers_url and base + case.layers_url
        case.image_url = case.image_url and base + case.image_url
        for neighbour in case.nearest or []:
            neighbour.image_url = neighbour.image_url and base + neighbour.image_url
        return case

    def caption(self) -> str:
        if self.errors:
            kinds = Counter(error.kind.replace("_", " ") for error in self.errors)
            return f"{self.sample}: " + ", ".join(f"{n} {kind}" for kind, n in kinds.most_common())
        if self.dice and self.failed_class:
            return f"{self.sample}: Dice {self.dice[self.failed_class]:.2f} for {self.failed_class}"
        if self.kind in ("too_high", "too_low"):
            return f"{self.sample}: predicted {self.prediction}, truth {self.truth}"
        return (
            f"{self.sample}: predicted {self.prediction} ({self.confidence:.0%}), "
            f"truth {self.truth}"
        )


class Check(BaseModel):
    name: Literal["weights_moved", "best_reloads", "resume_loads", "meets_require"]
    passed: bool
    detail: str


class Verification(BaseModel):
    passed: bool
    checks: list[Check]


class SameTest(BaseModel):
    """A new version and the champion on the new one's test images that neither has learnt from."""

    metric: str
    samples: int
    challenger: float | None
    champion: float | None


class Promotion(BaseModel):
    """Whether a new version became its model's champion, and why."""

    promoted: bool
    detail: str
    test: SameTest | None = Field(None, description="Only where the test split has changed.")
