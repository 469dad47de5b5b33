"""The Celery worker. It loads no torch: each job is a process of its own."""

import threading
import time
import warnings
from contextlib import suppress
from datetime import timedelta

from celery import signals
from celery.exceptions import SecurityWarning

from tercel_core import subprocesses
from tercel_core.errors import Unavailable
from tercel_core.state import retention
from tercel_core.state.broker import RUN_JOB
from tercel_core.state.jobs import dataset_orders, workers
from tercel_core.state.jobs.reconcile import Reconciler, repeat
from tercel_core.state.logs import start_logging
from tercel_core.state.service import Service
from tercel_core.state.tables import now
from tercel_worker.dispatcher import Dispatcher

# Mingle and gossip add nothing here, and have left workers deaf after a reconnect.
CELERY_OPTIONS = [
    "--pool=solo", "--without-mingle", "--without-gossip", "--without-heartbeat",
    "--loglevel=WARNING",
]  # fmt: skip
CLEANUP_SECONDS = 600
LONGEST_UPLOAD = timedelta(days=1)


class Cleanup:
    """Frees space, as a worker starts and then now and again."""

    def __init__(self, service: Service) -> None:
        self._service, self._due = service, time.monotonic()

    def __call__(self) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + CLEANUP_SECONDS
            retention.release_abandoned_work(self._service)
            retention.drop_old_checkpoints(self._service)
            dataset_orders.remove_abandoned(self._service)
            self._service.database.keep_reserve()
            self._service.broker.prune()
            # Last, as a bucket's policy may forbid it.
            self._service.store.abort_stale_uploads(now() - LONGEST_UPLOAD)


def main() -> None:
    subprocesses.when_orphaned(subprocesses.shut_down)
    # Celery's warning about root concerns pickled messages, which this worker refuses.
    warnings.simplefilter("ignore", SecurityWarning)
    service, closing = Service.connect(), threading.Event()
    start_logging("worker", service.settings)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # Or Celery would replace ours.
    service.broker.declare()
    dispatcher, celery = Dispatcher(service, closing), service.broker.celery

    def run_job(job_id: str) -> None:
        dispatcher.wake()  # It takes the most urgent job, which may not be this one.

    def check_in() -> None:
        with service.database.write() as session:
            workers.check_in(session, dispatcher.as_row())

    celery.task(name=RUN_JOB)(run_job)
    signals.worker_shutting_down.connect(lambda **_: closing.set(), weak=False)
    checking_in = repeat("Checking in", check_in, closing)
    repeat("The reconciler", Reconciler(service.database), closing)
    repeat("Tidying", Cleanup(service), closing)
    try:
        celery.worker_main(["--quiet", "worker", f"-n{dispatcher.worker_id}", *CELERY_OPTIONS])
    finally:
        closing.set()
        dispatcher.close()
        checking_in.join(timeout=5)
        with suppress(Unavailable), service.database.write() as session:
            workers.check_out(session, dispatcher.worker_id)
