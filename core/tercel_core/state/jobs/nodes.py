"""Claims the workers of a job of several nodes, all together or not at all.

A worker only offers itself, and can take that back, until there are enough. So no job holds some
workers while it waits for others. Every change here is made with the job's row locked.
"""

from datetime import datetime, timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from tercel_core.state.database import Database
from tercel_core.state.jobs.claims import Claim, begin_attempt
from tercel_core.state.tables import Job, Node, Worker, now

# A worker repeats its offer each second.
OFFER_LIFE = timedelta(seconds=5)


def offer(
    database: Database, job_id: str, worker: Worker, lease_seconds: float, at: datetime
) -> Claim | None:
    """The worker whose offer is the last one needed becomes node 0."""
    with database.write() as session:
        job, own = _locked(session, job_id, worker.id)
        if job and own and own.number:
            return Claim(database, job.id, job.attempt, own.number)
        if job is None or job.status != "queued" or job.awaits_children:
            return None
        alike = select(Node).filter_by(job_id=job.id, pool=worker.pool).order_by(Node.worker)
        others = session.scalars(alike.where(Node.lease_until > at, Node.worker != worker.id)).all()
        if len(others) < job.nodes - 1:
            until = at + OFFER_LIFE
            session.merge(
                Node(job_id=job.id, worker=worker.id, pool=worker.pool, lease_until=until)
            )
            return None
        for number, other in enumerate(others[: job.nodes - 1], 1):
            other.number, other.lease_until = number, now() + timedelta(seconds=lease_seconds)
        session.execute(delete(Node).where(Node.job_id == job.id, Node.number.is_(None)))
        begin_attempt(session, job, worker.id, lease_seconds)
    return Claim(database, job.id, job.attempt)


def withdraw(database: Database, job_id: str, worker_id: str) -> Claim | None:
    """If the offer has been taken up meanwhile, the worker must keep to it."""
    with database.write() as session:
        job, own = _locked(session, job_id, worker_id)
        if job and own and own.number:
            return Claim(database, job.id, job.attempt, own.number)
        if own:
            session.delete(own)
    return None


def dismiss(held: Claim) -> None:
    """Once the network is fitted, node 0 goes on alone."""
    with held.locked() as (session, job):
        session.execute(delete(Node).filter_by(job_id=job.id))


def _locked(session: Session, job_id: str, worker_id: str) -> tuple[Job | None, Node | None]:
    job = session.scalar(select(Job).filter_by(id=job_id).with_for_update())
    return job, session.get(Node, (job_id, worker_id))
