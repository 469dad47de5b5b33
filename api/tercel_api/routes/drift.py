"""Whether a model's recent requests are still like its validation images."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import Field

from tercel_api.parameters import TheService
from tercel_api.serving.drift_monitor import DriftMonitor
from tercel_core.spec.monitoring import DriftVerdict
from tercel_core.state.models import registry
from tercel_core.state.tables import DriftWindow

router = APIRouter(prefix="/models", tags=["models"])


class DriftView(DriftVerdict):
    version: int
    updated_at: datetime | None = Field(None, description="When its last request was counted.")


@router.get("/{name}/drift")
def get_drift(
    name: str,
    request: Request,
    service: TheService,
    version: Annotated[int | None, Query(ge=1, lt=2**31, description="Or the champion.")] = None,
) -> DriftView:
    """No image is stored for this."""
    monitor: DriftMonitor = request.app.state.drift
    monitor.store()
    with service.database.read() as session:
        row = registry.version_of(session, name, version or registry.named(session, name).champion)
        window = session.get(DriftWindow, row.job_id)
    if window and service.settings.watch_drift:
        return DriftView(**window.verdict, version=row.version, updated_at=window.updated_at)
    detail = "This version has had no request yet."
    if not service.settings.watch_drift:
        detail = "Drift is not watched, as TERCEL_WATCH_DRIFT is false."
    elif monitor.reference(row.bundle) is None:
        detail = "This version keeps nothing of its validation images to compare with. Retrain it."
    return DriftView(drifted=False, score=0, requests=0, detail=detail, version=row.version)
