"""Whether the service lives, and who works for it."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from tercel_api.parameters import Page, Paged, TheService
from tercel_api.views import WorkerView
from tercel_core.errors import Unavailable
from tercel_core.state import workers
from tercel_core.state.migrate import is_migrated

router = APIRouter(tags=["service"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def lives() -> Health:
    return Health()


@router.get("/readyz")
def can_take_jobs(service: TheService) -> Health:
    if not is_migrated(service.database):
        raise Unavailable("not_migrated", "The database's schema is old. Run `tercel migrate`.")
    if not service.broker.is_reachable():
        raise Unavailable("broker_unavailable", "The broker is down. Check TERCEL_BROKER_URL.")
    return Health()


@router.get("/workers")
def list_workers(service: TheService, paging: Paged) -> Page[WorkerView]:
    with service.database.read() as session:
        alive = workers.alive(session, service.settings.lease_seconds)
        return paging.sliced(alive, WorkerView.model_validate)
