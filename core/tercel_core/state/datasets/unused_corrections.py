"""Finds corrections that were made to the same files, and that a job or a reading leaves out."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from tercel_core.spec.dataset import SOURCES
from tercel_core.spec.results import Notice
from tercel_core.state.tables import Dataset, Job, Json, StoredCorrection


def corrected_elsewhere(session: Session, source: Json, own_id: str | None) -> Dataset | None:
    """The most corrected data set of these files, unless the one that reads them has its own."""
    holders = select(StoredCorrection.dataset_id).filter_by(undone_in=None)
    query = select(Dataset).where(Dataset.id.in_(holders))
    corrected = session.scalars(query.order_by(Dataset.revision.desc(), Dataset.number)).all()
    if not corrected or any(row.id == own_id for row in corrected):
        return None
    files = _files_of(session, source)
    return next((row for row in corrected if _files_of(session, row.source) == files), None)


def warning_for(session: Session, job: Job) -> Notice | None:
    source = job.spec["dataset"]
    own_id = job.dataset_id if job.kind in ("check", "refresh") else source.get("id")
    if job.kind in ("predict", "shard", "embed", "rank") or not (
        row := corrected_elsewhere(session, source, own_id)
    ):
        return None
    return Notice(
        code="corrections_ignored",
        detail=f"These files are read without the corrections that the data set {row.name!r} has "
        f"for them. To use those, start the job on that data set: id {row.id}, revision "
        f"{row.revision}.",
    )


def _files_of(session: Session, source: Json) -> Json:
    """The path, upload or remote source, also through data sets that read another one."""
    row = session.scalar(select(Dataset).filter_by(id=source.get("id")))
    if row and row.source.get("id") != row.id:
        return _files_of(session, row.source)
    return {name: source[name] for name in SOURCES if name in source}
