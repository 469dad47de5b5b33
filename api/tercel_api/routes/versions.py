"""One version of a model, and the job that made it, which it keeps after that is deleted."""

from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Depends, Header, Path, Response
from sqlalchemy import select

from tercel_api.job_views import job_viewer
from tercel_api.notes import Noting
from tercel_api.parameters import Page, Paged, TheService
from tercel_api.routes import job_outputs, retrain
from tercel_api.views import JobView, MetricRow, VersionView
from tercel_core.errors import NotFound
from tercel_core.state import model_removal
from tercel_core.state.models import registry
from tercel_core.state.tables import Job

router = APIRouter(prefix="/models/{name}/versions/{number}", tags=["models"])
Number = Annotated[int, Path(ge=1, lt=2**31)]


def _its_job(name: str, number: Number, service: TheService) -> Job:
    with service.database.read() as session:
        version = registry.version_of(session, name, number)
        if job := session.scalar(select(Job).filter_by(id=version.job_id)):
            return job
    how = "was imported" if version.is_imported else "lost its job under an earlier release"
    raise NotFound("job_not_found", f"{version.name}@{number} {how}. Post a job with its spec.")


ItsJob = Annotated[Job, Depends(_its_job)]


@router.patch("")
def note_version(name: str, number: Number, noting: Noting, service: TheService) -> VersionView:
    with service.database.write() as session:
        registry.named(session, name, lock=True)
        noting.write_on(version := registry.version_of(session, name, number))
        return VersionView.model_validate(version)


@router.delete("", status_code=204)
def delete_version(name: str, number: Number, service: TheService) -> None:
    """Remove a version that is not the champion. Its job stays, and its number is not reused."""
    model_removal.delete_version(service, name, number)


@router.get("/job")
def get_its_job(job: ItsJob, service: TheService) -> JobView:
    """One that is deleted has its scores, checks and warnings, and no mistakes or files."""
    return job_viewer(service)(job)


@router.get("/metrics")
def get_its_history(job: ItsJob, service: TheService, paging: Paged) -> Page[MetricRow]:
    return job_outputs.metric_history(job, service, paging)


@router.post("/retrain", status_code=202)
def retrain_version(
    job: ItsJob,
    service: TheService,
    response: Response,
    afterwards: BackgroundTasks,
    changes: retrain.Retraining | None = None,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> JobView:
    """As for its job."""
    return retrain.retrain(job, service, response, afterwards, changes, idempotency_key)
