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
from tercel_core.state.jobs.claims import claim, first_waiting
from tercel_core.state.service import Service
from tercel_core.state.tables import (
    DRAWING_KINDS,
    EMBEDDING_KINDS,
    RANKING_KINDS,
    READING_KINDS,
    Worker,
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
        self._running: dict[threading.Thread, Order] = {}
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._dispatch, name="dispatcher", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def as_row(self) -> Worker:
        return Worker(
            id=self.worker_id,
            host=socket.gethostname(),
            gpus=self._devices.gpus,
            devices=self._devices.most_for_a_job,
            jobs=[{"id": o.job_id, "gpus": o.gpus} for o in list(self._running.values())],
        )

    def close(self) -> None:
        """Once `closing` is set: wait until every job has been handed back."""
        self.wake()
        self._thread.join()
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
        """The first job waits for its GPUs. If smaller ones passed it, it might never start."""
        database, lease_seconds = self._service.database, self._service.settings.lease_seconds
        is_light = kinds is not None
        job = first_waiting(database, self._devices.most_for_a_job, is_light, kinds)
        if (
            job is None
            or (lease := Lease() if is_light else self._devices.lease(job.devices)) is None
        ):
            return False
        try:
            held = claim(database, job.id, self.worker_id, lease_seconds)
        except BaseException:
            lease.release()
            raise
        if held is None:
            lease.release()
            return True
        threads = max(1, cpu_count() * job.devices // self._room) if self._room > 1 else None
        order = Order(
            job_id=job.id,
            attempt=held.attempt,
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
        if not is_light:
            self._trackers.start(held, job.spec)
        return True

    def _supervise(self, supervisor: Supervisor, lease: Lease) -> None:
        try:
            supervisor.run()
        finally:
            lease.release()
            del self._running[threading.current_thread()]
            self.wake()
