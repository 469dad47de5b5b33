"""Stored data sets. Their files are read by checks, which are jobs on the light queue."""

from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.orm import Session

from tercel_core.errors import Conflict, InvalidInput, NotFound, listing
from tercel_core.spec.dataset import SOURCES, DatasetSpec
from tercel_core.spec.job import JOB_ID, JobSpec
from tercel_core.state.tables import (
    FINISHED,
    LIGHT_KINDS,
    Capture,
    CapturedImage,
    Dataset,
    Job,
    JobEvent,
    Json,
    LabellingQueue,
    QueueHold,
    StoredAddition,
    StoredCorrection,
)

OF_A_DATASET = (StoredCorrection, StoredAddition, LabellingQueue, QueueHold, Capture, CapturedImage)


def get(session: Session, dataset_id: str, lock: bool = False) -> Dataset:
    query = select(Dataset).filter_by(id=dataset_id)
    if JOB_ID.fullmatch(dataset_id) and (
        row := session.scalar(query.with_for_update(of=Dataset) if lock else query)
    ):
        return row
    raise NotFound(
        "dataset_not_found", f"There is no data set {dataset_id!r}. GET /datasets lists them."
    )


def newest(
    session: Session, before: int | None, limit: int, *conditions: ColumnElement[bool]
) -> list[Dataset]:
    query = select(Dataset).where(*conditions).order_by(Dataset.number.desc()).limit(limit)
    return list(session.scalars(query if before is None else query.where(Dataset.number < before)))


def reading(spec: Json) -> Json:
    """The columns of a data set that say how a spec reads its files."""
    return {"source": spec["dataset"], "task": spec.get("task"), "classes": spec.get("classes")}


def options_of(source: Json) -> Json:
    return {name: value for name, value in source.items() if name not in SOURCES}


def update_from_check(session: Session, job: Job, **results: object) -> None:
    """Store what the job has pinned or found, if it is the latest check of a data set."""
    checked = update(Dataset).filter_by(check_id=job.id)
    session.execute(checked.values(reading(job.spec) | results))


def with_stored_choices(
    session: Session, spec: JobSpec, reads_labels: bool, task: str | None
) -> JobSpec:
    """Fill the fields that a spec leaves open with those that its data set was posted with."""
    row = get(session, str(spec.dataset.id), lock=True)
    if reads_labels and row.report and _reads_as_checked(row, spec.dataset, task):
        # The rule that chose this format may have changed since, or files may have been added.
        spec = spec.replace(dataset=spec.dataset.with_defaults(format=row.report["format"]))
    options = options_of(row.source)
    if reads_labels and row.report:
        options["added_classes"] = row.report.get("added_classes") or None
    if options.get("labelled") is False and spec.trains:
        spec = spec.with_defaults(task=row.task)
    spec = spec.replace(dataset=spec.dataset.with_defaults(**options))
    if reads_labels:  # Pinned now, as corrections may be added before the job starts.
        spec = spec.replace(
            dataset=spec.dataset.replace(revision=revision_of(row, spec.dataset.revision))
        )
    if spec.kind == "evaluate" and (values := row.source.get("mask_values")):
        return (
            spec.with_defaults(classes=row.classes) if spec.dataset.mask_values == values else spec
        )
    if not spec.trains:
        return spec
    return spec.with_defaults(name=row.name, task=row.task, classes=row.classes)


def with_unlabelled_choices(session: Session, spec: JobSpec) -> JobSpec:
    """Of a stored data set's options, only the column of its images bears on unlabelled ones."""
    assert spec.unlabelled
    column = get(session, str(spec.unlabelled.id)).source.get("image_column")
    return spec.replace(unlabelled=spec.unlabelled.with_defaults(image_column=column))


def _has_unlabelled(dataset_id: str) -> ColumnElement[bool]:
    found: ColumnElement[bool] = Job.spec[("unlabelled", "id")].as_string() == dataset_id
    return found


def _reads_as_checked(row: Dataset, dataset: DatasetSpec, task: str | None) -> bool:
    fields = ("table", "image_column", "label_column", "mask_folder", "mask_values")
    return task in (None, (row.report or {})["task"]) and all(
        getattr(dataset, field) in (None, row.source.get(field)) for field in fields
    )


def revision_of(row: Dataset, wanted: int | None) -> int:
    if wanted is not None and wanted > row.revision:
        raise InvalidInput(
            "revision_not_found", f"revision: the data set has 0 to {row.revision}, not {wanted}."
        )
    return row.revision if wanted is None else wanted


def with_source(session: Session, source: DatasetSpec) -> Dataset | None:
    """The data set on this path, hub revision or ClearML id that has been corrected most."""
    wanted = source.model_dump(include=set(SOURCES), exclude_none=True)
    usable = select(Dataset).join(Dataset.check).where(Job.kind == "check", Job.status != "failed")
    for row in session.scalars(usable.order_by(Dataset.revision.desc(), Dataset.number.desc())):
        is_same = {name: row.source[name] for name in SOURCES if name in row.source} == wanted
        if is_same and row.source.get("labelled") is not False:
            return row
    return None


def source_of(session: Session, dataset_id: str) -> DatasetSpec | None:
    """Where the files are. None while the check has yet to pin a remote source's revision."""
    row = get(session, dataset_id)
    if row.parent_id:
        return source_of(session, row.parent_id)
    source = DatasetSpec.model_validate(row.source)
    return source if source.is_pinned or row.check.status in FINISHED else None


def warn_stranded(session: Session, dataset_id: str) -> list[str]:
    """Tell the jobs that have no other way to its files that the data set is being removed."""
    name = get(session, dataset_id).name
    by_id = (Job.dataset_id == dataset_id) & Job.spec[("dataset", "id")].as_string().is_not(None)
    ended = select(Job).where(Job.status.in_(FINISHED), Job.kind.not_in(LIGHT_KINDS))
    readers = ended.where(by_id | _has_unlabelled(dataset_id)).order_by(Job.number.desc())
    stranded = session.scalars(readers).all()
    for job in stranded:
        lost = "resumed, corrected" if job.dataset_id == dataset_id else "resumed"
        detail = (
            f"Its data set {name!r} was deleted, so the job cannot be {lost} or retrained. Add the "
            "data again, and start a new job."
        )
        job.warnings = [*job.warnings, {"code": "dataset_deleted", "detail": detail}]
    return [job.id for job in stranded if not job.is_deleted]


def remove(session: Session, dataset_id: str) -> set[str]:
    """Also removes its checks and the dry runs on it. Returns the ids of all that is gone."""
    jobs = select(Job).filter_by(dataset_id=get(session, dataset_id).id)
    # A worker locks its check and then the data set, so the same order avoids a deadlock.
    checks = session.scalars(jobs.where(Job.kind.in_(LIGHT_KINDS)).with_for_update())
    gone = {check.id for check in checks}
    row = get(session, dataset_id, lock=True)
    children = session.scalars(select(Dataset).filter_by(parent_id=row.id)).all()
    users = [child.id for child in children if child.check.kind == "check"]
    adding = select(StoredAddition.dataset_id).where(
        StoredAddition.source["id"].as_string() == row.id
    )
    users += session.scalars(adding.distinct())
    readers = select(Job).where((Job.dataset_id == row.id) | _has_unlabelled(row.id))
    unfinished = readers.where(Job.id.not_in(gone), Job.status.not_in(FINISHED))
    if users := users + [job.id for job in session.scalars(unfinished)]:
        raise Conflict(
            "dataset_in_use",
            f"Unfinished jobs or other data sets read it: {listing(users)}. Cancel or delete them.",
        )
    session.delete(row)
    for table in OF_A_DATASET:
        session.execute(delete(table).filter_by(dataset_id=row.id))
    session.execute(delete(JobEvent).where(JobEvent.job_id.in_(gone)))
    session.execute(delete(Job).where(Job.id.in_(gone)))
    session.execute(update(Job).filter_by(dataset_id=row.id).values(dataset_id=None))
    return gone.union([row.id], *(remove(session, child.id) for child in children))
