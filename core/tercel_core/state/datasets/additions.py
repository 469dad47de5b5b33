"""The images and classes that a data set's revisions have added."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from tercel_core.errors import Conflict, InvalidInput, NotFound, listing
from tercel_core.spec.dataset import DatasetSpec
from tercel_core.spec.growth import Addition
from tercel_core.spec.job import JobSpec
from tercel_core.spec.tasks import schema_of
from tercel_core.state.datasets import datasets
from tercel_core.state.tables import FINISHED, LIGHT_KINDS, Dataset, Job, StoredAddition


def listed(session: Session, dataset_id: str, revision: int | None = None) -> list[StoredAddition]:
    query = select(StoredAddition).filter_by(dataset_id=dataset_id)
    query = query if revision is None else query.where(StoredAddition.revision <= revision)
    return list(session.scalars(query.order_by(StoredAddition.revision)))


def as_addition(row: StoredAddition) -> Addition:
    source = DatasetSpec.model_validate(row.source) if row.source else None
    return Addition(row.revision, row.classes, source, row.is_upload, row.label, row.source_classes)


def add(
    session: Session,
    row: Dataset,
    classes: list[str],
    source: DatasetSpec | None,
    is_upload: bool = False,
    label: str | None = None,
) -> None:
    """The caller holds the data set's row locked."""
    task = task_of(row)
    schema, source_classes = schema_of(task), None
    if label and "relabel" not in schema.corrections:
        raise InvalidInput("invalid_request", f"label: an image for {task} has no one class.")
    if classes and schema.target == "numbers":
        raise InvalidInput("invalid_request", f"classes: a data set for {task} has none to add.")
    if source and source.id and not is_upload:
        if label:
            raise InvalidInput("invalid_request", "label: that data set has its own. Drop it.")
        other = datasets.get(session, source.id, lock=True)
        if other.id == row.id or task_of(other) != task:
            raise InvalidInput("invalid_request", f"id: name another data set that is for {task}.")
        stored = datasets.with_stored_choices(
            session, JobSpec(dataset=source, task=task), True, task
        )
        source, source_classes = stored.dataset, stored.classes
    row.revision += 1
    session.add(
        StoredAddition(
            dataset_id=row.id,
            revision=row.revision,
            classes=classes,
            source=source and source.model_dump(mode="json", exclude_none=True),
            is_upload=is_upload,
            label=label,
            source_classes=source_classes,
        )
    )


def remove(session: Session, row: Dataset, revision: int) -> StoredAddition:
    """From every revision, so that a wrong or private upload leaves nothing behind."""
    if not (addition := session.get(StoredAddition, (row.id, revision))):
        raise NotFound("addition_not_found", f"Revision {revision} of the data set added nothing.")
    reading = select(Job.id).filter_by(dataset_id=row.id).where(Job.kind.not_in(LIGHT_KINDS))
    if users := list(session.scalars(reading.where(Job.status.not_in(FINISHED)))):
        raise Conflict(
            "dataset_in_use", f"Unfinished jobs read it: {listing(users)}. Wait, or cancel them."
        )
    session.delete(addition)
    row.revision += 1
    return addition


def task_of(row: Dataset) -> str:
    if not row.report:
        raise Conflict(
            "dataset_not_ready", "The data set has no report yet. Wait until it is ready."
        )
    return str(row.report["task"])
