"""Training again as an earlier job did, on its data as that is now."""

from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Header, Response
from pydantic import AfterValidator, Field

from tercel_api.job_views import job_viewer
from tercel_api.parameters import TheJob, TheService
from tercel_api.submission import dataset_of_job, submit_job
from tercel_api.views import JobView
from tercel_core.errors import Conflict
from tercel_core.spec.base import SpecPart
from tercel_core.spec.job import model_name
from tercel_core.spec.sweep import with_params
from tercel_core.state.datasets import datasets
from tercel_core.state.jobs import sweeps
from tercel_core.state.service import Service
from tercel_core.state.tables import PUBLISHING_KINDS, Dataset, Job, Json

LEFT_OUT = ("classes_not_listed", "unknown_classes")

router = APIRouter(tags=["review"])


class Retraining(SpecPart):
    revision: int | None = Field(None, ge=0, lt=2**31, description="By default, the latest.")
    name: Annotated[str, AfterValidator(model_name)] | None = None
    max_minutes: float | None = Field(None, gt=0, description="By default, the job's.")


@router.post("/jobs/{job_id}/retrain", status_code=202)
def retrain(
    job: TheJob,
    service: TheService,
    response: Response,
    afterwards: BackgroundTasks,
    changes: Retraining | None = None,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> JobView:
    """Resolve this job's request again on its corrected data, and compare with the champion."""
    if job.kind not in PUBLISHING_KINDS:
        raise Conflict(
            "job_not_training", f"This is a job of kind {job.kind}. Name one that trained."
        )
    request = _retrain_request(job, dataset_of_job(service, job), changes or Retraining())
    if job.kind == "sweep":
        request = _as_its_winner(request, job, service, changes or Retraining())
    new = submit_job(service, request, idempotency_key)
    afterwards.add_task(service.broker.publish, new.id)
    response.headers["Location"] = f"/jobs/{new.id}"
    return job_viewer(service)(new)


def _as_its_winner(request: Json, job: Job, service: Service, changes: Retraining) -> Json:
    """One training job with the settings that won, as a second search would take another night."""
    with service.database.read() as session:
        if not (winner := sweeps.winner_of(session, job)):
            raise Conflict("no_checkpoint", "No trial of this sweep has ended. Wait, or resume it.")
        request = sweeps.as_training(request, winner)
    minutes = {"train.max_minutes": changes.max_minutes} if changes.max_minutes else {}
    return with_params(request, minutes)


def _retrain_request(job: Job, dataset: Dataset, changes: Retraining) -> Json:
    """The job's request, plus the resolved fields that keep the two models comparable.

    Classes that were read from the data are read again, as the data may have gained one.
    """
    kept = {name: job.spec[name] for name in ("task", "init_from", "teacher") if name in job.spec}
    request: Json = job.request | kept | {"name": changes.name or job.name}
    if _lists_inferred_classes(job, dataset):
        request.pop("classes", None)
    if dataset.classes and not (request.get("classes") or request["dataset"].get("id")):
        request["classes"] = job.classes  # The data set's own list was not this job's.
    source = datasets.options_of(job.spec["dataset"])
    source |= {"id": dataset.id, "revision": changes.revision}
    if not isinstance(request.get("classes") or dataset.classes, list):
        source["mask_values"] = request["dataset"].get("mask_values")
    request["dataset"] = {name: value for name, value in source.items() if value is not None}
    if changes.max_minutes:
        request["train"] = (request.get("train") or {}) | {"max_minutes": changes.max_minutes}
    return request


def _lists_inferred_classes(job: Job, dataset: Dataset) -> bool:
    """Version 0.1 kept no request, so its stand-in may list classes that the user never gave.

    A list that neither renamed a class nor left one out is taken for such a one.
    """
    if not (job.request_hash and job.classes and dataset.report):
        return False
    has_left_out = any(warning["code"] in LEFT_OUT for warning in job.warnings)
    return not has_left_out and set(job.classes) <= set(dataset.report["classes"])
