"""Repairs what crashes leave behind, and moves parents on. Any number of processes may run it."""

import logging
import threading
from collections.abc import Callable
from datetime import datetime

from sqlalchemy import or_, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from tercel_core.errors import Unavailable
from tercel_core.state.database import Database
from tercel_core.state.jobs import children
from tercel_core.state.jobs.claims import conclude, count_crash
from tercel_core.state.jobs.sweeps import Sweep
from tercel_core.state.tables import CLAIMED, Job, now

ROUND_SECONDS = 1.0
# A live worker renews twice a round, so a lease that stays the same for this many is abandoned.
ROUNDS_UNRENEWED = 3
ROUNDS_TO_RECONNECT = 10

log = logging.getLogger(__name__)


class Reconciler:
    """Each call is a round. A lease that expired during a database outage counts as no crash."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._rounds_seen: dict[tuple[str, datetime | None], int] = {}
        self._grace = 0

    def __call__(self) -> None:
        try:
            self._round()
            advance_parents(self._database)
        except Unavailable:
            self._rounds_seen, self._grace = {}, ROUNDS_TO_RECONNECT
            raise
        self._grace = max(0, self._grace - 1)

    def _round(self) -> None:
        # A cancel need not wait for the lease: the attempt is fenced off either way.
        is_overdue = or_(Job.lease_until < now(), Job.status == "cancelling")
        overdue = select(Job).where(Job.status.in_(CLAIMED), ~Job.awaits_children, is_overdue)
        with self._database.read() as session:  # Nearly always none, so spare the write lock.
            if session.scalar(overdue.limit(1)) is None or self._grace:
                self._rounds_seen = {}
                return
        earlier, self._rounds_seen = self._rounds_seen, {}
        with self._database.write() as session:
            for job in session.scalars(overdue.with_for_update(skip_locked=True)).all():
                lease = (job.id, job.lease_until)
                self._rounds_seen[lease] = earlier.get(lease, 0) + 1
                if self._rounds_seen[lease] < ROUNDS_UNRENEWED:
                    continue
                if job.status == "cancelling":
                    conclude(session, job, "cancelled")
                else:
                    who = f"Worker {job.worker}" + ", or another node," * (job.nodes > 1)
                    count_crash(session, job, f"{who} stopped answering.")


def advance_parents(database: Database) -> None:
    waiting = select(Job).where(Job.status.in_(("queued", *CLAIMED)), Job.awaits_children)
    with database.read() as session:
        ids = session.scalars(waiting.with_only_columns(Job.id)).all()
    for job_id in ids:
        with database.write() as session:
            job = session.scalar(waiting.filter_by(id=job_id).with_for_update(skip_locked=True))
            if job:
                _advance(session, job)


def _advance(session: Session, job: Job) -> None:
    """A fault in one parent must not hold up the others, or leave that one waiting for ever."""
    try:
        with session.begin_nested():
            if job.status == "cancelling":
                children.cancel_all(session, job)
            elif job.kind == "sweep":
                Sweep(session, job).advance()
            else:
                children.advance(session, job)
    except SQLAlchemyError:
        raise
    except Exception as error:
        log.exception("A job's children could not be moved on.", extra={"job_id": job.id})
        detail = f"Its children could not be moved on ({error!r:.300}). Resume it, and report this."
        children.fail_with(session, job, {"code": "internal_error", "detail": detail})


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
