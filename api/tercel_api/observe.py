"""Gives each request an id, and counts, times and logs it."""

import logging
import re
import time
import uuid
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tercel_core.spec.job import JOB_ID
from tercel_core.state.logs import request_id

ID_HEADER = "X-Request-ID"
PLAIN_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
BUCKETS = (0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)

log = logging.getLogger(__name__)


class ObservabilityMiddleware:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._count = Counter(
            "tercel_requests", "Answers.", ["method", "route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "tercel_request_seconds",
            "Time until the answer begins.",
            ["method", "route"],
            registry=registry,
            buckets=BUCKETS,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        given, began = Headers(scope=scope).get(ID_HEADER, ""), time.monotonic()
        chosen = given if PLAIN_ID.fullmatch(given) else uuid.uuid4().hex
        # Never reset: the server logs a fault's traceback later in this same task.
        request_id.set(chosen)
        has_begun = False

        async def send_with_id(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun, headers = True, MutableHeaders(scope=message)
                headers[ID_HEADER] = chosen
                self._record(scope, message["status"], began, headers.get("location", ""))
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except Exception:
            if not has_begun:
                self._record(scope, 500, began, "")
            raise

    def _record(self, scope: Scope, status: int, began: float, location: str) -> None:
        # Labels come from fixed sets, or any client could add time series without limit.
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route, seconds = getattr(scope.get("route"), "path", "none"), time.monotonic() - began
        self._count.labels(method, route, status).inc()
        self._seconds.labels(method, route).observe(seconds)
        job = JOB_ID.fullmatch(scope.get("path_params", {}).get("job_id") or location[-32:])
        fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
        log.info("request", extra={**fields, "job_id": job and job[0]})
