"""The Celery worker. It loads no torch: each job is a process of its own."""

import os
import socket
import threading
import time
import warnings

from celery import signals
from celery.exceptions import SecurityWarning

from tercel_core import lifeline
from tercel_core.hardware import gpu_ids
from tercel_core.state import workers
from tercel_core.state.dispatch import RUN_JOB
from tercel_core.state.logs import start_logging
from tercel_core.state.reconcile import repeat, republish_oldest, requeue_expired
from tercel_core.state.service import Service
from tercel_core.state.tables import Worker
from tercel_worker.supervisor import Supervisor

# Mingle and gossip add nothing here, and have left workers deaf after a reconnect.
CELERY_OPTIONS = [
    "--pool=solo", "--without-mingle", "--without-gossip", "--without-heartbeat",
    "--loglevel=WARNING",
]  # fmt: skip
PRUNE_SECONDS = 600


class Upkeep:
    """What a worker does beside its jobs."""

    def __init__(self, service: Service, supervisor: Supervisor) -> None:
        self._service, self._supervisor = service, supervisor
        self._row = Worker(id=supervisor.worker_id, host=socket.gethostname(), gpus=gpu_ids()[:1])
        self._pruned_at = time.monotonic()

    def __call__(self) -> None:
        self._row.job_id = self._supervisor.job_id
        with self._service.database.write() as session:
            workers.check_in(session, self._row)
        requeue_expired(self._service.database)
        if self._supervisor.job_id is None:
            republish_oldest(self._service)
        if time.monotonic() - self._pruned_at > PRUNE_SECONDS:
            self._pruned_at = time.monotonic()
            self._service.broker.prune()


def main() -> None:
    lifeline.when_orphaned(lifeline.shut_down)
    # Celery's warning about root concerns pickled messages, which this worker refuses.
    warnings.simplefilter("ignore", SecurityWarning)
    service, closing = Service.connect(), threading.Event()
    start_logging("worker", service.settings)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # Or Celery would replace ours.
    service.broker.declare()
    supervisor = Supervisor(service, f"{socket.gethostname()}-{os.getpid()}", closing)
    celery = service.broker.celery

    def run_job(job_id: str) -> None:
        supervisor.run_next()  # Which may be a more urgent job than the one that sent the message.

    celery.task(name=RUN_JOB)(run_job)
    signals.worker_shutting_down.connect(lambda **_: closing.set(), weak=False)
    upkeep = repeat("Upkeep", Upkeep(service, supervisor), closing)
    try:
        celery.worker_main(["--quiet", "worker", f"-n{supervisor.worker_id}", *CELERY_OPTIONS])
    finally:
        closing.set()
        supervisor.close()
        upkeep.join(timeout=5)
        with service.database.write() as session:
            workers.check_out(session, supervisor.worker_id)
