"""A job's numbered events, which feed its metric history, its stream and its trackers."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from tercel_core.spec.results import scalars
from tercel_core.state.events import announce
from tercel_core.state.tables import FINISHED, LIGHT_KINDS, Job, JobEvent, Json, Node, Status, now

# Beside findings, the warnings about the data or the machine. Others say what has happened.
FOUND_ANEW = (
    "corrections_ignored",
    "cache_too_small",
    "compile_failed",
    "budget_exceeded",
    "gpu_unusable",
)
ANNOUNCED = ("id", "kind", "name", "task", "status", "error", "model")


def append(session: Session, job: Job, data: Json, step: int | None = None) -> None:
    """The caller holds the job's row locked."""
    if data["type"] == "progress":  # Only the latest is of any use.
        session.execute(delete(JobEvent).filter_by(job_id=job.id, type="progress"))
    job.event_count += 1
    event = JobEvent(job_id=job.id, number=job.event_count, type=data["type"], step=step, data=data)
    session.add(event)


def set_status(session: Session, job: Job, status: Status, error: Json | None = None) -> None:
    job.status, job.error = status, error
    job.finished_at = now() if status in FINISHED else None
    if status == "queued" or status in FINISHED:
        job.lease_until = job.rendezvous = None
        job.queued_at = now() if status == "queued" else job.queued_at
        if job.nodes > 1:
            session.execute(delete(Node).filter_by(job_id=job.id))
        phase = "queued" if status == "queued" else "done"
        done = {"fraction": 1.0} if status == "succeeded" else {}
        idle = {"phase": phase, "phase_fraction": None, "eta_seconds": None}
        job.progress = {**job.progress, **idle, **done}
    append(
        session, job, {"type": "status", "status": status, "attempt": job.attempt, "error": error}
    )
    if status in FINISHED and job.kind not in LIGHT_KINDS and not job.parent_id:
        facts = {name: getattr(job, name) for name in ANNOUNCED}
        scores = {split: scalars(found) for split, found in job.metrics.items() if found}
        announce(session, "job.ended", facts | {"metrics": scores})


def add_warning(session: Session, job: Job, warning: Json) -> None:
    if warning not in job.warnings:
        job.warnings = [*job.warnings, warning]
        append(session, job, {"type": "warning", "warning": warning})


def drop_outdated_warnings(job: Job) -> None:
    """Before another attempt, which gives each of them again if it still holds."""
    job.warnings = [w for w in job.warnings if "count" not in w and w["code"] not in FOUND_ANEW]


def has_measured(session: Session, job: Job, step: int, split: str) -> bool:
    """Whether this row is stored. Rows are ordered by step, training before validation."""
    rows = select(JobEvent.step, JobEvent.data["split"].as_string())
    own = rows.where(JobEvent.job_id == job.id, JobEvent.type == "metrics")
    last = own.order_by(JobEvent.number.desc()).limit(1)
    found = session.execute(last).first()
    return found is not None and (found[0], found[1] == "val") >= (step, split == "val")


def forget_after(session: Session, job: Job, step: int) -> None:
    session.execute(delete(JobEvent).where(JobEvent.job_id == job.id, JobEvent.step > step))


def events_after(
    session: Session, job_id: str, number: int, limit: int, only: str | None = None
) -> list[JobEvent]:
    query = select(JobEvent).where(JobEvent.job_id == job_id, JobEvent.number > number)
    if only:
        query = query.filter_by(type=only)
    return list(session.scalars(query.order_by(JobEvent.number).limit(limit)))


def erase(session: Session, job: Job) -> None:
    session.execute(delete(JobEvent).filter_by(job_id=job.id))
    session.delete(job)
