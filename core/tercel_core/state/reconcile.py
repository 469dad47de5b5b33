"""Repairs what crashes and lost messages leave behind. Any number of processes may run it."""

import logging
import threading
from collections.abc import Callable
from datetime import timedelta

from sqlalchemy import or_, select

from tercel_core.state.claims import count_crash
from tercel_core.state.database import Database
from tercel_core.state.service import Service
from tercel_core.state.tables import CLAIMED, Job, now

ROUND_SECONDS = 1.0
REPUBLISH_AFTER = timedelta(seconds=3)

log = logging.getLogger(__name__)


def requeue_expired(database: Database) -> None:
    expired = select(Job).where(Job.status.in_(CLAIMED), Job.lease_until < now())
    with database.read() as session:  # Nearly always none, so spare the write lock.
        if session.scalar(expired.limit(1)) is None:
            return
    with database.write() as session:
        for job in session.scalars(expired.with_for_update(skip_locked=True)).all():
            count_crash(session, job, f"Worker {job.worker} stopped answering.")


def republish_oldest(service: Service) -> None:
    """For an idle worker to call: if a job still waits, its message must have been lost."""
    due = now() - REPUBLISH_AFTER
    waiting = select(Job).filter_by(status="queued").order_by(Job.number).limit(1)
    unheard = or_(Job.published_at.is_(None), Job.published_at < due)
    with service.database.read() as session:
        if session.scalar(waiting.where(unheard)) is None:
            return
    with service.database.write() as session:
        job = session.scalar(waiting.where(unheard).with_for_update(skip_locked=True))
        if job is None:
            return
        job.published_at = now()
    service.broker.publish(job.id)


def repeat(name: str, work: Callable[[], None], until: threading.Event) -> threading.Thread:
    """Run `work` each round on a thread. A failed round is logged once, and tried again."""

    def loop() -> None:
        failing = False
        while not until.is_set():
            try:
                work()
                failing = False
            except Exception as error:
                if not failing:
                    log.warning("%s failed and keeps trying: %s", name, error)
                failing = True
            until.wait(ROUND_SECONDS)

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    return thread
