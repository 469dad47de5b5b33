"""Workers that take jobs through the real scheduler and database, on a simulated clock."""

import random
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count
from typing import NamedTuple

from tercel_core.state.database import Database
from tercel_core.state.jobs.scheduling import Scheduler, Taken
from tercel_core.state.tables import Job, Worker, now

LONGEST_JOB_SECONDS = 6
THREADS = 8


class Needs(NamedTuple):
    devices: int = 1
    nodes: int = 1
    needs_gpu: bool = False


def add_jobs(database: Database, needs: list[Needs], at: datetime, priority: int = 0) -> list[str]:
    ids = [uuid.uuid4().hex for _ in needs]
    fields = {"kind": "train", "name": "simulated", "status": "queued", "request": {}, "spec": {}}
    with database.write() as session:
        for job_id, own in zip(ids, needs, strict=True):
            session.add(Job(id=job_id, queued_at=at, priority=priority, **fields, **own._asdict()))
    return ids


@dataclass
class Lease:
    worker: "SimulatedWorker"
    places: int

    def release(self) -> None:
        self.worker.free += self.places


class SimulatedWorker:
    """As a real one, it has a place for each GPU, or else one for any job of up to two devices."""

    def __init__(self, database: Database, name: str, gpus: int = 0, pool: str = "") -> None:
        self.name, self.gpus, self.free = name, gpus, max(1, gpus)
        self.pool = f"{'gpu' if gpus else 'cpu'} {pool}"
        self.scheduler = Scheduler(database, 10**6, self._lease)

    def row(self, at: datetime) -> Worker:
        return Worker(
            id=self.name,
            host=self.name,
            gpus=[str(number) for number in range(self.gpus)],
            devices=self.gpus or 2,
            pool=self.pool,
            is_idle=self.free > 0 and not self.scheduler.is_offering,
            jobs=[],
            seen_at=at,
        )

    def take(self, at: datetime) -> list[Taken]:
        found = []
        while self.free or self.scheduler.is_offering:
            if not (taken := self.scheduler.take(self.row(at), at)):
                break
            found.append(taken)
        return found

    def _lease(self, devices: int) -> Lease | None:
        if (places := devices if self.gpus else 1) > self.free:
            return None
        self.free -= places
        return Lease(self, places)


def check_in(database: Database, workers: list[SimulatedWorker], at: datetime) -> None:
    with database.write() as session:
        session.query(Worker).delete()
        session.add_all(worker.row(at) for worker in workers)


@dataclass
class Outcome:
    needs: dict[str, Needs] = field(default_factory=dict)
    # The workers that took each job, with their node numbers.
    taken_by: dict[str, list[tuple[SimulatedWorker, int]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    waited: dict[str, int] = field(default_factory=dict)
    ran: dict[str, int] = field(default_factory=dict)
    # For how many seconds each job was the oldest that waited.
    was_first: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    seconds: int = 0

    def misplaced(self) -> list[str]:
        """Those that never ran, ran twice, or ran on workers that do not fit."""

        def is_right(needs: Needs, taken: list[tuple[SimulatedWorker, int]]) -> bool:
            workers = {worker for worker, _ in taken}
            return (
                sorted(node for _, node in taken) == list(range(needs.nodes))
                and (len(workers), len({worker.pool for worker in workers})) == (needs.nodes, 1)
                and all((w.gpus or 2) >= needs.devices for w in workers)
                and all(w.gpus or not needs.needs_gpu for w in workers)
            )

        return [job for job, needs in self.needs.items() if not is_right(needs, self.taken_by[job])]


def simulate(
    database: Database, workers: list[SimulatedWorker], jobs: list[Needs], per_second: int
) -> Outcome:
    """Workers look for jobs at the same time. It ends early if a minute passes with no start."""
    outcome, rng, began = Outcome(), random.Random(0), now()
    waiting, running, latest_start = dict[str, int](), defaultdict(list), 0
    with ThreadPoolExecutor(THREADS) as threads:
        for second in count():
            at, arriving = began + timedelta(seconds=second), jobs[second * per_second :]
            if not (arriving or waiting or running) or second > latest_start + 60:
                break
            ids = add_jobs(database, arriving[:per_second], at)
            outcome.needs |= dict(zip(ids, arriving, strict=False))
            waiting |= dict.fromkeys(ids, second)
            check_in(database, workers, at)
            order = rng.sample(workers, len(workers))
            found = threads.map(SimulatedWorker.take, order, [at] * len(order))
            for worker, taken in ((w, t) for w, ts in zip(order, found, strict=True) for t in ts):
                outcome.taken_by[taken.job.id].append((worker, taken.held.node))
                running[taken.job.id].append(taken)
                if taken.job.id in waiting:
                    outcome.waited[taken.job.id] = second - waiting.pop(taken.job.id)
                    latest_start = second
            for first in list(waiting)[:1]:
                outcome.was_first[first] += 1
            _end_some(running, outcome, rng)
    outcome.seconds = second
    return outcome


def _end_some(running: dict[str, list[Taken]], outcome: Outcome, rng: random.Random) -> None:
    """A job makes no progress until all its nodes have come."""
    for job_id, nodes in list(running.items()):
        if len(nodes) < outcome.needs[job_id].nodes:
            continue
        age = outcome.ran[job_id] = outcome.ran.get(job_id, 0) + 1
        if rng.random() < 1 / (1 + LONGEST_JOB_SECONDS - age):
            min(nodes, key=lambda taken: taken.held.node).held.finish("succeeded")
            for taken in running.pop(job_id):
                taken.devices.release()
