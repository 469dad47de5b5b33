"""Figures for Prometheus."""

from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from tercel_core.errors import Unavailable
from tercel_core.state import drift_windows
from tercel_core.state.jobs import jobs, workers
from tercel_core.state.service import Service
from tercel_core.state.tables import Delivery, Status, now

DRIFT_GAUGES = {
    "tercel_drifted": (
        "drifted",
        "1 while a champion's requests are unlike its validation images.",
    ),
    "tercel_drift_score": ("score", "The largest change, as a multiple of its limit."),
    "tercel_drift_requests": ("requests", "The requests that are compared."),
}

router = APIRouter(tags=["service"])


@router.get("/metrics", response_class=PlainTextResponse)
def prometheus_metrics(request: Request) -> PlainTextResponse:
    """Jobs and workers of the whole service, and the requests to this process."""
    with suppress(Unavailable):
        request.app.state.drift.store()
    text = generate_latest(request.app.state.registry)
    return PlainTextResponse(text, media_type=CONTENT_TYPE_LATEST)


class DatabaseGauges(Collector):
    """Read from the database at each scrape, so that every API process reports the same."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            with self._service.database.read() as session:
                counts, oldest = jobs.count_by_status(session), jobs.oldest_queued(session)
                alive = workers.alive(session, self._service.settings.lease_seconds)
                verdicts = drift_windows.of_champions(session)
                undelivered = session.scalar(select(func.count()).where(Delivery.attempts > 0))
        except Unavailable:  # The request metrics are still served.
            return
        by_status = GaugeMetricFamily("tercel_jobs", "Stored jobs.", labels=["status"])
        for status in get_args(Status):
            by_status.add_metric([status], counts.get(status, 0))
        yield by_status
        yield GaugeMetricFamily("tercel_workers", "Workers that are alive.", len(alive))
        age = (now() - oldest).total_seconds() if oldest else 0
        yield GaugeMetricFamily("tercel_oldest_queued_seconds", "Since it was posted.", age)
        yield GaugeMetricFamily(
            "tercel_webhooks_failing", "Events that wait for a retry.", undelivered
        )
        for name, (field, meaning) in DRIFT_GAUGES.items():
            gauge = GaugeMetricFamily(name, meaning, labels=["model"])
            for model, verdict in verdicts:
                gauge.add_metric([model], verdict[field])
            yield gauge
