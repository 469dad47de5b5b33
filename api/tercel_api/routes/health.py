"""Liveness, readiness and the list of workers."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from tercel_api.parameters import Page, Paged, TheService
from tercel_api.views import WorkerView
from tercel_core.state import readiness
from tercel_core.state.jobs import workers

router = APIRouter(tags=["service"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def lives() -> Health:
    return Health()


@router.get("/readyz")
def can_take_jobs(service: TheService) -> Health:
    for require in readiness.PARTS.values():
        require(service)
    return Health()


@router.get("/workers")
def list_workers(service: TheService, paging: Paged) -> Page[WorkerView]:
    with service.database.read() as session:
        alive = workers.alive(session, service.settings.lease_seconds)
        return paging.sliced(alive, WorkerView.model_validate)
