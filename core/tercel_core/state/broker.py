"""The broker. A message holds a job's id and is only a hint: it may be lost or doubled."""

import logging
import sqlite3
import threading
import time
from contextlib import closing

from celery import Celery
from filelock import FileLock
from kombu.entity import Queue
from kombu.transport import sqlalchemy as sql_transport

from tercel_core.state.settings import Settings

RUN_JOB = "tercel.run_job"
QUEUE = "tercel.jobs"
SOCKET_SECONDS = 5
BACKOFF_SECONDS = 10.0
SQLITE_PREFIX = "sqla+sqlite:///"
# Ten polls a second take a fiftieth of a core, which a training job would miss.
IDLE_POLL_SECONDS, BUSY_POLL_SECONDS = 0.1, 0.5

log = logging.getLogger(__name__)


def pace_polling(is_busy: bool) -> None:
    """Set on the class, because the SQL transport passes its options on to SQLAlchemy."""
    sql_transport.Transport.polling_interval = BUSY_POLL_SECONDS if is_busy else IDLE_POLL_SECONDS


class Broker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._publishing, self._failed_at = threading.Lock(), -BACKOFF_SECONDS
        self.celery = Celery("tercel", broker=settings.broker, set_as_current=False)
        self.celery.conf.update(
            task_default_queue=QUEUE,
            task_ignore_result=True,
            task_publish_retry=False,
            accept_content=["json"],
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
        )
        if settings.broker.startswith("redis"):
            # Without these a publish can hang for ever.
            timeouts = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), SOCKET_SECONDS)
            self.celery.conf.update(broker_transport_options=timeouts, worker_disable_prefetch=True)

    def declare(self) -> None:
        """The SQL transport creates its tables with no lock, so do it once under ours."""
        if self._settings.broker.startswith("sqla+"):
            self._settings.home.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self._settings.home / "broker.lock")
            with lock, self.celery.connection_for_write() as connection:
                Queue(QUEUE)(connection.default_channel).declare()

    def publish(self, job_id: str) -> None:
        """Backs off after a failure. Workers also poll the database, so no job is lost."""
        with self._publishing:
            if time.monotonic() - self._failed_at < BACKOFF_SECONDS:
                return
            try:
                with self.celery.connection_for_write() as connection:
                    connection.ensure_connection(max_retries=0)
                    self.celery.send_task(RUN_JOB, [job_id], connection=connection)
            except Exception as error:
                self._failed_at = time.monotonic()
                log.warning("The broker failed: %s", type(error).__name__, extra={"job_id": job_id})

    def is_reachable(self) -> bool:
        try:
            with self.celery.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
        except Exception:
            return False
        return True

    def prune(self) -> None:
        """The SQL transport never deletes a message that it has delivered."""
        if self._settings.broker.startswith(SQLITE_PREFIX):
            file = self._settings.broker.removeprefix(SQLITE_PREFIX)
            with closing(sqlite3.connect(file)) as connection, connection:
                connection.execute("DELETE FROM kombu_message WHERE NOT visible")
