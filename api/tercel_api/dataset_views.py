"""The request and response bodies of data sets and dry runs."""

from collections.abc import Mapping
from copy import deepcopy
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from sqlalchemy.orm import Session

from tercel_api.notes import NotedView
from tercel_core.analysis.corrections import SampleState
from tercel_core.errors import InvalidInput
from tercel_core.spec.base import Text, describe_errors
from tercel_core.spec.class_values import split_class_map
from tercel_core.spec.dataset import SOURCES, UNLABELLED, DatasetSpec
from tercel_core.spec.job import JobSpec, TaskName, model_name, parse_spec
from tercel_core.spec.report import Report, Sizes
from tercel_core.spec.results import ClassValues, Finding, Notice, Progress
from tercel_core.spec.tasks import schema_of
from tercel_core.state.datasets import corrections
from tercel_core.state.datasets.datasets import options_of
from tercel_core.state.tables import FINISHED, Dataset, Json

JOB_FIELDS = {"name", "task", "classes"}


class NewDataset(DatasetSpec):
    """A job's `dataset`, bare or under that key, with what else decides how it is read."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"path": "/data/leaves"}, {"hub": "owner/leaves"}]}
    )

    name: Annotated[str, AfterValidator(model_name)] | None = None
    task: TaskName | None = None
    classes: list[Text] | None = None

    @model_validator(mode="before")
    @classmethod
    def _unwrap(cls, given: Any) -> Any:
        match given := flattened(given):
            case {"classes": dict(classes)}:
                names, values = split_class_map(classes, given)
                return given | {"classes": names, "mask_values": values}
        return given

    def as_job(self) -> JobSpec:
        if self.revision is not None:
            raise InvalidInput("invalid_spec", "revision: a check reads the files as they are.")
        if self.labelled is False and not self.id and not (self.task and self.classes):
            raise InvalidInput("invalid_spec", "labelled: without labels, give task and classes.")
        dataset = self.model_dump(exclude=JOB_FIELDS)
        return parse_spec({"dataset": dataset, **self.model_dump(include=JOB_FIELDS)})


def flattened(given: Any) -> Any:
    if not isinstance(given, dict) or not isinstance(given.get("dataset"), dict):
        return given
    return {name: value for name, value in given.items() if name != "dataset"} | given["dataset"]


class Settings(BaseModel):
    """Any field of a new data set but its source. Null takes a setting back."""

    model_config = ConfigDict(extra="allow", json_schema_extra={"examples": [{"format": "coco"}]})

    def laid_over(self, row: Dataset) -> JobSpec:
        given = self.model_dump()
        source = {name: row.source[name] for name in SOURCES if name in row.source}
        if "hub" in source and isinstance(given.get("hub"), dict) and "name" not in given["hub"]:
            source["hub"] = source["hub"] | given.pop("hub")  # Its config, revision or splits.
        if fixed := sorted(given.keys() & {*SOURCES, "dataset", "name"}):
            raise InvalidInput(
                "invalid_spec", f"{fixed[0]}: a check cannot change that. Add a new data set."
            )
        if isinstance(given.get("classes"), dict):  # A map brings its own values.
            given["mask_values"] = None
        fields = source | settings_of(row) | given | {"name": row.name}
        return job_for({name: value for name, value in fields.items() if value is not None})


def settings_of(row: Dataset) -> dict[str, Any]:
    given = options_of(row.source) | {"task": row.task, "classes": row.classes, "revision": None}
    return {name: value for name, value in given.items() if value is not None}


def job_for(given: dict[str, Any]) -> JobSpec:
    try:
        return NewDataset.model_validate(given).as_job()
    except ValidationError as error:
        raise InvalidInput("invalid_spec", describe_errors(error.errors())) from None


class DatasetView(NotedView):
    id: str = Field(examples=["9b1e0c2f8e6d7b4c3aa1e09b6a4f1d2c"])
    name: str = Field(examples=["leaves"])
    status: Literal["checking", "ready", "failed"]
    source: dict[str, Any] = Field(description="As posted; a remote one with its revision.")
    settings: dict[str, Any] = Field(description="What was chosen about how it is read.")
    revision: int = Field(
        description="Of its corrections and additions. The report heeds only the first labels."
    )
    progress: Progress
    task: str | None = Field(None, examples=["classification"])
    format: str | None = Field(None, examples=["class_folders"])
    classes: list[str] | None = None
    class_values: ClassValues = None
    splits: dict[str, int] | None = Field(None, description="With `unlabelled`, if any were.")
    class_counts: dict[str, dict[str, int]] | None = None
    sizes: Sizes | None = None
    findings: list[Finding] = Field([])
    spec: dict[str, Any] | None = Field(description="For a dry run that took long: its result.")
    warnings: list[Notice] = Field(description="What concerns the check, and not the data.")
    error: Notice | None
    created_at: datetime
    checked_at: datetime | None = Field(description="When the report was made.")

    @classmethod
    def of(cls, row: Dataset, session: Session | None = None) -> Self:
        """With a session, the counts follow the labels that unlabelled samples have been given."""
        check, report = row.check, row.report or {}
        if session and report.get("splits", {}).get(UNLABELLED):
            report = _with_first_labels(report, corrections.of_unlabelled(session, row))
        ended = "ready" if check.status == "succeeded" else "failed"
        own = ("id", "name", "source", "revision", "notes", "tags")
        fields = {name: getattr(row, name) for name in own} | {
            "status": ended if check.status in FINISHED else "checking",
            "progress": check.progress,
            "error": check.error,
            "spec": check.spec if check.kind == "dry_run" and row.report else None,
            "warnings": [warning for warning in check.warnings if "count" not in warning],
            "findings": [warning for warning in check.warnings if "count" in warning],
            "settings": settings_of(row),
            "created_at": row.created_at,
            "checked_at": row.checked_at,
        }
        return cls.model_validate(fields | report)


def _with_first_labels(report: Json, states: Mapping[str, SampleState[Any]]) -> Json:
    splits, counts = dict(report["splits"]), deepcopy(report["class_counts"])
    # A number, and a mask's background, count for the first class without naming it.
    is_implied = schema_of(report["task"]).target in ("numbers", "masks")
    for state in states.values():
        if state.is_excluded or state.split:
            splits[UNLABELLED] = max(0, splits[UNLABELLED] - 1)
        if split := state.split:
            splits[split] += 1
            for name in {*state.classes, report["classes"][0]} if is_implied else state.classes:
                counts[split][name] = counts[split].get(name, 0) + 1
    return report | {"splits": splits, "class_counts": counts}


class Reading(BaseModel):
    """A report. A job of version 0.1 kept no `format`, `class_counts` or `sizes`."""

    task: str
    format: str | None = None
    classes: list[str]
    class_values: ClassValues = None
    splits: dict[str, int]
    class_counts: dict[str, dict[str, int]] | None = None
    sizes: Sizes | None = None
    findings: list[Finding]


class DryRun(Report):
    spec: dict[str, Any] = Field(description="With every choice filled in.")
    warnings: list[Notice] = Field(description="What the job would warn of, beside the findings.")
