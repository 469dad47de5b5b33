"""Takes queued jobs while this worker has room and devices for them."""

import logging
import os
import socket
import threading
import time
from contextlib import suppress

from tercel_core.errors import Unavailable
from tercel_core.hardware import cpu_count
from tercel_core.state.broker import pace_polling
from tercel_core.state.jobs.claims import Claim, ClaimLost, claim, first_waiting
from tercel_core.state.jobs.scheduling import Scheduler, Taken
from tercel_core.state.service import Service
from tercel_core.state.tables import (
    DRAWING_KINDS,
    EMBEDDING_KINDS,
    RANKING_KINDS,
    READING_KINDS,
    Job,
    Worker,
    now,
)
from tercel_worker.gpus import Devices, Lease
from tercel_worker.orders import Order
from tercel_worker.processes import Spawner
from tercel_worker.supervisor import Supervisor
from tercel_worker.trackers.launcher import TrackerProcesses

# A message makes a worker look at once. This is how long a lost one can delay a job.
LOOK_SECONDS = 1.0
# Two, so that a dry run need not wait for a large download.
CHECKS_AT_ONCE = 2
# Someone is looking at the screen, so pictures and rankings wait for no check or export.
LIGHT_ROOM = {DRAWING_KINDS: 2, RANKING_KINDS: 1, READING_KINDS: CHECKS_AT_ONCE, EMBEDDING_KINDS: 1}
Kinds = tuple[str, ...] | None  # None stands for training and all else that is not light.
# A worker that has been full for this long polls the broker less, to spare the CPU.
BUSY_AFTER_SECONDS = 5.0

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, service: Service, closing: threading.Event) -> None:
        self._service, self._closing = service, closing
        self.worker_id = f"{socket.gethostname()}-{os.getpid()}"
        self._devices, self._spawner, self._trackers = Devices(), Spawner(), TrackerProcesses()
        self._room = service.settings.jobs_per_worker or max(1, len(self._devices.gpus))
        self._scheduler = Scheduler(
            service.database, service.settings.lease_seconds, self._devices.lease
        )
        self._running: dict[threading.Thread, Order] = {}
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._dispatch, name="dispatcher", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def as_row(self) -> Worker:
        reach = socket.gethostname() if self._service.settings.node_interface == "lo" else ""
        return Worker(
            id=self.worker_id,
            host=socket.gethostname(),
            gpus=self._devices.gpus,
            devices=self._devices.most_for_a_job,
            pool=f"{'gpu' if self._devices.gpus else 'cpu'} {reach}",
            is_idle=self._has_room(None) and not self._scheduler.is_offering,
            jobs=[{"id": o.job_id, "gpus": o.gpus} for o in list(self._running.values())],
        )

    def close(self) -> None:
        """Once `closing` is set: wait until every job has been handed back."""
        self.wake()
        self._thread.join()
        with suppress(Unavailable, ClaimLost):
            if taken := self._scheduler.withdraw(self.worker_id):
                taken.held.finish("queued")
        for thread in list(self._running):
            thread.join()
        self._spawner.close()
        self._trackers.close()

    def _dispatch(self) -> None:
        had_room_at = time.monotonic()
        while not self._closing.is_set():
            self._woken.clear()
            if self._has_room(None):
                had_room_at = time.monotonic()
            pace_polling(is_busy=time.monotonic() - had_room_at > BUSY_AFTER_SECONDS)
            try:
                self._spawner.keep_running(self._service.settings.lease_seconds)
                with suppress(Unavailable):
                    for kinds in (*LIGHT_ROOM, None):
                        while self._has_room(kinds) and self._take_one(kinds):
                            pass
            except Exception:
                log.exception("Taking a job failed; trying again.")
            self._woken.wait(LOOK_SECONDS)

    def _has_room(self, kinds: Kinds) -> bool:
        running = list(self._running.values())
        taken = sum(order.kind in kinds if kinds else not order.is_light for order in running)
        return taken < (LIGHT_ROOM[kinds] if kinds else self._room) and not self._closing.is_set()

    def _take_one(self, kinds: Kinds) -> bool:
        if kinds is None:
            taken = self._scheduler.take(self.as_row(), now())
        elif job := first_waiting(self._service.database, 1, is_light=True, kinds=kinds):
            lease_seconds = self._service.settings.lease_seconds
            if not (held := claim(self._service.database, job.id, self.worker_id, lease_seconds)):
                return True
            taken = Taken(job, held, Lease())
        else:
            return False
        if taken:
            self._start(taken.job, taken.held, taken.devices, is_light=kinds is not None)
        return taken is not None

    def _start(self, job: Job, held: Claim, lease: Lease, is_light: bool) -> None:
        threads = max(1, cpu_count() * job.devices // self._room) if self._room > 1 else None
        order = Order(
            job_id=job.id,
            attempt=held.attempt,
            node=held.node,
            kind=job.kind,
            gpus=lease.gpus,
            threads=threads,
            is_light=is_light,
            has_gpus=bool(self._devices.gpus),
        )
        supervisor = Supervisor(self._service, held, self._spawner.spawn(order), self._closing)
        thread = threading.Thread(target=self._supervise, args=(supervisor, lease), daemon=True)
        self._running[thread] = order
        thread.start()
        if not (is_light or held.node):
            self._trackers.start(held, job.spec)

    def _supervise(self, supervisor: Supervisor, lease: Lease) -> None:
        try:
            supervisor.run()
        finally:
            lease.release()
            del self._running[threading.current_thread()]
            self.wake()
