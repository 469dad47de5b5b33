"""A new check of a stored data set, which keeps its id, its corrections and its additions."""

from collections.abc import Collection

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from tercel_core.errors import Conflict
from tercel_core.spec.job import JobSpec
from tercel_core.state.datasets import datasets
from tercel_core.state.jobs.dataset_orders import enqueue, listing_check
from tercel_core.state.tables import (
    DRAWING_KINDS,
    FINISHED,
    LIGHT_KINDS,
    Dataset,
    Job,
    JobEvent,
    Json,
    now,
)

CHECKING_KINDS = ("check", "refresh")
# After a check, new captures wait for so many times as long as it took.
REFRESH_PAUSE = 4


def locked(session: Session, dataset_id: str) -> Dataset:
    """A worker locks its check and then the data set, so the same order avoids a deadlock."""
    light = select(Job.id).filter_by(dataset_id=dataset_id).where(Job.kind.in_(LIGHT_KINDS))
    session.execute(light.with_for_update())
    session.refresh(row := datasets.get(session, dataset_id, lock=True))
    return row


def check_again(session: Session, dataset_id: str, spec: JobSpec) -> tuple[Dataset, list[str]]:
    """Also returns the ids of the light jobs that it replaces. Asking twice starts one check."""
    row, wanted = locked(session, dataset_id), spec.as_json()
    if row.check.status not in FINISHED:
        if row.check.request == wanted:
            return row, []
        raise Conflict("dataset_not_ready", "It is being checked. Wait for that check's report.")
    row.report, row.samples, row.checked_at = None, None, None
    for column, value in datasets.reading(wanted).items():
        setattr(row, column, value)
    row.check = _queued(session, row, "check", wanted)
    return row, _dropped(session, row, LIGHT_KINDS)


def check_growth(session: Session, row: Dataset) -> list[str]:
    """As `check_again`, but the last report and its samples stay in use until it has ended."""
    row.check = _queued(session, row, "check", row.check.spec)
    return _dropped(session, row, CHECKING_KINDS)


def is_refresh_due(row: Dataset) -> bool:
    check = row.check
    if not (row.has_new_captures and row.report and check.finished_at and check.started_at):
        return False
    return now() - check.finished_at >= REFRESH_PAUSE * (check.finished_at - check.started_at)


def refresh(session: Session, row: Dataset) -> Job | None:
    """A check for captured images. It becomes the data set's only once it has succeeded."""
    refreshes = select(Job).filter_by(dataset_id=row.id, kind="refresh")
    if running := session.scalar(refreshes.where(Job.status.not_in(FINISHED))):
        return running
    return _queued(session, row, "refresh", row.check.spec) if row.has_new_captures else None


def adopt(session: Session, check: Job, **results: object) -> list[str]:
    """Store a check's results. Returns the ids of the jobs whose files are of no more use."""
    row = datasets.get(session, str(check.dataset_id), lock=True)
    if check.kind == "refresh":
        check.kind, row.check = "check", check
        session.flush()
    datasets.update_from_check(session, check, **results)
    session.refresh(row)
    return _dropped(session, row, (*CHECKING_KINDS, *DRAWING_KINDS))


def _queued(session: Session, row: Dataset, kind: str, spec: Json) -> Job:
    row.has_new_captures = False
    job = enqueue(session, row, kind, spec, spec)
    job.task = spec.get("task")
    return job


def _dropped(session: Session, row: Dataset, kinds: Collection[str]) -> list[str]:
    session.flush()
    in_use = [row.check_id, listing_check(row) or ""]
    of_kinds = select(Job.id).filter_by(dataset_id=row.id).where(Job.kind.in_(kinds))
    dropped = list(session.scalars(of_kinds.where(Job.id.not_in(in_use))))
    session.execute(delete(JobEvent).where(JobEvent.job_id.in_(dropped)))
    session.execute(delete(Job).where(Job.id.in_(dropped)))
    return dropped
