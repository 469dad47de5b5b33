"""The model and the data that a job is about."""

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from tercel_core.spec.dataset import DatasetSpec
from tercel_core.state.tables import Dataset, Job


def is_of_model(name: str, version: int | None = None) -> ColumnElement[bool]:
    """The job added a version to this model, or runs one of it."""
    named: ColumnElement[bool] = Job.model["name"].as_string() == name
    return named if version is None else named & (Job.model["version"].as_integer() == version)


def is_on_dataset(dataset: Dataset) -> ColumnElement[bool]:
    """The job names this data set, or its path."""
    by_id, path = Job.dataset_id == dataset.id, dataset.source.get("path")
    return by_id | (Job.spec[("dataset", "path")].as_string() == path) if path else by_id


def dataset_name(session: Session, job: Job) -> str:
    """The stored data set's name, or else what the source calls it."""
    stored = job.dataset_id and session.scalar(select(Dataset.name).filter_by(id=job.dataset_id))
    source = DatasetSpec.model_validate(job.spec["dataset"])
    return stored or source.title or ("a deleted data set" if source.id else "its data")
