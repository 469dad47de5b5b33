"""The response bodies of jobs, models and workers."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from tercel_api.notes import NotedView
from tercel_core.spec.dataset import Split
from tercel_core.spec.predictions import BatchOutput
from tercel_core.spec.results import (
    BadCase,
    Best,
    Candidate,
    ClassValues,
    Finding,
    Notice,
    Progress,
    Promotion,
    Scores,
    Verification,
)
from tercel_core.spec.review import ReviewSummary
from tercel_core.spec.serving import RuntimeCheck, WeightsLicence
from tercel_core.spec.sweep import FoldScores, SweepSummary
from tercel_core.state.tables import Change, Status


class View(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Metrics(View):
    train: Scores | None = Field(None, description="Recent steps, or an evaluation of `train`.")
    latest_val: Scores | None = None
    val: Scores | None = Field(None, description="Of the best checkpoint.")
    test: Scores | None = Field(None, description="Of the best checkpoint, scored once.")
    all: Scores | None = Field(None, description="An evaluation of every sample.")


class JobModel(View):
    """The version that a training job added, or the model that another kind ran."""

    name: str = Field(examples=["leaves"])
    version: int | None = Field(
        description="None for a job's checkpoint, or until the job takes a name's champion.",
        examples=[3],
    )
    job_id: str | None = None
    promotion: Promotion | None = None


class TrackerState(View):
    state: Literal["starting", "running", "finished", "failed"]
    location: str | None = Field(description="A URL, or a folder on the worker's machine.")


class JobView(NotedView, View):
    id: str = Field(examples=["5f0c2f8e6d7b4c3aa1e09b6a4f1d2c77"])
    kind: str = Field(examples=["train"])
    name: str = Field(examples=["leaves"])
    task: str | None = Field(examples=["classification"])
    status: Status
    attempt: int = Field(description="0 until a worker first claims the job.", examples=[1])
    request: dict[str, Any] = Field(description="The spec as it was sent.")
    spec: dict[str, Any] = Field(description="Once the job has started, with every choice made.")
    dataset_id: str | None = Field(description="The data set that takes its corrections.")
    dataset_name: str = Field("", examples=["field-photos"])
    classes: list[str] | None = Field(examples=[["healthy", "blight"]])
    class_values: ClassValues = None
    splits: dict[str, int] | None = Field(examples=[{"train": 700, "val": 150, "test": 150}])
    progress: Progress
    stop_requested: bool
    ended_early: Notice | None = Field(None, description="`stopped`, or `early_stopping`.")
    metrics: Metrics
    best: Best | None
    candidates: list[Candidate] = Field(description="The networks that it tried, in order.")
    bad_cases: list[BadCase]
    review: ReviewSummary | None = Field(description="Once the final model has been scored.")
    verification: Verification | None
    model: JobModel | None
    output: BatchOutput | None = Field(description="Of a prediction job.")
    trackers: dict[str, TrackerState]
    warnings: list[Finding | Notice]
    error: Notice | None
    parent_id: str | None = Field(description="Of a trial, a fold or a shard.")
    sweep: SweepSummary | None
    cross_validation: dict[str, FoldScores] | None = Field(description="By metric, with `folds`.")
    is_deleted: bool = Field(description="Only where its model version has led to it.")
    worker: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class MetricRow(View):
    split: Literal["train", "val"]
    epoch: int
    step: int
    time: datetime
    values: Scores


class SampleView(View):
    sample: str = Field(examples=["blight/12.jpg"])
    split: Split | None
    digest: str = Field(description="The first half of the file's SHA-256.")


class Artifact(View):
    name: str = Field(examples=["attempt-1/model.safetensors"])
    size: int
    url: str


class VersionView(NotedView, View):
    version: int = Field(examples=[3])
    job_id: str = Field(description="For an imported version, an id of no job.")
    is_imported: bool
    task: str = Field(examples=["classification"])
    classes: list[str]
    spec: dict[str, Any]
    data_revision: str | None = Field(description="A hash of the samples, labels and splits.")
    runtimes: list[RuntimeCheck]
    metrics: dict[Literal["val", "test"], Scores | None]
    latency_ms: float | None = Field(
        description="For one image, on the CPU of the worker that trained it.", examples=[21.5]
    )
    licences: list[WeightsLicence] | None = Field(
        description="Of the pretrained weights in it: empty if it was trained from scratch, and "
        "null if its bundle does not record them."
    )
    promotion: Promotion
    created_at: datetime


class ImportedView(VersionView):
    name: str = Field(examples=["leaves"])


class ChangeView(View):
    version: int
    previous: int | None
    how: Change
    detail: str
    time: datetime


class ModelView(View):
    name: str = Field(examples=["leaves"])
    task: str = Field(description="The champion's.", examples=["classification"])
    champion: int = Field(description="The version that the bare name stands for.", examples=[3])
    rollback_to: int | None = Field(description="The version that a rollback would bring back.")
    versions: list[VersionView]
    warnings: list[Notice] = Field(description="Why the versions' scores do not compare.")
    created_at: datetime


class RunningJob(View):
    id: str
    gpus: list[str] = Field(description="Those that are leased to it.")


class WorkerView(View):
    id: str
    host: str
    gpus: list[str]
    devices: int = Field(description="The largest train.devices that it takes.", examples=[2])
    is_idle: bool = Field(description="Whether it would take a job now.")
    jobs: list[RunningJob]
    seen_at: datetime
