"""A reviewer's decisions."""

from datetime import datetime
from operator import attrgetter
from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, Path, Query, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from tercel_api import tables
from tercel_api.dataset_views import DatasetView
from tercel_api.parameters import Page, Paged, TheJob, TheService
from tercel_api.submission import dataset_of_job
from tercel_api.views import View
from tercel_core.spec.base import SpecPart
from tercel_core.spec.review import Action, Decision
from tercel_core.state.datasets import corrections, datasets

COLUMNS = ("id", "revision", "undone_in", "sample", "action", "label")
Revision = Annotated[int | None, Query(ge=0, lt=2**31, description="By default, the latest.")]

router = APIRouter(tags=["review"])


class Decisions(SpecPart):
    """Also written as one decision, or as a bare list."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"corrections": [{"sample": "blight/7.jpg", "action": "relabel", "label": "rust"}]}
            ]
        }
    )

    corrections: list[Decision] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _expand_short_forms(cls, given: Any) -> Any:
        given = [given] if isinstance(given, dict) and "sample" in given else given
        return {"corrections": given} if isinstance(given, list) else given


class CorrectionView(View):
    id: int
    revision: int = Field(description="The one that it made.")
    undone_in: int | None
    sample: str = Field(examples=["blight/7.jpg"])
    action: Action
    label: str | None
    box: list[float] | None
    time: datetime


class Revised(BaseModel):
    revision: int = Field(examples=[4])
    corrections: list[CorrectionView]


@router.post("/datasets/{dataset_id}/corrections", status_code=201)
def post_corrections(dataset_id: str, given: Decisions, service: TheService) -> Revised:
    """Store decisions, all or none, as a new revision of the data set. No file is changed."""
    checked = corrections.checked(service, dataset_id, given.corrections)
    with service.database.write() as session:
        rows = corrections.add(session, dataset_id, checked)
    added = [CorrectionView.model_validate(row) for row in rows]
    return Revised(revision=added[0].revision, corrections=added)


@router.get(
    "/datasets/{dataset_id}/corrections",
    response_model=Page[CorrectionView],
    responses=tables.RESPONSES,
)
def list_corrections(
    dataset_id: str,
    service: TheService,
    paging: Paged,
    format: tables.Format,
    revision: Revision = None,
    with_undone: bool = False,
) -> Page[CorrectionView] | Response:
    """Those that hold in a revision, the oldest first."""
    after, limit = (0, None) if format == "csv" else (paging.position or 0, paging.limit + 1)
    with service.database.read() as session:
        found = corrections.listed(session, dataset_id, revision, after, limit, with_undone)
        name = datasets.get(session, dataset_id).name
    if format != "csv":
        return paging.keyed(found, lambda row: row.id, CorrectionView.model_validate)
    cells = attrgetter(*COLUMNS)
    rows = ([*cells(row), *tables.corners(row.box), row.time.isoformat()] for row in found)
    return tables.download(f"{name}-corrections", (*COLUMNS, *tables.CORNERS, "time"), rows)


@router.delete("/datasets/{dataset_id}/corrections/{number}")
def undo_correction(
    dataset_id: str, number: Annotated[int, Path(ge=1, lt=2**31)], service: TheService
) -> Revised:
    """Make a new revision without it. Earlier revisions keep it."""
    with service.database.write() as session:
        undone = CorrectionView.model_validate(corrections.undo(session, dataset_id, number))
        return Revised(revision=datasets.get(session, dataset_id).revision, corrections=[undone])


@router.post("/jobs/{job_id}/dataset")
def job_dataset(job: TheJob, service: TheService, afterwards: BackgroundTasks) -> DatasetView:
    """The data set that takes this job's corrections. One is made if the job named a source."""
    row = dataset_of_job(service, job)
    afterwards.add_task(service.broker.publish, row.check_id)
    return DatasetView.of(row)
