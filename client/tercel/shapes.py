"""The routes' JSON, for type checkers and editors. /openapi.json describes each field."""

from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

Item = TypeVar("Item")
Json = dict[str, Any]


class Page(TypedDict, Generic[Item]):
    items: list[Item]
    next: str | None


class Notice(TypedDict):
    code: str
    detail: str


class Finding(Notice):
    severity: Literal["info", "warning"]
    count: int
    samples: list[str]


class Progress(TypedDict):
    phase: str
    epoch: int
    epochs: int | None
    step: int
    steps: int | None
    fraction: float
    phase_fraction: float | None
    eta_seconds: float | None
    images_per_second: float | None
    data_wait: float | None


class Neighbour(TypedDict):
    sample: str
    label: str
    similarity: float
    image_url: str | None


class BadCase(TypedDict):
    sample: str
    kind: str
    truth: str
    prediction: str
    confidence: float
    error: float
    image_url: str | None
    heat_map_url: str | None
    nearest: list[Neighbour] | None
    failed_class: str | None
    dice: dict[str, float] | None
    slice: int | None
    errors: list[Json] | None


class CaseFilter(TypedDict, total=False):
    """`label` is the route's `class`."""

    label: str | None
    truth: str | None
    prediction: str | None
    kind: str | None
    min_confidence: float | None
    max_confidence: float | None
    slice: str | None
    sample: str | None
    include: Literal["mistakes", "all"]


class LabelIssue(TypedDict):
    sample: str
    split: str | None
    kind: Literal["wrong_label", "missing_box", "disputed_mask"]
    given: str
    suggested: str
    score: float
    box: list[float] | None
    image_url: str | None


class WeakSlice(TypedDict):
    name: str
    detail: str
    size: int
    score: float
    others: float
    p_value: float


class Review(TypedDict):
    samples: int
    mistakes: int
    label_issues: int
    labels_checked: int
    weak_slices: list[WeakSlice]


class Promotion(TypedDict):
    promoted: bool
    detail: str


class JobModel(TypedDict):
    name: str
    version: int | None
    job_id: str | None
    promotion: Promotion | None


class Job(TypedDict):
    id: str
    kind: Literal["train", "evaluate", "predict"]
    name: str
    task: str | None
    status: Literal["queued", "running", "cancelling", "succeeded", "failed", "cancelled"]
    attempt: int
    spec: Json
    dataset_id: str | None
    classes: list[str] | None
    splits: dict[str, int] | None
    progress: Progress
    metrics: dict[str, Json | None]
    best: Json | None
    bad_cases: list[BadCase]
    review: Review | None
    verification: Json | None
    model: JobModel | None
    output: Json | None
    trackers: dict[str, Json]
    warnings: list[Notice]
    error: Notice | None
    worker: str | None
    created_at: str
    started_at: str | None
    finished_at: str | None


class MetricRow(TypedDict):
    split: Literal["train", "val"]
    epoch: int
    step: int
    time: str
    values: Json


class Sample(TypedDict):
    sample: str
    split: str | None
    digest: str


class Dataset(TypedDict):
    id: str
    name: str
    status: Literal["checking", "ready", "failed"]
    source: Json
    revision: int
    progress: Progress
    task: str | None
    format: str | None
    classes: list[str] | None
    splits: dict[str, int] | None
    class_counts: dict[str, dict[str, int]] | None
    sizes: Json | None
    findings: list[Finding]
    spec: Json | None
    warnings: list[Notice]
    error: Notice | None
    created_at: str


class Decision(TypedDict):
    sample: str
    action: Literal["confirm", "relabel", "exclude", "accept_box"]
    label: NotRequired[str | None]
    box: NotRequired[list[float] | None]


class Correction(Decision):
    id: int
    revision: int
    undone_in: int | None
    time: str


class Revised(TypedDict):
    revision: int
    corrections: list[Correction]


class Version(TypedDict):
    version: int
    job_id: str
    is_imported: bool
    task: str
    classes: list[str]
    spec: Json
    data_revision: str | None
    runtimes: list[Json]
    metrics: dict[str, Json | None]
    promotion: Promotion
    created_at: str


class Model(TypedDict):
    name: str
    task: str
    champion: int
    versions: list[Version]
    created_at: str


class Change(TypedDict):
    a: float | None
    b: float | None
    difference: float | None


class ChangedSample(Change):
    sample: str


class Comparison(Change):
    versions: list[int]
    metric: str
    samples: int
    interval: list[float] | None
    per_class: dict[str, Change]
    fixed_count: int
    broken_count: int
    fixed: list[ChangedSample]
    broken: list[ChangedSample]


class Prediction(TypedDict):
    """With its task's fields, or with `error`."""

    filename: str
    width: NotRequired[int]
    height: NotRequired[int]
    label: NotRequired[str]
    score: NotRequired[float]
    top: NotRequired[list[Json]]
    abstain: NotRequired[bool]
    unfamiliar: NotRequired[bool | None]
    boxes: NotRequired[list[Json]]
    classes: NotRequired[list[str]]
    mask_png: NotRequired[str | None]
    mask_nifti: NotRequired[str | None]
    error: NotRequired[Notice]


class Predictions(TypedDict):
    model: Json
    predictions: list[Prediction]
