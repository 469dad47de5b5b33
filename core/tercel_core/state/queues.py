"""Keeps each data set's labelling queue up to date, and shares it out among labellers."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from tercel_core.errors import NotFound
from tercel_core.state.datasets import datasets
from tercel_core.state.jobs.dataset_orders import check_folder, enqueue, listing_check
from tercel_core.state.models import registry
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import job_key
from tercel_core.state.tables import (
    FINISHED,
    Capture,
    Dataset,
    Job,
    JobEvent,
    Json,
    LabellingQueue,
    ModelVersion,
    QueueHold,
    now,
)

HOLD = timedelta(minutes=10)
# A job that has failed is not queued again sooner.
RETRY = timedelta(seconds=30)


def queue_of(session: Session, dataset_id: str) -> LabellingQueue:
    """A new one is not yet part of the session."""
    return session.get(LabellingQueue, dataset_id) or LabellingQueue(dataset_id=dataset_id)


def suggesting_version(session: Session, row: Dataset) -> ModelVersion | None:
    """The newest that was trained on the data set, or else the champion that captures for it."""
    task = (row.report or {}).get("task")
    trained = select(ModelVersion).filter_by(task=task).join(Job, Job.id == ModelVersion.job_id)
    newest = trained.where(Job.dataset_id == row.id).order_by(ModelVersion.created_at.desc())
    if version := session.scalar(newest.limit(1)):
        return version
    name = session.scalar(select(Capture.model).filter_by(dataset_id=row.id).limit(1))
    champion = registry.champion(session, name) if name else None
    return champion if champion and champion.task == task else None


def state_of(session: Session, row: Dataset, queue: LabellingQueue) -> Json:
    """All that a ranking depends on."""
    version = suggesting_version(session, row)
    return {
        "revision": row.revision,
        "check": listing_check(row),
        "features": queue.features,
        "model": version and version.job_id,
    }


def due_kinds(session: Session, row: Dataset) -> list[str]:
    """The jobs that the queue needs, but for those that are on their way."""
    queue = queue_of(session, row.id)
    jobs = select(Job).filter_by(dataset_id=row.id).where(Job.kind.in_(("embed", "rank")))
    found, state = session.scalars(jobs).all(), state_of(session, row, queue)

    def is_coming(job: Job) -> bool:
        if job.finished_at:
            return job.status == "failed" and now() - job.finished_at < RETRY
        # A ranking that has begun may have missed the latest labels.
        return job.kind == "embed" or job.status == "queued" or job.request["state"] == state

    due = {"embed": queue.embedded_check != state["check"], "rank": queue.ranked_state != state}
    due["rank"] &= bool(queue.features or not due["embed"])
    coming = {job.kind for job in found if is_coming(job)}
    return [kind for kind, is_due in due.items() if is_due and kind not in coming]


def keep_current(service: Service, dataset_id: str) -> None:
    """It runs after a request's answer, so the data set may have been deleted since."""
    with suppress(NotFound):
        _queue_due_jobs(service, dataset_id)


def _queue_due_jobs(service: Service, dataset_id: str) -> None:
    with service.database.read() as session:  # Mostly nothing is due, so spare the write lock.
        row = datasets.get(session, dataset_id)
        if not (row.samples and due_kinds(session, row)):
            return
    with service.database.write() as session:
        row = datasets.get(session, dataset_id, lock=True)
        kinds = due_kinds(session, row) if row.samples else []
        ended = select(Job.id).filter_by(dataset_id=row.id).where(Job.kind.in_(kinds))
        old = list(session.scalars(ended.where(Job.status.in_(FINISHED))))
        session.execute(delete(JobEvent).where(JobEvent.job_id.in_(old)))
        session.execute(delete(Job).where(Job.id.in_(old)))
        state = state_of(session, row, queue_of(session, row.id))
        new = [
            enqueue(
                session, row, kind, {"folder": check_folder(row), "state": state}, row.check.spec
            )
            for kind in kinds
        ]
    for job in new:
        service.broker.publish(job.id)
    for job_id in old:
        service.store.remove(job_key(job_id))


def failure(session: Session, dataset_id: str) -> Json | None:
    failed = select(Job.error).filter_by(dataset_id=dataset_id, status="failed")
    return session.scalar(failed.where(Job.kind.in_(("embed", "rank"))).limit(1))


def held_by_others(session: Session, dataset_id: str, labeller: str | None) -> set[str]:
    held = select(QueueHold.digest).filter_by(dataset_id=dataset_id).where(QueueHold.until > now())
    return set(session.scalars(held.where(QueueHold.labeller != (labeller or ""))))


def hold(session: Session, dataset_id: str, labeller: str, digests: Iterable[str]) -> None:
    """In place of those that the labeller held. The caller holds the data set's row locked."""
    lapsed = (QueueHold.labeller == labeller) | (QueueHold.until <= now())
    session.execute(delete(QueueHold).filter_by(dataset_id=dataset_id).where(lapsed))
    for digest in digests:
        held = QueueHold(
            dataset_id=dataset_id, digest=digest, labeller=labeller, until=now() + HOLD
        )
        session.merge(held)
