"""Submitting, listing and controlling jobs."""

import uuid
from datetime import datetime

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from tercel_core.errors import Conflict, InvalidInput, NotFound, TooMany
from tercel_core.spec.job import JOB_ID, JobSpec, name_from_folder, parse_spec
from tercel_core.state.database import Database
from tercel_core.state.datasets import datasets
from tercel_core.state.jobs import children, history, sweeps
from tercel_core.state.jobs.claims import IS_WAITING, has_published
from tercel_core.state.jobs.idempotency import earlier_job
from tercel_core.state.models import registry
from tercel_core.state.tables import (
    FINISHED,
    LIGHT_KINDS,
    TRAINING_KINDS,
    Dataset,
    Job,
    Json,
    Status,
)

IS_LIGHT = Job.kind.in_(LIGHT_KINDS)
IS_SHOWN = ~IS_LIGHT & ~Job.is_deleted


def submit(
    database: Database,
    spec: JobSpec,
    key: str | None = None,
    most_queued: int | None = None,
    request: Json | None = None,
) -> Job:
    """Queue a job. `request` is its spec as sent. A key that was used before returns that job."""
    sent = request or spec.as_json()

    def attempt() -> Job:
        with database.write() as session:
            if key and (earlier := earlier_job(session, key, sent, spec)):
                return earlier
            job = _new_job(session, spec, sent, spec.dataset.id, spec.kind != "predict")
            job.idempotency_key = key
            _enqueue(session, job, most_queued)
            _add_children(session, job, parse_spec(job.spec))
            return job

    try:
        return attempt()
    except IntegrityError:  # The same key came twice at once, and the other request won.
        return attempt()


def _add_children(session: Session, job: Job, spec: JobSpec) -> None:
    if spec.kind == "sweep":
        sweeps.begin(session, job, spec)
    for number in range(spec.folds or 0):
        fold = spec.replace(folds=None, require={})
        children.add(session, job, "fold", fold, number=number, count=spec.folds)


def submit_dataset(
    database: Database, spec: JobSpec, kind: str, most_queued: int, upload_id: str | None = None
) -> Dataset:
    """Store a data set and queue its first check, which shares its id."""
    with database.write() as session:
        return add_dataset(session, spec, kind, most_queued, upload_id)


def add_dataset(
    session: Session, spec: JobSpec, kind: str, most_queued: int | None, upload_id: str | None
) -> Dataset:
    parent_id = None if upload_id else spec.dataset.id
    check = _new_job(session, spec, spec.as_json(), parent_id, kind == "dry_run")
    check.id = check.dataset_id = upload_id or check.id
    check.kind, check.priority, check.needs_gpu = kind, 0, False
    check.devices = check.nodes = 1
    _enqueue(session, check, most_queued)
    reading = datasets.reading(check.spec)
    row = Dataset(id=check.id, name=check.name, parent_id=parent_id, check=check, **reading)
    session.add(row)
    return row


def _enqueue(session: Session, job: Job, most_queued: int | None) -> Job:
    same_queue = IS_LIGHT if job.kind in LIGHT_KINDS else ~IS_LIGHT
    queued = session.scalar(select(func.count()).where(Job.status == "queued", same_queue)) or 0
    if most_queued and queued >= most_queued:
        raise TooMany(
            "queue_full", f"{queued} are waiting. Post later, or raise TERCEL_MAX_QUEUED_JOBS."
        )
    session.add(job)
    session.flush()
    history.set_status(session, job, "queued")
    return job


def _new_job(
    session: Session, spec: JobSpec, request: Json, dataset_id: str | None, reads_labels: bool
) -> Job:
    source = registry.resolve(session, spec.model) if spec.model else None
    unlabelled_id = spec.unlabelled.id if spec.unlabelled else None
    for each in sorted(filter(None, (dataset_id, unlabelled_id))):  # In order, against deadlock.
        datasets.get(session, each, lock=True)
    if unlabelled_id:
        spec = datasets.with_unlabelled_choices(session, spec)
    if dataset_id:
        task = source.task if source else spec.task
        spec = datasets.with_stored_choices(session, spec, reads_labels, task)
    spec = spec.with_defaults(name=source.name if source else name_from_folder(spec.dataset.title))
    if spec.init_from:  # A name's champion may change before the job starts.
        spec = spec.replace(init_from=registry.resolve(session, spec.init_from).reference)
    if spec.teacher:
        spec = spec.replace(teacher=_teacher_of(session, spec).reference)
    return Job(
        id=uuid.uuid4().hex,
        kind=spec.kind,
        name=spec.name,
        task=source.task if source else spec.task,
        model=source and _model_to_run(source, str(spec.model)),
        status="queued",
        request=request,
        spec=spec.as_json(),
        priority=spec.priority,
        devices=spec.train.devices,
        nodes=spec.train.nodes or 1,
        needs_gpu=bool(spec.require_gpu),
        dataset_id=dataset_id,
    )


def _teacher_of(session: Session, spec: JobSpec) -> registry.ModelSource:
    """A job whose task is not known yet finds a wrong teacher once it has read its data."""
    teacher = registry.resolve(session, str(spec.teacher))
    if spec.task not in (None, teacher.task):
        raise InvalidInput(
            "incompatible_model",
            f"teacher: the model is for {teacher.task}, and the job for {spec.task}. Name another.",
        )
    return teacher


def _model_to_run(source: registry.ModelSource, reference: str) -> Json:
    """Which version a bare name stands for is settled when the job starts."""
    if "@" in reference or JOB_ID.fullmatch(reference):
        return {"name": source.name, "version": source.version, "job_id": source.job_id}
    return {"name": source.name, "version": None}


def get(session: Session, job_id: str, lock: bool = False, also_deleted: bool = False) -> Job:
    query = select(Job).where(Job.id == job_id, ~IS_LIGHT if also_deleted else IS_SHOWN)
    if JOB_ID.fullmatch(job_id) and (
        job := session.scalar(query.with_for_update() if lock else query)
    ):
        return job
    raise NotFound("job_not_found", f"There is no job {job_id!r}. GET /jobs lists them.")


def newest(
    session: Session,
    before: int | None,
    limit: int,
    status: Status | None,
    *conditions: ColumnElement[bool],
) -> list[Job]:
    query = select(Job).where(IS_SHOWN, *conditions).order_by(Job.number.desc()).limit(limit)
    if before is not None:
        query = query.where(Job.number < before)
    return list(session.scalars(query.filter_by(status=status) if status else query))


def count_by_status(session: Session) -> dict[Status, int]:
    rows = session.execute(select(Job.status, func.count()).where(IS_SHOWN).group_by(Job.status))
    return {row[0]: row[1] for row in rows}


def oldest_queued(session: Session) -> datetime | None:
    return session.scalar(select(func.min(Job.created_at)).where(IS_WAITING, IS_SHOWN))


def cancel(session: Session, job_id: str) -> Job:
    job = get(session, job_id, lock=True)
    if job.status in ("succeeded", "failed"):
        raise Conflict("job_finished", f"The job has already {job.status}.")
    if job.awaits_children:
        children.cancel_all(session, job)
    elif job.status in ("queued", "running"):
        history.set_status(session, job, "cancelled" if job.status == "queued" else "cancelling")
    return job


def stop(session: Session, job_id: str) -> Job:
    job = get(session, job_id, lock=True)
    if job.awaits_children and job.kind == "train":
        detail = (
            "Its folds are running, and a part of them says nothing. Cancel it, or stop a fold."
        )
        raise Conflict("job_not_training", detail)
    if job.status != "running" or job.kind not in TRAINING_KINDS:
        raise Conflict(
            "job_not_training",
            f"Only a running training job can be stopped; this {job.kind} job is {job.status}. "
            "Use cancel to withdraw a job.",
        )
    job.stop_requested = True
    return job


def resume(session: Session, job_id: str) -> Job:
    job = _without_parent(get(session, job_id, lock=True))
    if job.status not in ("failed", "cancelled"):
        raise Conflict(
            "job_not_resumable",
            f"Only a failed or cancelled job resumes; this one is {job.status}.",
        )
    job.crashes, job.stop_requested, job.verification = 0, False, None
    if job.kind == "evaluate":  # It starts over, perhaps with a name's new champion.
        job.metrics, job.bad_cases, job.review = {}, [], None
    if job.awaits_children:
        children.resume_all(session, job)
    history.set_status(session, job, "queued")
    return job


def remove(session: Session, job_id: str) -> list[str]:
    """With its children. Returns the ids of all."""
    family = [_without_parent(get(session, job_id, lock=True)), *children.of(session, job_id)]
    for job in family:
        if job.status not in FINISHED:
            raise Conflict("job_not_finished", f"The job is {job.status}. Cancel it first.")
    if has_version := has_published(family[0]):
        _keep_for_its_version(session, family[0])
    for job in family[has_version:]:
        history.erase(session, job)
    return [job.id for job in family]


def _keep_for_its_version(session: Session, job: Job) -> None:
    """Without all that names a file. A sweep becomes the training job that won it."""
    if winner := sweeps.winner_of(session, job):
        job.kind, job.request = "train", sweeps.as_training(job.request, winner)
    job.is_deleted = job.is_pruned = True
    job.bundle = job.samples = job.review = job.sweep = job.idempotency_key = None
    job.bad_cases = []


def _without_parent(job: Job) -> Job:
    if job.parent_id:
        detail = f"It is a {job.kind} of job {job.parent_id}. Do this to that job."
        raise Conflict("job_has_parent", detail)
    return job
