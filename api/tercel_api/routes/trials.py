"""A sweep's trials."""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from tercel_api.parameters import Page, Paged, TheJob, TheService
from tercel_core.spec.results import Notice
from tercel_core.state.jobs import children
from tercel_core.state.jobs.children import fact
from tercel_core.state.tables import Job, Status, now

router = APIRouter(prefix="/jobs/{job_id}", tags=["jobs"])


class TrialView(BaseModel):
    number: int = Field(description="0 is the request as it stands, with the defaults.")
    job_id: str
    params: dict[str, Any] = Field(examples=[{"train.lr": 0.003}])
    status: Literal[Status, "pruned"]
    value: float | None = Field(description="Its best validation score so far.")
    seconds: float | None
    error: Notice | None


@router.get("/trials")
def list_trials(job: TheJob, service: TheService, paging: Paged) -> Page[TrialView]:
    """In their order. A job that is no sweep has none."""
    with service.database.read() as session:
        return paging.sliced(children.of(session, job.id) if job.sweep else [], _view)


def _view(trial: Job) -> TrialView:
    took = trial.started_at and (trial.finished_at or now()) - trial.started_at
    return TrialView(
        number=fact(trial, "number"),
        job_id=trial.id,
        params=fact(trial, "params"),
        status="pruned" if fact(trial, "was_pruned") else trial.status,
        value=(trial.best or {}).get("value"),
        seconds=round(took.total_seconds(), 1) if took else None,
        error=Notice(**trial.error) if trial.error else None,
    )
