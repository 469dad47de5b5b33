"""Repairs what crashes leave behind. Any number of processes may run it."""

import logging
import threading
from collections.abc import Callable
from datetime import datetime

from sqlalchemy import or_, select

from tercel_core.errors import Unavailable
from tercel_core.state.database import Database
from tercel_core.state.jobs.claims import conclude, count_crash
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
        except Unavailable:
            self._rounds_seen, self._grace = {}, ROUNDS_TO_RECONNECT
            raise
        self._grace = max(0, self._grace - 1)

    def _round(self) -> None:
        # A cancel need not wait for the lease: the attempt is fenced off either way.
        is_overdue = or_(Job.lease_until < now(), Job.status == "cancelling")
        overdue = select(Job).where(Job.status.in_(CLAIMED), is_overdue)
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
                    count_crash(session, job, f"Worker {job.worker} stopped answering.")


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
