"""The faults that the fault run injects. Each returns False if it finds nothing to hit now."""

import random
import signal
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

import psutil
import redis
from sqlalchemy import select

from tercel_core.errors import NotFound
from tercel_core.state.jobs.claims import MOST_CRASHES, has_published
from tercel_core.state.storage.keys import attempt_key
from tercel_core.state.tables import Job
from testkit.deployments import Deployment
from testkit.environment import scratch

LEASE_SECONDS = 4


@dataclass
class Target:
    job: Job
    worker: psutil.Process
    runner: psutil.Process


class Injector:
    def __init__(self, deployment: Deployment, rng: random.Random) -> None:
        self._at, self._rng = deployment, rng
        self.faults: dict[str, Callable[[], bool]] = {
            "kill the subprocess": lambda: self._hit("runner", self._kill),
            "freeze the worker": lambda: self._hit("worker", self._freeze),
            "cut a checkpoint short": self._cut_checkpoint,
            "kill the API": lambda: self._hit_api(self._kill),
            "double a message": self._double_message,
            "flush the broker": self._flush_broker,
            "kill the worker": lambda: self._hit("worker", self._kill),
            "restart the database": self._restart_database,
            "freeze the subprocess": lambda: self._hit("runner", self._freeze),
            "freeze the API": lambda: self._hit_api(self._freeze),
        }
        if deployment.composition:
            self.faults["restart Redis"] = lambda: self._take_down("redis", signal.SIGKILL)

    def _target(self) -> Target | None:
        """A running job, unless one more crash without progress would rightly fail it."""
        may_crash_again = select(Job).where(Job.status == "running", Job.crashes < MOST_CRASHES - 1)
        with self._at.service.database.read() as session:
            jobs = list(session.scalars(may_crash_again.order_by(Job.number)))
        self._rng.shuffle(jobs)
        workers = {process.pid: process for process in self._at.processes("tercel_worker")}
        for job in jobs:
            if worker := workers.get(int(job.worker.rpartition("-")[2])):
                for runner in (r for spawner in worker.children() for r in spawner.children()):
                    return Target(job, worker, runner)
        return None

    def _hit(self, part: str, action: Callable[[psutil.Process], None]) -> bool:
        if target := self._target():
            action(getattr(target, part))
        return bool(target)

    def _hit_api(self, action: Callable[[psutil.Process], None]) -> bool:
        self._at.call("GET", "/healthz")
        action(self._at.processes("tercel_api")[0])
        return True

    def _kill(self, process: psutil.Process) -> None:
        process.kill()

    def _freeze(self, process: psutil.Process) -> None:
        process.suspend()
        time.sleep(self._outage_seconds())
        with suppress(psutil.NoSuchProcess):
            process.resume()

    def _outage_seconds(self) -> float:
        """Some end within the lease, and some after the job was given away."""
        return self._rng.uniform(0.25, 2.5) * LEASE_SECONDS

    def _cut_checkpoint(self) -> bool:
        store, target = self._at.service.store, self._target()
        if target is None:
            return False
        key = f"{attempt_key(target.job.id, target.job.attempt)}/checkpoints/last.pt"
        target.runner.suspend()
        with self._at.service.database.read() as session:
            # A published job trains no more, so it could not write its last checkpoint again.
            if has_published(session.get_one(Job, target.job.number)):
                target.runner.resume()
                return False
        try:
            whole = store.read(key).whole()
        except NotFound:
            target.runner.resume()
            return False
        with scratch() as folder:
            (folder / "cut").write_bytes(whole[: self._rng.randrange(len(whole))])
            store.put(folder / "cut", key)
        target.runner.kill()
        return True

    def _double_message(self) -> bool:
        for job in self._at.items("/jobs")[:3] * 2:
            self._at.service.broker.publish(job["id"])
        return True

    def _flush_broker(self) -> bool:
        url = self._at.service.settings.broker
        if self._at.composition:
            with redis.Redis.from_url(url) as server:
                return bool(server.flushall())
        with closing(sqlite3.connect(url.partition(":///")[2])) as broker, broker:
            broker.execute("DELETE FROM kombu_message")
        return True

    def _restart_database(self) -> bool:
        if self._at.composition:  # On SIGQUIT it ends as in a crash, and recovers from its log.
            return self._take_down("postgres", signal.SIGQUIT)
        # SQLite has no server. Its outage is a lock that nobody can get.
        with self._at.service.database.write() as session:
            session.execute(select(1))
            time.sleep(self._outage_seconds())
        return True

    def _take_down(self, name: str, how: signal.Signals) -> bool:
        container = self._at.composition.containers[name]
        with self._at.composition.restarts:
            container.process.send_signal(how)
            container.process.wait()
            time.sleep(self._outage_seconds())
        container.wait_until_ready()
        return True
