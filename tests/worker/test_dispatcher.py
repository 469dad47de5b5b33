import threading

from kombu.transport.sqlalchemy import Transport

from tercel.commands.service import migrated
from tercel_core.spec.job import parse_spec
from tercel_core.state.broker import BUSY_POLL_SECONDS, IDLE_POLL_SECONDS
from tercel_core.state.jobs import jobs
from tercel_worker import dispatcher
from tests.support.data import quick_spec
from tests.support.servers import eventually


def test_a_worker_polls_less_while_it_trains(colours, root, tmp_path, monkeypatch):
    monkeypatch.setenv("TERCEL_HOME", str(tmp_path))
    monkeypatch.setenv("TERCEL_DATA_ROOTS", str(root))
    monkeypatch.setattr(dispatcher, "BUSY_AFTER_SECONDS", 0.5)
    service, closing = migrated(tmp_path), threading.Event()
    worker = dispatcher.Dispatcher(service, closing)
    try:
        eventually(lambda: Transport.polling_interval == IDLE_POLL_SECONDS)
        job = jobs.submit(service.database, parse_spec(quick_spec(colours, train={"epochs": 999})))
        eventually(lambda: Transport.polling_interval == BUSY_POLL_SECONDS)
        with service.database.write() as session:
            jobs.cancel(session, job.id)
        eventually(lambda: Transport.polling_interval == IDLE_POLL_SECONDS)
    finally:
        closing.set()
        worker.close()
