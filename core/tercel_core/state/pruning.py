"""Removes the files that a job has no use for once it has succeeded."""

from collections.abc import Iterable
from datetime import timedelta

from sqlalchemy import ColumnElement, exists, select, update
from sqlalchemy.orm import aliased

from tercel_core.spec.results import MODEL_FILE
from tercel_core.state.jobs.claims import has_published
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import attempt_key, job_key
from tercel_core.state.tables import FINISHED, Job, now

JOBS_PER_ROUND = 200
# The models that it started from or learnt from, which `kept_model` copies.
GIVEN_MODELS = ("init_from.safetensors", "teacher.safetensors")


def prune_due(service: Service, *only: ColumnElement[bool]) -> None:
    """Any job that has not succeeded can be resumed. A child's go once its parent needs none."""
    days, parent = service.settings.keep_checkpoints_days, aliased(Job)
    is_spent = Job.status.in_(FINISHED) & (
        Job.child["is_spent"].as_boolean()
        | exists().where(parent.id == Job.parent_id, parent.status == "succeeded")
    )
    due = select(Job).where(_has_expired(days) | is_spent, ~Job.is_pruned, *only)
    with service.database.read() as session:
        jobs = list(session.scalars(due.limit(JOBS_PER_ROUND)))
    for job in jobs:
        prune_job(service, job, keeps_epochs=days is None and not job.parent_id)
        with service.database.write() as session:
            session.execute(update(Job).filter_by(id=job.id).values(is_pruned=True))


def is_being_pruned(service: Service, job: Job) -> bool:
    """Its spare files are about to go, as in the moment after its success."""
    has_expired = _has_expired(service.settings.keep_checkpoints_days)
    with service.database.read() as session:
        return bool(session.scalar(select(has_expired & ~Job.is_pruned).where(Job.id == job.id)))


def prune_job(service: Service, job: Job, keeps_epochs: bool = True) -> None:
    """Its row forgets its model first, so a kill leaves no name that leads nowhere."""
    if job.bundle and _has_spare_model(job):
        with service.database.write() as session:
            session.execute(update(Job).filter_by(id=job.id).values(bundle=None))
    keys = (key for key, _ in service.store.usage(job_key(job.id)))
    for key in spare_keys(job, keys, keeps_epochs):
        service.store.delete(key)


def spare_keys(job: Job, keys: Iterable[str], keeps_epochs: bool = True) -> list[str]:
    """`keeps_epochs` leaves out the checkpoints that `train.checkpoint_interval` asked for."""
    folder, names = attempt_key(job.id, job.attempt), ["checkpoints/", *GIVEN_MODELS]
    names += ["bundles/", MODEL_FILE] * _has_spare_model(job)
    spare = [f"{folder}/{name}" for name in names]
    if not job.samples or job.samples.startswith(f"{folder}/"):  # Else the last attempt crashed.
        spare += [f"{attempt_key(job.id, earlier)}/" for earlier in range(1, job.attempt)]
    kept = (f"{folder}/checkpoints/epoch-",) * keeps_epochs
    return [key for key in keys if key.startswith(tuple(spare)) and not key.startswith(kept)]


def _has_expired(days: float | None) -> ColumnElement[bool]:
    is_old = ~Job.keeps_files if days is None else Job.finished_at <= now() - timedelta(days=days)
    return (Job.status == "succeeded") & Job.parent_id.is_(None) & is_old


def _has_spare_model(job: Job) -> bool:
    return has_published(job) or job.parent_id is not None or job.bundle is None
