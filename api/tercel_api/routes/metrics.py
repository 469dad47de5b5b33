"""Figures for Prometheus."""

from collections.abc import Iterator
from typing import get_args

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from tercel_core.errors import Unavailable
from tercel_core.state.jobs import jobs, workers
from tercel_core.state.service import Service
from tercel_core.state.tables import Status, now

router = APIRouter(tags=["service"])


@router.get("/metrics", response_class=PlainTextResponse)
def prometheus_metrics(request: Request) -> PlainTextResponse:
    """Jobs and workers of the whole service, and the requests to this process."""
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
        except Unavailable:  # The request metrics are still served.
            return
        by_status = GaugeMetricFamily("tercel_jobs", "Stored jobs.", labels=["status"])
        for status in get_args(Status):
            by_status.add_metric([status], counts.get(status, 0))
        yield by_status
        yield GaugeMetricFamily("tercel_workers", "Workers that are alive.", len(alive))
        age = (now() - oldest).total_seconds() if oldest else 0
        yield GaugeMetricFamily("tercel_oldest_queued_seconds", "Since it was posted.", age)
