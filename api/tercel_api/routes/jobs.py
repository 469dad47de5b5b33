"""Posting, reading and controlling jobs."""

import json
from typing import Annotated, Literal

from fastapi import APIRouter, BackgroundTasks, Header, Query, Request, Response
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from tercel_api import submission
from tercel_api.dataset_views import DatasetView, DryRun
from tercel_api.job_views import job_viewer
from tercel_api.notes import Noting, Searched
from tercel_api.parameters import Page, Paged, TheJob, TheService
from tercel_api.views import JobView
from tercel_core.spec.job import JobSpec
from tercel_core.state.datasets import datasets
from tercel_core.state.jobs import jobs, subjects
from tercel_core.state.models import registry
from tercel_core.state.storage.keys import job_key
from tercel_core.state.tables import Job, Status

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
    return _answer(await run_in_threadpool(job_viewer(service), job), 202, f"/jobs/{job.id}")


@router.get("")
def list_jobs(
    service: TheService,
    paging: Paged,
    search: Searched,
    status: Status | None = None,
    kind: Literal["train", "evaluate", "predict", "sweep"] | None = None,
    model: Annotated[str | None, Query(description="A name: jobs that made or ran it.")] = None,
    dataset: Annotated[str | None, Query(description="An id: jobs on it, or on its path.")] = None,
    parent: Annotated[str | None, Query(description="A job's id: its children.")] = None,
) -> Page[JobView]:
    """The newest first. Trials, folds and shards are listed only under their `parent`."""
    with service.database.read() as session:
        wanted = [Job.parent_id == (jobs.get(session, parent).id if parent else None)]
        wanted += [Job.kind == kind] if kind else []
        wanted += search.conditions(Job)
        if model:
            wanted.append(subjects.is_of_model(registry.named(session, model).name))
        if dataset:
            wanted.append(subjects.is_on_dataset(datasets.get(session, dataset)))
        rows = jobs.newest(session, paging.position, paging.limit + 1, status, *wanted)
    return paging.keyed(rows, lambda job: job.number, job_viewer(service))


@router.get("/{job_id}")
def get_job(job: TheJob, service: TheService) -> JobView:
    return job_viewer(service)(job)


@router.patch("/{job_id}")
def note_job(job_id: str, noting: Noting, service: TheService) -> JobView:
    with service.database.write() as session:
        noting.write_on(job := jobs.get(session, job_id, lock=True))
    return job_viewer(service)(job)


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: str, service: TheService) -> None:
    """Remove a finished job, its children and their files. A model version that it added stays."""
    service.store.require_reachable()  # Or the files would outlive the row that leads to them.
    with service.database.write() as session:
        removed = jobs.remove(session, job_id)
    for each in removed:
        service.store.remove(job_key(each))


@router.post("/{job_id}/cancel", status_code=202)
def cancel_job(job_id: str, service: TheService) -> JobView:
    """End the job now. It adds no model version, and can be resumed."""
    with service.database.write() as session:
        job = jobs.cancel(session, job_id)
    return job_viewer(service)(job)


@router.post("/{job_id}/stop", status_code=202)
def stop_job(job_id: str, service: TheService) -> JobView:
    """End training after this step, then check and keep the best model."""
    with service.database.write() as session:
        job = jobs.stop(session, job_id)
    return job_viewer(service)(job)


@router.post("/{job_id}/resume", status_code=202)
def resume_job(job_id: str, service: TheService, afterwards: BackgroundTasks) -> JobView:
    """Queue a failed or cancelled job again. It goes on from its last checkpoint, past a stop."""
    with service.database.write() as session:
        job = jobs.resume(session, job_id)
    afterwards.add_task(service.broker.publish, job.id)
    return job_viewer(service)(job)


def _answer(body: BaseModel, status: int, location: str | None = None) -> Response:
    headers = {"Location": location} if location else None
    return Response(body.model_dump_json(), status, headers, "application/json")
