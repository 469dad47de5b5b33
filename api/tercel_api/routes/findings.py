"""Every file that a finding is about, and what a job read when it started."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Annotated

from fastapi import APIRouter, Query, Response

from tercel_api import tables
from tercel_api.checked import TheChecked
from tercel_api.dataset_views import Reading
from tercel_api.parameters import Page, Paged, Paging, TheJob, TheService
from tercel_core.analysis.sample_file import SampleFile
from tercel_core.errors import Conflict, NotFound
from tercel_core.spec.samples import AffectedFile
from tercel_core.state.jobs.dataset_orders import index_key
from tercel_core.state.service import Service
from tercel_core.state.tables import Job

Code = Annotated[str | None, Query(description="A finding's `code`. By default, all.")]

router = APIRouter()


@router.get(
    "/datasets/{dataset_id}/findings",
    tags=["data sets"],
    response_model=Page[AffectedFile],
    responses=tables.RESPONSES,
)
def dataset_findings(
    checked: TheChecked, paging: Paged, format: tables.Format, finding: Code = None
) -> Page[AffectedFile] | Response:
    """Each with its reason. Copies of one file follow each other."""
    return _listed(checked.index, checked.row.name, finding, paging, format)


@router.get("/jobs/{job_id}/reading", tags=["jobs"])
def job_reading(job: TheJob, service: TheService) -> Reading:
    """The report on the data as this job read it, with the corrections that it used."""
    if index := _index_of(job, service):
        with SampleFile.open(index) as file:
            return Reading(**dict(file.report()))
    findings = [warning for warning in job.warnings if "count" in warning]
    known = {"task": job.task, "classes": job.classes, "splits": job.splits, "findings": findings}
    return Reading.model_validate(known)


@router.get(
    "/jobs/{job_id}/findings",
    tags=["jobs"],
    response_model=Page[AffectedFile],
    responses=tables.RESPONSES,
)
def job_findings(
    job: TheJob, service: TheService, paging: Paged, format: tables.Format, finding: Code = None
) -> Page[AffectedFile] | Response:
    """As a data set's, for the job's reading."""
    if index := _index_of(job, service):
        return _listed(index, job.name, finding, paging, format)
    raise NotFound(
        "artifact_not_found", "This job kept only the first files of each finding. Check its data."
    )


def _index_of(job: Job, service: Service) -> Path | None:
    """A job of version 0.1 has none."""
    if not job.samples:
        raise Conflict("no_reading", "The job has not read any labelled data yet.")
    with suppress(NotFound):
        return service.store.fetch(index_key(str(PurePosixPath(job.samples).parent)))
    return None


def _listed(
    index: Path, name: str, code: str | None, paging: Paging, format: str
) -> Page[AffectedFile] | Response:
    def after(position: int) -> Iterator[tuple[int, AffectedFile]]:
        with SampleFile.open(index) as file:
            yield from file.affected(code or None, position)

    if format == "csv":
        rows = (dict(affected).values() for _, affected in after(0))
        return tables.download(f"{name}-findings", AffectedFile.model_fields, rows)
    found = list(islice(after(paging.position or 0), paging.limit + 1))
    return paging.keyed(found, lambda row: row[0], lambda row: row[1])
