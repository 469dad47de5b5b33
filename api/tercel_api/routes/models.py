"""The model registry."""

from fastapi import APIRouter
from pydantic import Field
from sqlalchemy.orm import Session

from tercel_api.parameters import Page, Paged, TheService
from tercel_api.views import ModelView, VersionView
from tercel_core.spec.base import SpecPart
from tercel_core.state import registry

router = APIRouter(prefix="/models", tags=["models"])


class ChosenVersion(SpecPart):
    version: int = Field(ge=1, lt=2**31, examples=[2])


@router.get("")
def list_models(service: TheService, paging: Paged) -> Page[ModelView]:
    with service.database.read() as session:
        return paging.sliced(registry.names(session), lambda name: _view(session, name))


@router.get("/{name}")
def get_model(name: str, service: TheService) -> ModelView:
    with service.database.read() as session:
        return _view(session, name)


@router.post("/{name}/promote")
def promote(name: str, chosen: ChosenVersion, service: TheService) -> ModelView:
    """Make a version the champion, whatever its scores."""
    with service.database.write() as session:
        registry.promote(session, name, chosen.version)
        return _view(session, name)


def _view(session: Session, name: str) -> ModelView:
    model = registry.named(session, name)
    versions = [VersionView.model_validate(row) for row in registry.versions(session, model.name)]
    task = next(row.task for row in versions if row.version == model.champion)
    return ModelView(
        name=model.name,
        task=task,
        champion=model.champion,
        versions=versions,
        created_at=model.created_at,
    )
