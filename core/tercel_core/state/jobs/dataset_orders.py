"""Light jobs that make something of a checked data set while a request waits for it."""

import uuid
from datetime import timedelta
from pathlib import PurePosixPath

from pydantic import BaseModel
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from tercel_core.errors import Conflict
from tercel_core.spec.samples import INDEX_FILE
from tercel_core.state.datasets import datasets
from tercel_core.state.jobs import history
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import job_key
from tercel_core.state.tables import FINISHED, Dataset, Job, JobEvent, Json, now

ORDER_KINDS = ("index", "pictures", "contact_sheet", "export", "queue_export", "label_import")
ABANDONED_AFTER = timedelta(days=1)


def check_folder(row: Dataset) -> str:
    """Where the store has the latest check's index, and the pictures drawn for it."""
    if row.samples:
        return str(PurePosixPath(row.samples).parent)
    remedy = "Wait until it is ready." if row.check.status not in FINISHED else "Check it again."
    raise Conflict("dataset_not_ready", f"The data set's samples are not known. {remedy}")


def listing_check(row: Dataset) -> str | None:
    """The id of the check whose samples are listed. A later one may be reading an addition."""
    return row.samples and row.samples.split("/")[1]


def enqueue(session: Session, row: Dataset, kind: str, request: Json, spec: Json) -> Job:
    job = Job(id=uuid.uuid4().hex, kind=kind, name=row.name, status="queued", request=request)
    job.spec, job.dataset_id = spec, row.id
    session.add(job)
    session.flush()
    history.set_status(session, job, "queued")
    return job


def index_key(folder: str) -> str:
    return f"{folder}/{INDEX_FILE}"


def place(service: Service, row: Dataset, kind: str, order: BaseModel | None) -> str:
    """Queue it, and return the job's id."""
    request = {"folder": check_folder(row), "order": order and order.model_dump(exclude_none=True)}
    with service.database.write() as session:
        datasets.get(session, row.id, lock=True)
        job = enqueue(session, row, kind, request, row.check.spec)
    service.broker.publish(job.id)
    return job.id


def get(service: Service, job_id: str) -> Job:
    with service.database.read() as session:
        if job := session.scalar(select(Job).filter_by(id=job_id)):
            return job
    raise Conflict("dataset_changed", "The data set has just been deleted or checked again.")


def is_current(service: Service, job: Job) -> bool:
    """Whether the check that the job draws for is still its data set's."""
    with service.database.read() as session:
        samples = session.scalar(select(Dataset.samples).filter_by(id=job.dataset_id))
    return bool(samples and samples.startswith(f"{job.request['folder']}/"))


def remove_abandoned(service: Service) -> None:
    """An API that was killed while it waited leaves its orders, and perhaps a large export."""
    old = select(Job.id).where(Job.kind.in_(ORDER_KINDS), Job.created_at < now() - ABANDONED_AFTER)
    with service.database.read() as session:
        found = session.scalars(old).all()
    for job_id in found:
        remove(service, job_id)


def remove(service: Service, job_id: str) -> None:
    """A worker that is still at it loses its claim, and stops."""
    with service.database.write() as session:
        session.execute(delete(Job).filter_by(id=job_id))
        session.execute(delete(JobEvent).filter_by(job_id=job_id))
    service.store.remove(job_key(job_id))
