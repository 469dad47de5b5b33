"""Posting, reading and controlling jobs."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Header, Query, Request, Response
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from tercel_api import submission
from tercel_api.dataset_views import DatasetView, DryRun
from tercel_api.parameters import Page, Paged, TheJob, TheService
from tercel_api.views import JobView
from tercel_core.errors import Unavailable
from tercel_core.spec.job import JobSpec
from tercel_core.state.jobs import jobs, workers
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import job_key
from tercel_core.state.tables import Job, Status, Worker

router = APIRouter(prefix="/jobs", tags=["jobs"])


@router.post(
    "",
    status_code=202,
    response_model=JobView,
    responses={200: {"model": DryRun, "description": "The result of a dry run."}},
)
async def post_job(
    spec: JobSpec,
    sent: Request,
    service: TheService,
    afterwards: BackgroundTasks,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
    dry_run: Annotated[
        bool, Query(description="Check the data and resolve the spec only.")
    ] = False,
) -> Response:
    """Queue a job. Posting again with the same `Idempotency-Key` gives the same job.

    A dry run that takes over 10 seconds answers 202 with a data set and its `Location`.
    """
    if dry_run:
        view = DatasetView.of(await submission.dry_run(service, spec))
        if view.status == "checking":
            return _answer(view, 202, f"/datasets/{view.id}")
        return _answer(DryRun.model_validate(view, from_attributes=True), 200)

    request = json.loads(await sent.body())
    job = await run_in_threadpool(submission.submit_job, service, request, idempotency_key)
    afterwards.add_task(service.broker.publish, job.id)
    return _answer(await run_in_threadpool(_viewer(service), job), 202, f"/jobs/{job.id}")


@router.get("")
def list_jobs(service: TheService, paging: Paged, status: Status | None = None) -> Page[JobView]:
    """The newest first."""
    with service.database.read() as session:
        rows = jobs.newest(session, paging.position, paging.limit + 1, status)
    return paging.keyed(rows, lambda job: job.number, _viewer(service))


@router.get("/{job_id}")
def get_job(job: TheJob, service: TheService) -> JobView:
    return _viewer(service)(job)


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: str, service: TheService) -> None:
    """Remove a finished job and its files. A model version that it added stays."""
    service.store.require_reachable()  # Or the files would outlive the row that leads to them.
    with service.database.write() as session:
        jobs.remove(session, job_id)
    service.store.remove(job_key(job_id))


@router.post("/{job_id}/cancel", status_code=202)
def cancel_job(job_id: str, service: TheService) -> JobView:
    """End the job now. It adds no model version, and can be resumed."""
    with service.database.write() as session:
        return JobView.model_validate(jobs.cancel(session, job_id))


@router.post("/{job_id}/stop", status_code=202)
def stop_job(job_id: str, service: TheService) -> JobView:
    """End training after this step, then check and keep the best model."""
    with service.database.write() as session:
        return JobView.model_validate(jobs.stop(session, job_id))


@router.post("/{job_id}/resume", status_code=202)
def resume_job(job_id: str, service: TheService, afterwards: BackgroundTasks) -> JobView:
    """Queue a failed or cancelled job again. It goes on from its last checkpoint."""
    with service.database.write() as session:
        job = jobs.resume(session, job_id)
    afterwards.add_task(service.broker.publish, job.id)
    return _viewer(service)(job)


def _viewer(service: Service) -> Callable[[Job], JobView]:
    """A queued job that no live worker could take says so."""

    @cache
    def live() -> list[Worker]:
        with service.database.read() as session:
            return workers.alive(session, service.settings.lease_seconds)

    def view(job: Job) -> JobView:
        shown = JobView.model_validate(job)
        with suppress(Unavailable):  # A job that was just accepted must not be answered 503.
            if job.status == "queued" and (notice := workers.why_it_waits(job, live())):
                shown.warnings.append(notice)
        return shown

    return view


def _answer(body: BaseModel, status: int, location: str | None = None) -> Response:
    headers = {"Location": location} if location else None
    return Response(body.model_dump_json(), status, headers, "application/json")
