"""What workers do with jobs. Every write names its attempt, and fails once that is superseded."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from tercel_core.spec.passes import passes_notice, twice_the_passes
from tercel_core.spec.results import Notice
from tercel_core.spec.stages import OPTIONAL_STAGE_OF_PHASE, stage_failed
from tercel_core.state.database import Database
from tercel_core.state.jobs import history
from tercel_core.state.storage.keys import attempt_key, log_key
from tercel_core.state.tables import CLAIMED, LIGHT_KINDS, PUBLISHING_KINDS, Job, Node, Status, now

MOST_CRASHES = 3
IS_WAITING = (Job.status == "queued") & ~Job.awaits_children

log = logging.getLogger(__name__)


class ClaimLost(Exception):
    """The job has ended, or belongs to a later attempt."""


@dataclass(frozen=True)
class Claim:
    database: Database
    job_id: str
    attempt: int
    # Node 0 has the job. Any other only helps to fit it, for as long as its row in `nodes` lasts.
    node: int = 0

    @property
    def folder(self) -> str:
        return attempt_key(self.job_id, self.attempt) + f"-node-{self.node}" * bool(self.node)

    @property
    def log_key(self) -> str:
        return log_key(self.job_id, self.attempt, self.node)

    @contextmanager
    def locked(self, also_finished: bool = False) -> Iterator[tuple[Session, Job]]:
        query = select(Job).filter_by(id=self.job_id, attempt=self.attempt).with_for_update()
        with self.database.write() as session:
            job = session.scalar(query)
            is_claimed = job and job.status in CLAIMED and not job.awaits_children
            if job is None or not (also_finished or is_claimed):
                raise ClaimLost
            if self.node and self._own_node(session) is None:
                raise ClaimLost
            yield session, job

    def renew(self, lease_seconds: float) -> Job:
        """The job's lease ends with the first of its nodes', so that losing one is a crash."""
        until = now() + timedelta(seconds=lease_seconds)
        with self.locked() as (session, job):
            if self.node and (own := self._own_node(session)):
                own.lease_until = until
            elif job.nodes > 1:
                first = select(func.min(Node.lease_until)).where(Node.job_id == job.id)
                job.lease_until = min(until, session.scalar(first) or until)
            else:
                job.lease_until = until
        return job

    def _own_node(self, session: Session) -> Node | None:
        return session.scalar(select(Node).filter_by(job_id=self.job_id, number=self.node))

    def finish(self, status: Status, error: Notice | None = None) -> None:
        with self.locked() as (session, job):
            conclude(session, job, status, error)

    def crashed(self, reason: str, is_out_of_memory: bool = False) -> None:
        with self.locked() as (session, job):
            if is_out_of_memory and _halve_micro_batch(session, job):
                conclude(session, job, "queued")
            elif has_published(job) and (
                stage := OPTIONAL_STAGE_OF_PHASE.get(job.progress["phase"])
            ):
                notice = stage_failed(stage, reason.splitlines()[0])
                history.add_warning(session, job, notice.model_dump())
                conclude(session, job, "queued")  # The next attempt leaves that stage out.
            else:
                count_crash(
                    session, job, reason, "out_of_memory" if is_out_of_memory else "crashed"
                )


def claim(database: Database, job_id: str, worker: str, lease_seconds: float) -> Claim | None:
    """Take a queued job. None means that it no longer waits."""
    query = select(Job).where(Job.id == job_id, IS_WAITING).with_for_update()
    with database.write() as session:
        if (job := session.scalar(query)) is None:
            return None
        begin_attempt(session, job, worker, lease_seconds)
    return Claim(database, job.id, job.attempt)


def begin_attempt(session: Session, job: Job, worker: str, lease_seconds: float) -> None:
    job.attempt += 1
    history.drop_outdated_warnings(job)
    job.worker, job.started_at = worker, job.started_at or now()
    job.lease_until = now() + timedelta(seconds=lease_seconds)
    job.progress = {**job.progress, "phase": "starting"}
    history.set_status(session, job, "running")


def first_waiting(
    database: Database,
    most_devices: int,
    is_light: bool = False,
    kinds: tuple[str, ...] | None = None,
    conditions: Sequence[ColumnElement[bool]] = (),
) -> Job | None:
    """The most urgent queued job that fits, and of equals the oldest."""
    fitting = select(Job).where(IS_WAITING, Job.devices <= most_devices, *conditions)
    fitting = fitting.where(Job.kind.in_(LIGHT_KINDS) if is_light else Job.kind.not_in(LIGHT_KINDS))
    fitting = fitting.where(Job.kind.in_(kinds)) if kinds else fitting
    with database.read() as session:
        return session.scalar(fitting.order_by(Job.priority.desc(), Job.number).limit(1))


def has_published(job: Job) -> bool:
    return job.kind in PUBLISHING_KINDS and job.model is not None


def conclude(session: Session, job: Job, status: Status, error: Notice | None = None) -> None:
    """End an attempt; "queued" hands the job back. A cancel wins, until a version is published."""
    if has_published(job) and (job.status == "cancelling" or status != "queued"):
        if status != "succeeded":
            cause = error.detail if error else "It was cancelled."
            detail = f"The model is published, but its export or review did not finish. {cause}"
            history.add_warning(session, job, {"code": "ended_after_publishing", "detail": detail})
        history.set_status(session, job, "succeeded")
    elif job.status == "cancelling":
        history.set_status(session, job, "cancelled")
    else:
        history.set_status(session, job, status, error.model_dump() if error else None)


def count_crash(session: Session, job: Job, reason: str, code: str = "crashed") -> None:
    job.crashes += 1
    log.warning("%s", reason.splitlines()[0], extra={"job_id": job.id, "attempt": job.attempt})
    if job.crashes >= MOST_CRASHES:
        detail = f"The job crashed {job.crashes} times without getting further. Last: {reason}"
        conclude(session, job, "failed", Notice(code=code, detail=detail))
        return
    if job.status != "cancelling":
        detail = f"Attempt {job.attempt} ended; the job resumes. {reason.splitlines()[0]}"
        history.add_warning(session, job, {"code": "attempt_crashed", "detail": detail})
    conclude(session, job, "queued")


def _halve_micro_batch(session: Session, job: Job) -> bool:
    train = job.spec.get("train", {})
    if job.progress.get("phase") != "training":
        return False
    passes = twice_the_passes(train["accumulation"], train["batch_size"], job.devices * job.nodes)
    if passes is None:
        return False
    job.spec = {**job.spec, "train": {**train, "accumulation": passes}}
    notice = passes_notice(passes, train["batch_size"], job.devices * job.nodes)
    history.add_warning(session, job, notice.model_dump())
    return True
