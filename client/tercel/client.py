"""A thin client: each method is a route, and returns its JSON."""

import os
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx

from tercel_core.errors import TercelError

Json = dict[str, Any]
DEFAULT_URL = "http://127.0.0.1:8000"
FINISHED = ("succeeded", "failed", "cancelled")
FILES_PER_REQUEST = 64


class ApiError(TercelError):
    """The service refused a request, or could not be reached."""


class Client:
    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self.url = (url or os.environ.get("TERCEL_URL") or DEFAULT_URL).rstrip("/")
        token = token or os.environ.get("TERCEL_TOKEN")
        headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._http = httpx.Client(headers=headers, timeout=httpx.Timeout(1800, connect=10))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._http.close()

    def submit(self, spec: Json) -> Json:
        return self._call("POST", "/jobs", json=spec, headers={"Idempotency-Key": uuid.uuid4().hex})

    def job(self, job_id: str) -> Json:
        return self._call("GET", f"/jobs/{quote(job_id, safe='')}")

    def jobs(self) -> Json:
        """The newest hundred."""
        return self._call("GET", "/jobs")

    def watch(self, job_id: str, interval: float = 0.5, patience: float = 120) -> Iterator[Json]:
        """The job, again and again until it has ended. It waits out a restart of the service."""
        heard_at = time.monotonic()
        while True:
            try:
                job = self.job(job_id)
            except ApiError as error:
                passing = error.code in ("unreachable", "database_unavailable")
                if not passing or time.monotonic() - heard_at > patience:
                    raise
            else:
                heard_at = time.monotonic()
                yield job
                if job["status"] in FINISHED:
                    return
            time.sleep(interval)

    def wait(self, job_id: str) -> Json:
        return next(job for job in self.watch(job_id) if job["status"] in FINISHED)

    def samples(self, job_id: str, split: str = "all") -> list[Json]:
        path = f"/jobs/{quote(job_id, safe='')}/samples"
        rows: list[Json] = []
        query: Json = {"split": split, "limit": 10_000}
        while True:
            page = self._call("GET", path, params=query)
            rows += page["items"]
            if not page["next"]:
                return rows
            query["cursor"] = page["next"]

    def model(self, name: str) -> Json:
        return self._call("GET", f"/models/{quote(name, safe='')}")

    def models(self) -> Json:
        return self._call("GET", "/models", params={"limit": 10_000})

    def predict(
        self, model: str, files: Sequence[Path | str], min_score: float | None = None
    ) -> Json:
        """Any number of files; they are sent in several requests, all to the same model."""
        answer: Json = {"model": None, "predictions": []}
        options = {} if min_score is None else {"min_score": min_score}
        for start in range(0, len(files), FILES_PER_REQUEST):
            paths = [Path(file) for file in files[start : start + FILES_PER_REQUEST]]
            parts = [("files", (path.name, path.read_bytes())) for path in paths]
            part = self._call("POST", "/predict", params={"model": model, **options}, files=parts)
            answer = {**part, "predictions": answer["predictions"] + part["predictions"]}
            model = part["model"]["job_id"]
        return answer

    def _call(self, method: str, path: str, **options: Any) -> Json:
        try:
            response = self._http.request(method, self.url + path, **options)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise ApiError(
                "unreachable",
                f"No Tercel answers at {self.url} ({error}). Start one with `tercel up`, or set "
                "TERCEL_URL.",
            ) from None
        try:
            body: Json = response.json()
            if response.is_error:
                raise ApiError(body["code"], body["detail"])
        except (ValueError, KeyError, TypeError):
            raise ApiError(
                "unreachable",
                f"{self.url} answered {response.status_code}, and not as Tercel does. Check "
                "TERCEL_URL.",
            ) from None
        return body
