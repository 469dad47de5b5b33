"""Events reach the operator's webhooks signed, also after a refusal."""

import base64
import hashlib
import hmac
import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from sqlalchemy import func, select, update

from tercel_api.webhooks import WebhookSender
from tercel_core.analysis.drift import WIDTH
from tercel_core.errors import InvalidInput
from tercel_core.spec.job import parse_spec
from tercel_core.spec.results import Promotion
from tercel_core.spec.serving import Release
from tercel_core.state import drift_windows
from tercel_core.state.jobs import jobs
from tercel_core.state.migrate import migrate
from tercel_core.state.models import registry
from tercel_core.state.service import Service
from tercel_core.state.settings import Settings, load_settings
from tercel_core.state.tables import Delivery, now

SECRET, SPEC = "a long secret", parse_spec({"dataset": {"path": "/data/leaves"}})


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.received.append((self.path, self.headers, body))
            self.send_response(server.statuses.get(self.path, 204))
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.statuses = [], {}
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def service(tmp_path, receiver):
    urls = " ".join(f"http://127.0.0.1:{receiver.server_port}/{name}" for name in "ab")
    service = Service.connect(Settings(home=tmp_path, webhook_urls=urls, webhook_secret=SECRET))
    migrate(service.database)
    return service


def test_each_event_is_signed_and_announced_once(service, receiver):
    job, rng = jobs.submit(service.database, SPEC), np.random.default_rng(0)
    reference = rng.random((50, WIDTH), np.float32)
    with service.database.write() as session:
        jobs.cancel(session, job.id)
        new = registry.NewVersion("leaves", job.id, "classification", ["a"], SPEC, Release(), "b")
        registry.add_version(session, new, Promotion(promoted=True, detail="First."))
        for _ in range(2):
            drift_windows.extend(
                session, job.id, [row.tobytes() for row in reference + 1], reference
            )
    WebhookSender(service)()
    events = {}
    for path, headers, body in receiver.received:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        digest = hmac.new(SECRET.encode(), signed, hashlib.sha256).digest()
        assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
        events[path, json.loads(body)["type"]] = json.loads(body)["data"]
    assert len(events) == len(receiver.received) == 6
    assert events["/a", "job.ended"]["status"] == "cancelled"
    assert events["/b", "model.promoted"]["version"] == 1
    assert events["/a", "model.drifted"]["drifted"]


def test_only_the_receiver_that_refused_gets_it_again_and_not_for_ever(service, receiver):
    def round_after(**times):
        with service.database.write() as session:
            session.execute(update(Delivery).values(due_at=now(), **times))
        WebhookSender(service)()
        with service.database.read() as session:
            return session.scalar(select(func.count()).select_from(Delivery))

    receiver.statuses["/b"], job = 307, jobs.submit(service.database, SPEC)
    with service.database.write() as session:
        jobs.cancel(session, job.id)
    assert [round_after(), round_after(), round_after(created_at=now() - timedelta(days=4))] == [
        1,
        1,
        0,
    ]
    assert sorted(path for path, _, _ in receiver.received) == ["/a", "/b", "/b", "/b"]
    assert len({headers["webhook-id"] for _, headers, _ in receiver.received}) == 1


def test_an_address_needs_a_secret(monkeypatch):
    monkeypatch.setenv("TERCEL_WEBHOOK_URLS", "http://127.0.0.1/hook")
    with pytest.raises(InvalidInput, match="TERCEL_WEBHOOK_SECRET"):
        load_settings()
