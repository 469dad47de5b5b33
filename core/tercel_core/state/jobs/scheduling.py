"""Which job a worker takes next, of those that are not light.

All workers go through the queue in one order, and each waits for the first job that it could run.
If smaller jobs passed that one, it might never start.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Generic, Protocol, TypeVar

from sqlalchemy import ColumnElement, or_

from tercel_core.state.database import Database
from tercel_core.state.jobs import nodes, workers
from tercel_core.state.jobs.claims import Claim, claim, first_waiting
from tercel_core.state.tables import Job, Worker

# An idle GPU worker looks each second. If it has not taken a job by then, something keeps it.
LEFT_TO_A_GPU = timedelta(seconds=10)


class Releasable(Protocol):
    def release(self) -> None: ...


Devices = TypeVar("Devices", bound=Releasable)


@dataclass(frozen=True)
class Taken(Generic[Devices]):
    job: Job
    held: Claim
    devices: Devices


class Scheduler(Generic[Devices]):
    """One worker's. `lease` gives so many of its devices, or None while too few are free."""

    def __init__(
        self, database: Database, lease_seconds: float, lease: Callable[[int], Devices | None]
    ) -> None:
        self._database, self._lease_seconds, self._lease = database, lease_seconds, lease
        # The job of several nodes that it has offered itself to, and the devices kept for that.
        self._offered: tuple[Job, Devices] | None = None

    @property
    def is_offering(self) -> bool:
        return self._offered is not None

    def take(self, worker: Worker, at: datetime) -> Taken[Devices] | None:
        while True:
            job = self._next(worker, at)
            if self._offered and not (job and job.id == self._offered[0].id):
                if taken := self.withdraw(worker.id):
                    return taken
            elif job is None:
                return None
            elif job.nodes > 1:
                return self._offer(job, worker, at)
            elif (devices := self._lease(job.devices)) is None:
                return None
            elif taken := self._claim(job, devices, worker):
                return taken

    def withdraw(self, worker_id: str) -> Taken[Devices] | None:
        if self._offered is None:
            return None
        job, devices = self._offered
        held = nodes.withdraw(self._database, job.id, worker_id)
        self._offered = None
        if held is None:
            devices.release()
        return Taken(job, held, devices) if held else None

    def _claim(self, job: Job, devices: Devices, worker: Worker) -> Taken[Devices] | None:
        held = None
        try:
            held = claim(self._database, job.id, worker.id, self._lease_seconds)
        finally:
            if held is None:
                devices.release()
        return Taken(job, held, devices) if held else None

    def _offer(self, job: Job, worker: Worker, at: datetime) -> Taken[Devices] | None:
        devices = self._offered[1] if self._offered else self._lease(job.devices)
        if devices is None:
            return None
        self._offered = job, devices
        if held := nodes.offer(self._database, job.id, worker, self._lease_seconds, at):
            self._offered = None
        return Taken(job, held, devices) if held else None

    def _next(self, worker: Worker, at: datetime) -> Job | None:
        """Other workers are looked at only if the first job calls for it."""
        conditions = [] if worker.gpus else [~Job.needs_gpu]
        job = first_waiting(self._database, worker.devices, conditions=conditions)
        is_new = job and job.queued_at and job.queued_at > at - LEFT_TO_A_GPU
        if job is None or (job.nodes == 1 and (worker.gpus or not is_new)):
            return job
        with self._database.read() as session:
            others = [w for w in workers.alive(session, 0, at) if w.id != worker.id]
        conditions.append(_fits([worker, *(w for w in others if w.pool == worker.pool)]))
        if not worker.gpus and (idle := [w for w in others if w.gpus and w.is_idle]):
            has_waited = or_(Job.queued_at.is_(None), Job.queued_at <= at - LEFT_TO_A_GPU)
            conditions.append(has_waited | ~_fits(idle))
        return first_waiting(self._database, worker.devices, conditions=conditions)


def _fits(some: list[Worker]) -> ColumnElement[bool]:
    """Whether enough of these workers have the job's devices."""
    return or_(
        *(
            (Job.devices <= devices) & (Job.nodes <= sum(w.devices >= devices for w in some))
            for devices in {worker.devices for worker in some}
        )
    )
