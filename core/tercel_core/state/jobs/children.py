"""Jobs that work for another. Their parent holds no worker while it waits for them.

A parent's row is locked before its children's, and a child never locks its parent.
"""

import statistics
import uuid
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session, defer

from tercel_core.spec.job import JobSpec
from tercel_core.spec.results import Phase, Progress, scalars
from tercel_core.spec.sweep import FoldScores
from tercel_core.state.jobs import history
from tercel_core.state.tables import FINISHED, Job, Json, Status, now

BULKY = (Job.metrics, Job.bad_cases, Job.review, Job.request, Job.spec, Job.warnings)
INHERITED = ("name", "task", "priority", "devices", "nodes", "needs_gpu", "dataset_id")


def add(session: Session, parent: Job, kind: str, spec: JobSpec, **child: object) -> Job:
    job = Job(
        **{name: getattr(parent, name) for name in INHERITED},
        id=uuid.uuid4().hex,
        kind=kind,
        status="queued",
        request=spec.as_json(),
        spec=spec.as_json(),
        parent_id=parent.id,
        child=child,
    )
    parent.awaits_children = True
    session.add(job)
    session.flush()
    history.set_status(session, job, "queued")
    return job


def of(session: Session, parent_id: str) -> list[Job]:
    """In their order. Their large columns are loaded only when they are used."""
    query = select(Job).filter_by(parent_id=parent_id).order_by(Job.number)
    return list(session.scalars(query.options(*map(defer, BULKY))))


def locked(session: Session, child: Job) -> Job:
    session.flush()
    session.refresh(child, with_for_update=True)
    return child


def fact(child: Job, name: str, default: object = None) -> Any:
    return (child.child or {}).get(name, default)


def note(session: Session, child: Job, **facts: object) -> None:
    child.child = (locked(session, child).child or {}) | facts


def cancel(session: Session, child: Job) -> None:
    if child.status not in FINISHED and locked(session, child).status in ("queued", "running"):
        history.set_status(
            session, child, "cancelled" if child.status == "queued" else "cancelling"
        )


def cancel_all(session: Session, parent: Job) -> None:
    """The parent is `cancelling` for as long as a child is."""
    for child in (own := of(session, parent.id)):
        cancel(session, child)
    have_ended = all(child.status in FINISHED for child in own)
    status: Status = "cancelled" if have_ended else "cancelling"
    if status != parent.status:
        history.set_status(session, parent, status)


def resume_all(session: Session, parent: Job) -> None:
    for child in of(session, parent.id):
        is_spent = fact(child, "is_spent")
        if locked(session, child).status in ("failed", "cancelled") and not is_spent:
            child.crashes, child.stop_requested = 0, False
            history.set_status(session, child, "queued")


def fail(session: Session, parent: Job, culprit: Job) -> None:
    """With the child's own error, whose code a program may act on."""
    named = f"Its {culprit.kind} {fact(culprit, 'number')}, job {culprit.id},"
    error = {"code": "child_cancelled", "detail": f"{named} was cancelled. Resume this job."}
    if culprit.error:
        error = culprit.error | {"detail": f"{culprit.error['detail']} {named} failed with this."}
    fail_with(session, parent, error)


def fail_with(session: Session, parent: Job, error: Json) -> None:
    for child in of(session, parent.id):
        cancel(session, child)
    history.set_status(session, parent, "failed", error)


def show_progress(
    session: Session, parent: Job, own: list[Job], phase: Phase, share: float
) -> None:
    if parent.status == "queued" and any(child.status != "queued" for child in own):
        parent.started_at = parent.started_at or now()
        history.set_status(session, parent, "running")
    progress = Progress(phase=phase, phase_fraction=round(min(1, share), 2)).model_dump()
    if parent.status == "running" and progress != parent.progress:
        parent.progress = progress
        history.append(session, parent, {"type": "progress", "progress": progress})


def hand_back(session: Session, parent: Job) -> None:
    """It is older than the jobs that came since, so it is the next that a worker takes."""
    parent.awaits_children = False
    history.set_status(session, parent, "queued")


def advance(session: Session, parent: Job) -> None:
    """For folds and shards, which must all succeed."""
    own = of(session, parent.id)
    if culprit := next((c for c in own if c.status in ("failed", "cancelled")), None):
        fail(session, parent, culprit)
        return
    are_folds, done = own[0].kind == "fold", sum(child.status == "succeeded" for child in own)
    show_progress(
        session, parent, own, "cross_validating" if are_folds else "predicting", done / len(own)
    )
    if done == len(own):
        parent.cross_validation = _summary(own) if are_folds else None
        hand_back(session, parent)


def _summary(folds: list[Job]) -> Json:
    scores = [scalars(fold.metrics["test"]) for fold in folds]
    found = {}
    for metric in dict.fromkeys(name for each in scores for name in each):
        values = [each.get(metric) for each in scores]
        known = [value for value in values if value is not None]
        spread = statistics.stdev(known) if len(known) > 1 else None
        found[metric] = FoldScores(
            mean=statistics.mean(known), std=spread, folds=values
        ).model_dump()
    return found
