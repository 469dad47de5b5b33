"""Switching the capture of a model's served images on and off."""

from fastapi import APIRouter, BackgroundTasks, Request
from pydantic import Field
from sqlalchemy.orm import Session

from tercel_api.parameters import TheService
from tercel_api.serving.capturing import Capturer
from tercel_core.spec.monitoring import CaptureSettings
from tercel_core.state import captures
from tercel_core.state.models import registry
from tercel_core.state.tables import Capture

router = APIRouter(prefix="/models/{name}/capture", tags=["models"])


class CaptureView(CaptureSettings):
    dataset: str | None = Field(None, description="The id of the data set that receives them.")
    enabled: bool = False
    images: int = Field(0, description="Those that it holds now.")
    bytes: int = 0
    paused: str | None = Field(None, description="Why the last images could not be stored.")


@router.get("")
def get_capture(name: str, request: Request, service: TheService) -> CaptureView:
    with service.database.read() as session:
        capture = session.get(Capture, registry.named(session, name).name)
        return _view(session, capture, request.app.state.capture)


@router.put("")
def set_capture(
    name: str,
    settings: CaptureSettings,
    request: Request,
    service: TheService,
    afterwards: BackgroundTasks,
) -> CaptureView:
    """Keep a share of the served images, and the doubtful ones, to be labelled. 0 ends it."""
    capturer: Capturer = request.app.state.capture
    with service.database.write() as session:
        capture, dataset = captures.configure(session, name, settings)
    capturer.load_settings()
    captures.keep_within_size(service, capture)
    afterwards.add_task(service.broker.publish, dataset.check_id)
    with service.database.read() as session:
        return _view(session, capture, capturer)


@router.delete("")
def end_capture(name: str, request: Request, service: TheService) -> CaptureView:
    """Keep no more. Those that are kept expire as they would have, or go with their data set."""
    with service.database.write() as session:
        if capture := session.get(Capture, registry.named(session, name, lock=True).name):
            capture.settings = capture.settings | {"share": 0, "doubtful": None}
        view = _view(session, capture, request.app.state.capture)
    request.app.state.capture.load_settings()
    return view


def _view(session: Session, capture: Capture | None, capturer: Capturer) -> CaptureView:
    if capture is None:
        return CaptureView(share=0, doubtful=False)
    settings, (images, size) = CaptureSettings(**capture.settings), captures.usage(session, capture)
    return CaptureView(
        **capture.settings | {"doubtful": settings.keeps_doubtful},
        dataset=capture.dataset_id,
        enabled=settings.is_on,
        images=images,
        bytes=size,
        paused=capturer.trouble if settings.is_on else None,
    )
