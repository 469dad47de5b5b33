"""Sends stored events to the operator's webhooks, signed as Standard Webhooks describes."""

import base64
import hmac
import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlsplit

import httpx
from sqlalchemy import delete, select, update

from tercel_core.files import fingerprint
from tercel_core.state.service import Service
from tercel_core.state.tables import Delivery, now

TIMEOUT_SECONDS = 10
# A sender that is killed keeps its deliveries from others for so long.
CLAIM = timedelta(seconds=60)
AT_ONCE = 8
LONGEST_PAUSE, GIVEN_UP_AFTER = timedelta(hours=1), timedelta(days=3)
# With no webhook, events are cleared away only now and then.
IDLE_SECONDS = 60

log = logging.getLogger(__name__)


def signature(secret: str, event_id: str, timestamp: int, body: bytes) -> str:
    signed = f"{event_id}.{timestamp}.".encode() + body
    return "v1," + base64.b64encode(hmac.digest(secret.encode(), signed, "sha256")).decode()


class WebhookSender:
    """Each call is a round. Any number of processes may run one; an event arrives at least once."""

    def __init__(self, service: Service) -> None:
        self._database, settings = service.database, service.settings
        self._urls = {fingerprint(str(url)): str(url) for url in settings.webhook_urls}
        self._secret = settings.webhook_secret.get_secret_value() if settings.webhook_secret else ""
        self._idle_until = 0.0

    def __call__(self) -> None:
        if time.monotonic() < self._idle_until:
            return
        self._idle_until = time.monotonic() + IDLE_SECONDS * (not self._urls)
        while due := self._claimed():
            with ThreadPoolExecutor(AT_ONCE) as threads:
                failures = list(threads.map(self._send, due))
            for delivery, failure in zip(due, failures, strict=True):
                self._conclude(delivery, failure)

    def _claimed(self) -> list[Delivery]:
        due = select(Delivery).where(Delivery.due_at <= now()).order_by(Delivery.number)
        with self._database.read() as session:  # Nearly always none, so spare the write lock.
            if session.scalar(due.limit(1)) is None:
                return []
        with self._database.write() as session:
            due = due.with_for_update(skip_locked=True)
            for unaddressed in session.scalars(due.filter_by(receiver=None)).all():
                kept = {"event": unaddressed.event, "due_at": unaddressed.due_at}
                session.add_all(Delivery(receiver=receiver, **kept) for receiver in self._urls)
                session.delete(unaddressed)
            session.execute(delete(Delivery).where(Delivery.receiver.not_in(["", *self._urls])))
            claimed = list(
                session.scalars(due.where(Delivery.receiver.is_not(None)).limit(AT_ONCE))
            )
            for delivery in claimed:
                delivery.due_at = now() + CLAIM
        return claimed

    def _send(self, delivery: Delivery) -> str | None:
        """Gives what went wrong. The answer's body is not read, and no redirect is followed."""
        event_id, timestamp = delivery.event["id"], int(time.time())
        body = json.dumps(delivery.event).encode()
        headers = {
            "Content-Type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(timestamp),
            "webhook-signature": signature(self._secret, event_id, timestamp, body),
        }
        url = self._urls[str(delivery.receiver)]
        try:
            with httpx.stream(
                "POST", url, content=body, headers=headers, timeout=TIMEOUT_SECONDS
            ) as answer:
                return None if answer.is_success else f"status {answer.status_code}"
        except httpx.HTTPError as error:
            return type(error).__name__

    def _conclude(self, delivery: Delivery, failure: str | None) -> None:
        is_last = now() - delivery.created_at > GIVEN_UP_AFTER
        if failure:
            host = urlsplit(self._urls[str(delivery.receiver)]).hostname
            then = "is given up" if is_last else "will be tried again"
            log.warning("A webhook to %s failed (%s), and %s.", host, failure, then)
        pause = min(LONGEST_PAUSE, timedelta(seconds=2 ** min(delivery.attempts, 20)))
        later = update(Delivery).values(attempts=delivery.attempts + 1, due_at=now() + pause)
        change = later if failure and not is_last else delete(Delivery)
        with self._database.write() as session:
            session.execute(change.where(Delivery.number == delivery.number))
