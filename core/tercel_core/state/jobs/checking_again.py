"""A new check of a stored data set, which keeps its id and its corrections."""

import uuid

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from tercel_core.errors import Conflict
from tercel_core.spec.job import JobSpec
from tercel_core.state.datasets import datasets
from tercel_core.state.jobs import history
from tercel_core.state.tables import FINISHED, LIGHT_KINDS, Dataset, Job, JobEvent


def check_again(session: Session, dataset_id: str, spec: JobSpec) -> tuple[Dataset, list[str]]:
    """Also returns the ids of the light jobs that it replaces. Asking twice starts one check."""
    light = select(Job.id).filter_by(dataset_id=dataset_id).where(Job.kind.in_(LIGHT_KINDS))
    # A worker locks its check and then the data set, so the same order avoids a deadlock.
    session.execute(light.with_for_update())
    row, wanted = datasets.get(session, dataset_id, lock=True), spec.as_json()
    session.refresh(row)
    if row.check.status not in FINISHED:
        if row.check.request == wanted:
            return row, []
        raise Conflict("dataset_not_ready", "It is being checked. Wait for that check's report.")
    replaced = list(session.scalars(light))
    check = Job(id=uuid.uuid4().hex, kind="check", name=row.name, status="queued", task=spec.task)
    check.request, check.spec, check.dataset_id = wanted, wanted, row.id
    session.add(check)
    session.flush()
    history.set_status(session, check, "queued")
    row.check, row.report, row.samples, row.checked_at = check, None, None, None
    for column, value in datasets.reading(wanted).items():
        setattr(row, column, value)
    session.flush()
    session.execute(delete(JobEvent).where(JobEvent.job_id.in_(replaced)))
    session.execute(delete(Job).where(Job.id.in_(replaced)))
    return row, replaced
