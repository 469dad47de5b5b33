"""What a job produces: history, events, log, samples and files."""

import asyncio
import json
import mimetypes
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Header, HTTPException, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from sqlalchemy import select
from starlette.concurrency import run_in_threadpool

from tercel_api.parameters import Page, Paged, TheJob, TheService
from tercel_api.views import Artifact, MetricRow, SampleView
from tercel_core.errors import NotFound
from tercel_core.spec.results import MODEL_FILE
from tercel_core.state.jobs import history, jobs
from tercel_core.state.jobs.recording import artifact_url
from tercel_core.state.models.model_files import read_whole
from tercel_core.state.pruning import is_being_pruned, spare_keys
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import job_key, key_within, log_key, no_artifact
from tercel_core.state.tables import FINISHED, Job, JobEvent, ModelVersion

POLL_SECONDS = 0.25
EVENTS_PER_READ = 500
NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}
SHOWN_TYPES = ("image/jpeg", "image/png", "text/plain", "application/json")

router = APIRouter(prefix="/jobs/{job_id}", tags=["jobs"])


@router.get("/metrics")
def metric_history(job: TheJob, service: TheService, paging: Paged) -> Page[MetricRow]:
    """Training values every ten steps, with the learning rate, and each validation."""
    with service.database.read() as session:
        rows = history.events_after(
            session, job.id, paging.position or 0, paging.limit + 1, "metrics"
        )
    return paging.keyed(rows, lambda row: row.number, lambda r: MetricRow(**r.data, time=r.time))


def _first_cursor(
    job: TheJob, service: TheService, last_event_id: Annotated[int, Header(ge=0, lt=2**31)] = 0
) -> int:
    """A browser reconnects to a stream that has ended until it is answered with 204."""
    if _next_events(service, job.id, last_event_id) == ([], True):
        raise HTTPException(204)
    return last_event_id


@router.get(
    "/events",
    response_class=EventSourceResponse,
    responses={204: {"description": "The job has ended, and has no later event."}},
)
async def event_stream(
    job: TheJob, service: TheService, cursor: Annotated[int, Depends(_first_cursor)]
) -> AsyncIterator[ServerSentEvent]:
    """Every event after `Last-Event-ID`, then each new one, until the job has ended."""
    ended = False
    while not ended:
        batch, ended = await run_in_threadpool(_next_events, service, job.id, cursor)
        for event in batch:
            cursor = event.number
            yield ServerSentEvent(id=str(event.number), event=event.type, data=event.data)
        if not batch and not ended:
            await asyncio.sleep(POLL_SECONDS)


@router.get("/logs", response_class=PlainTextResponse)
def job_log(job: TheJob, service: TheService) -> Response:
    parts = []
    for attempt in range(1, job.attempt + 1):
        with suppress(NotFound):
            parts.append(service.store.read(log_key(job.id, attempt)).whole())
    return PlainTextResponse(b"".join(parts), headers=NO_SNIFFING)


@router.get("/samples")
def list_samples(
    job: TheJob,
    service: TheService,
    paging: Paged,
    split: Literal["train", "val", "test", "all"] = "all",
) -> Page[SampleView]:
    """The samples that the job uses, once it has checked its data."""
    lines = service.store.fetch(job.samples).read_text().splitlines() if job.samples else []
    rows = [row for row in map(json.loads, lines) if split in ("all", row["split"])]
    return paging.sliced(rows, SampleView.model_validate)


@router.get("/artifacts")
def list_artifacts(job: TheJob, service: TheService, paging: Paged) -> Page[Artifact]:
    files = service.store.sizes(folder := job_key(job.id))
    if is_being_pruned(service, job):
        for key in spare_keys(job, [f"{folder}/{name}" for name in files]):
            del files[key.removeprefix(f"{folder}/")]
    if (version := _version_of(service, job)) and version.whole_bytes:
        files[_model_name(job)] = version.whole_bytes
    return paging.sliced(
        sorted(files.items()),
        lambda f: Artifact(name=f[0], size=f[1], url=artifact_url(job.id, f[0])),
    )


@router.get("/artifacts/{name:path}", response_class=StreamingResponse)
def get_artifact(job: TheJob, name: str, service: TheService) -> Response:
    try:
        key = key_within(job_key(job.id), name)
        if name.endswith(".pt") and spare_keys(job, [key]) and is_being_pruned(service, job):
            raise no_artifact(name)  # It is no longer listed, and could go while it is sent.
        content = service.store.read(key)
    except NotFound:  # A later attempt has taken the earlier ones' files over.
        inherited = re.sub(r"^attempt-[0-9]+/", f"attempt-{job.attempt}/", name)
        if inherited == _model_name(job) and (version := _version_of(service, job)):
            content = read_whole(service.store, version)
        elif job.status == "succeeded" and name.endswith(".pt") and name == inherited:
            raise NotFound(
                "artifact_not_found",
                f"There is no {name!r}. A job's checkpoints go when it succeeds, unless "
                f"TERCEL_KEEP_CHECKPOINTS_DAYS is set. Its weights are in {_model_name(job)}.",
            ) from None
        else:
            content = service.store.read(key_within(job_key(job.id), inherited))
    kind = mimetypes.guess_type(name)[0]
    return StreamingResponse(
        content.chunks,
        media_type=kind if kind in SHOWN_TYPES else "application/octet-stream",
        headers={**NO_SNIFFING, "Content-Length": str(content.size)},
    )


def _model_name(job: Job) -> str:
    return f"attempt-{job.attempt}/{MODEL_FILE}"


def _version_of(service: Service, job: Job) -> ModelVersion | None:
    """It has the job's model, once the job's own copy is pruned."""
    with service.database.read() as session:
        return session.scalar(select(ModelVersion).filter_by(job_id=job.id))


def _next_events(service: Service, job_id: str, cursor: int) -> tuple[list[JobEvent], bool]:
    with service.database.read() as session:
        try:
            # The status first: if it is final, the events that are read next are complete.
            finished = jobs.get(session, job_id).status in FINISHED
        except NotFound:
            return [], True
        batch = history.events_after(session, job_id, cursor, EVENTS_PER_READ)
    return batch, finished and len(batch) < EVENTS_PER_READ
