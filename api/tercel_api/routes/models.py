"""The model registry."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import AfterValidator, Field
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from tercel_api.notes import Searched
from tercel_api.parameters import Page, Paged, TheService
from tercel_api.serving.messages import Wanted
from tercel_api.views import ChangeView, ModelView, VersionView
from tercel_core.spec.base import SpecPart
from tercel_core.spec.job import model_name
from tercel_core.state import model_removal, model_renaming
from tercel_core.state.comparisons import Compared, compare_versions, incomparable_scores
from tercel_core.state.models import champions, registry
from tercel_core.state.models.model_files import fetch_bundle
from tercel_core.state.service import Service
from tercel_core.state.tables import Change, ModelVersion

Version = Annotated[str | None, Query(pattern=r"^(.+@)?[0-9]{1,9}$", max_length=200)]

router = APIRouter(prefix="/models", tags=["models"])


class NewName(SpecPart):
    name: Annotated[str, AfterValidator(model_name)]


class Expectation(SpecPart):
    expected_champion: int | None = Field(
        None, ge=1, lt=2**31, description="The champion that was seen. 409 if it is another now."
    )


class Rollback(Expectation):
    version: int | None = Field(
        None, ge=1, lt=2**31, description="The model's `rollback_to`. 409 if it is another now."
    )


class ChosenVersion(Expectation):
    version: int = Field(ge=1, lt=2**31, examples=[2])


@router.get("")
def list_models(service: TheService, paging: Paged, search: Searched) -> Page[ModelView]:
    """A search gives the models that have a version which matches."""
    with service.database.read() as session:
        names = registry.names(session, *search.conditions(ModelVersion))
        return paging.sliced(names, lambda name: model_view(session, name))


@router.get("/{name}")
def get_model(name: str, service: TheService) -> ModelView:
    with service.database.read() as session:
        return model_view(session, name)


@router.patch("/{name}")
def rename_model(name: str, given: NewName, service: TheService) -> ModelView:
    """Its versions, history, capture and jobs follow. The old name stops answering at once."""
    with service.database.write() as session:
        model_renaming.rename(session, name, given.name)
        return model_view(session, given.name)


@router.delete("/{name}", status_code=204)
def delete_model(
    name: str,
    service: TheService,
    expected_champion: Annotated[
        int | None, Query(ge=1, lt=2**31, description="409 unless it is the champion's number.")
    ] = None,
) -> None:
    """Remove a model with all its versions. Their jobs stay."""
    model_removal.delete_model(service, name, expected_champion)


@router.get("/{name}/history")
def list_changes(name: str, service: TheService, paging: Paged) -> Page[ChangeView]:
    """Each change of the champion, the newest first."""
    with service.database.read() as session:
        model = registry.named(session, name)
        rows = champions.history(session, model.name, paging.position, paging.limit + 1)
        return paging.keyed(rows, lambda row: row.number, ChangeView.model_validate)


@router.get("/{name}/compare")
def compare(
    name: str,
    service: TheService,
    a: Version = None,
    b: Version = None,
    on: Annotated[str | None, Query(description="The id of an evaluation of either.")] = None,
) -> Compared:
    """How version `b` differs from `a`. By default `b` is the latest, and `a` the champion."""
    with service.database.read() as session:
        model = registry.named(session, name)
        numbers = [row.version for row in registry.versions(session, model.name)]
        second = int(b.rpartition("@")[2]) if b else numbers[-1]
        earlier = max((number for number in numbers if number < second), default=second)
        usual = model.champion if model.champion != second else earlier
        first = int(a.rpartition("@")[2]) if a else usual
        rows = [registry.version_of(session, name, number) for number in (first, second)]
    return compare_versions(service, rows[0], rows[1], on)


@router.post("/{name}/promote")
async def promote(name: str, chosen: ChosenVersion, request: Request) -> ModelView:
    """Make a version the champion, whatever its scores. It is loaded first."""
    return await _swap(request, name, chosen.version, "promotion", chosen.expected_champion)


@router.post("/{name}/rollback")
async def roll_back(
    name: str, request: Request, service: TheService, given: Rollback | None = None
) -> ModelView:
    """Undo the latest promotion that has not been undone."""
    wanted = given or Rollback()

    def find() -> tuple[int, int]:
        with service.database.read() as session:
            model = registry.named(session, name)
            champions.require_champion(model, wanted.expected_champion)
            return model.champion, champions.rollback_target(session, model, wanted.version)

    champion, version = await run_in_threadpool(find)
    return await _swap(request, name, version, "rollback", champion)


def model_view(session: Session, name: str) -> ModelView:
    model = registry.named(session, name)
    rows = registry.versions(session, model.name)
    versions = [VersionView.model_validate(row) for row in rows]
    task = next(row.task for row in versions if row.version == model.champion)
    return ModelView(
        name=model.name,
        task=task,
        champion=model.champion,
        rollback_to=champions.predecessor(session, model.name),
        versions=versions,
        warnings=incomparable_scores(rows),
        created_at=model.created_at,
    )


async def _swap(
    request: Request, name: str, version: int, how: Change, expected: int | None
) -> ModelView:
    """A version that does not load never becomes the champion."""
    service: Service = request.app.state.service

    def find() -> Wanted:
        with service.database.read() as session:
            row = registry.version_of(session, name, version)
            if how == "promotion":
                registry.require_same_task(session, name, row.task)
        return Wanted(fetch_bundle(service.store, row))

    def commit() -> ModelView:
        with service.database.write() as session:
            model = registry.named(session, name, lock=True)
            champions.require_champion(model, expected)
            if how == "rollback":
                champions.rollback_target(session, model, version)
            registry.version_of(session, name, version)  # It may have been deleted as it loaded.
            champions.promote(session, model, version, how, "By hand.")
            return model_view(session, name)

    await request.app.state.inference.warm(await run_in_threadpool(find))
    return await run_in_threadpool(commit)
