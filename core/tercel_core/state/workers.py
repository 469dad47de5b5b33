"""The workers that have been heard from lately."""

from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from tercel_core.state.tables import Worker, now


def check_in(session: Session, worker: Worker) -> None:
    worker.seen_at = now()
    session.merge(worker)


def check_out(session: Session, worker_id: str) -> None:
    long_gone = Worker.seen_at < now() - timedelta(days=1)
    session.execute(delete(Worker).where((Worker.id == worker_id) | long_gone))


def alive(session: Session, lease_seconds: float) -> list[Worker]:
    lately = Worker.seen_at > now() - timedelta(seconds=max(lease_seconds, 5))
    return list(session.scalars(select(Worker).where(lately).order_by(Worker.id)))
