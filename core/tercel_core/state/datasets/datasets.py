"""Data sets. Each is the row of the light job that checks it, so it recovers as jobs do."""

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from tercel_core.errors import Conflict, InvalidInput, NotFound, listing
from tercel_core.spec.dataset import SOURCES, DatasetSpec
from tercel_core.spec.job import JOB_ID, JobSpec
from tercel_core.state.tables import FINISHED, LIGHT_KINDS, Job, JobEvent, StoredCorrection


def get(session: Session, dataset_id: str, lock: bool = False) -> Job:
    query = select(Job).where(Job.id == dataset_id, Job.kind.in_(LIGHT_KINDS))
    if JOB_ID.fullmatch(dataset_id) and (
        row := session.scalar(query.with_for_update() if lock else query)
    ):
        return row
    raise NotFound(
        "dataset_not_found", f"There is no data set {dataset_id!r}. GET /datasets lists them."
    )


def newest(session: Session, before: int | None, limit: int) -> list[Job]:
    query = select(Job).where(Job.kind.in_(LIGHT_KINDS)).order_by(Job.number.desc()).limit(limit)
    return list(session.scalars(query if before is None else query.where(Job.number < before)))


def with_stored_choices(session: Session, spec: JobSpec, reads_labels: bool) -> JobSpec:
    """What was said when the data set was posted holds for its jobs, unless they say otherwise."""
    row = get(session, str(spec.dataset.id), lock=True)
    options = {name: value for name, value in row.spec["dataset"].items() if name not in SOURCES}
    spec = spec.replace(dataset=spec.dataset.with_defaults(**options))
    if reads_labels:  # Corrections may go on before the job starts.
        spec = spec.replace(
            dataset=spec.dataset.replace(revision=revision_of(row, spec.dataset.revision))
        )
    if spec.kind != "train":
        return spec
    return spec.with_defaults(
        name=row.name, task=row.spec.get("task"), classes=row.spec.get("classes")
    )


def revision_of(row: Job, wanted: int | None) -> int:
    if wanted is not None and wanted > row.revision:
        raise InvalidInput(
            "revision_not_found", f"revision: the data set has 0 to {row.revision}, not {wanted}."
        )
    return row.revision if wanted is None else wanted


def with_source(session: Session, source: DatasetSpec) -> Job | None:
    """The data set on this path, hub revision or ClearML id that has been corrected most."""
    checks = select(Job).where(
        Job.kind == "check", Job.status != "failed", Job.dataset_id.is_(None)
    )
    wanted = source.model_dump(include=set(SOURCES), exclude_none=True)
    for row in session.scalars(checks.order_by(Job.revision.desc(), Job.number.desc())):
        if {
            name: row.spec["dataset"][name] for name in SOURCES if name in row.spec["dataset"]
        } == wanted:
            return row
    return None


def origin(session: Session, dataset_id: str) -> Job:
    """The data set that has the files, where this one reads another in a different way."""
    row = get(session, dataset_id)
    return origin(session, row.dataset_id) if row.dataset_id else row


def source_of(row: Job) -> DatasetSpec | None:
    """None while its check has yet to pin a remote source's revision."""
    source = DatasetSpec.model_validate(row.spec["dataset"])
    return source if source.is_pinned or row.status in FINISHED else None


def remove(session: Session, dataset_id: str) -> list[str]:
    """Returns the ids that are gone: its own, and those of dry runs on it."""
    row = get(session, dataset_id, lock=True)
    users = list(session.scalars(select(Job).filter_by(dataset_id=row.id)))
    needy = [
        job.id
        for job in users
        if job.kind == "check" or (job.kind != "dry_run" and job.status not in FINISHED)
    ]
    if needy:
        raise Conflict(
            "dataset_in_use",
            f"Unfinished jobs or other data sets read it: {listing(needy)}. Cancel or delete them.",
        )
    gone = [i for job in users if job.kind == "dry_run" for i in remove(session, job.id)]
    session.execute(delete(JobEvent).filter_by(job_id=row.id))
    session.execute(delete(StoredCorrection).filter_by(dataset_id=row.id))
    session.execute(update(Job).filter_by(dataset_id=row.id).values(dataset_id=None))
    session.delete(row)
    return [*gone, row.id]
