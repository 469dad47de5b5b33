"""A reviewer's decisions."""

from datetime import datetime
from operator import attrgetter
from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, Path, Query, Response
from pydantic import ConfigDict, Field, model_validator

from tercel_api import tables
from tercel_api.dataset_views import DatasetView
from tercel_api.parameters import Page, Paged, Revision, TheJob, TheService
from tercel_api.submission import dataset_of_job
from tercel_api.views import View
from tercel_core.spec.base import SpecPart
from tercel_core.spec.review import Action, Decision, Origin
from tercel_core.state import queues
from tercel_core.state.datasets import corrections, datasets, revising
from tercel_core.state.datasets.known_samples import known_samples
from tercel_core.state.tables import StoredCorrection

COLUMNS = ("id", "revision", "undone_in", "sample", "action", "label")
EXPECTED = "The revision that was seen. 409 if these samples' decisions have changed since."
Number = Annotated[int, Field(ge=0, lt=2**31)]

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
    expected_revision: Number | None = Field(None, description=EXPECTED)
    shown_revision: Number | None = Field(
        None, description="`confirm` vouches for this one's labels. By default, the newest job's."
    )

    @model_validator(mode="before")
    @classmethod
    def _expand_short_forms(cls, given: Any) -> Any:
        if isinstance(given, dict) and "sample" in given:
            options = {k: v for k, v in given.items() if k.endswith("_revision")}
            decision = {k: v for k, v in given.items() if k not in options}
            return {"corrections": [decision]} | options
        return {"corrections": given} if isinstance(given, list) else given


class CorrectionView(View):
    id: int
    revision: int = Field(description="The one that it made.")
    undone_in: int | None
    sample: str = Field(examples=["blight/7.jpg"])
    action: Action
    label: str | None
    box: list[float] | None
    value: float | None = None
    origin: Origin | None = None
    split: str | None = Field(None, description="Where a label puts a sample that had none.")
    time: datetime


class LoggedCorrection(CorrectionView):
    in_force: bool = Field(False, description="False once it is undone, overruled or stale.")


class Revised(View):
    revision: int = Field(examples=[4])
    corrections: list[CorrectionView]
    unchanged: int = Field(description="How many of them were so already, and made no revision.")


class Undoing(SpecPart):
    revision: int | None = Field(
        None, ge=1, lt=2**31, description="By default, the latest whose decisions still hold."
    )
    expected_revision: Number | None = Field(None, description=EXPECTED)


@router.post("/datasets/{dataset_id}/corrections", status_code=201)
def post_corrections(
    dataset_id: str, given: Decisions, service: TheService, afterwards: BackgroundTasks
) -> Revised:
    """Store decisions, all or none, as a new revision of the data set. No file is changed."""
    known = known_samples(service, dataset_id)
    checked = [known.checked(decision) for decision in given.corrections]
    if any(correction.split for correction in checked):
        afterwards.add_task(queues.keep_current, service, dataset_id)
    with service.database.write() as session:
        return Revised.model_validate(
            revising.decide(session, known, checked, given.expected_revision, given.shown_revision)
        )


@router.get(
    "/datasets/{dataset_id}/corrections",
    response_model=Page[LoggedCorrection],
    responses=tables.RESPONSES,
)
def list_corrections(
    dataset_id: str,
    service: TheService,
    paging: Paged,
    format: tables.Format,
    revision: Revision = None,
    with_undone: bool = False,
) -> Page[LoggedCorrection] | Response:
    """The log of a revision, the oldest first. `decisions` gives what it comes to."""
    after, limit = (0, None) if format == "csv" else (paging.position or 0, paging.limit + 1)
    known = known_samples(service, dataset_id)
    with service.database.read() as session:
        dataset = datasets.get(session, dataset_id)
        revision = datasets.revision_of(dataset, revision)
        found = corrections.listed(session, dataset_id, revision, after, limit, with_undone)
        states = corrections.folded(session, known, revision, {row.digest for row in found}).states
    in_force = {row.id for state in states.values() for row in state.in_force}

    def view(row: StoredCorrection) -> LoggedCorrection:
        logged = LoggedCorrection.model_validate(row)
        return logged.model_copy(update={"in_force": row.id in in_force})

    if format != "csv":
        return paging.keyed(found, lambda row: row.id, view)
    cells = attrgetter(*COLUMNS)
    rows = (
        [
            *cells(row),
            *tables.corners(row.box),
            row.time.isoformat(),
            row.id in in_force,
            row.value,
            row.origin,
        ]
        for row in found
    )
    header = (*COLUMNS, *tables.CORNERS, "time", "in_force", "value", "origin")
    return tables.download(f"{dataset.name}-corrections", header, rows)


@router.delete("/datasets/{dataset_id}/corrections/{number}")
def undo_correction(
    dataset_id: str,
    number: Annotated[int, Path(ge=1, lt=2**31)],
    service: TheService,
    expected_revision: Annotated[int | None, Query(ge=0, lt=2**31, description=EXPECTED)] = None,
) -> Revised:
    """Make a new revision without it. Earlier revisions keep it."""
    known = known_samples(service, dataset_id)
    with service.database.write() as session:
        return Revised.model_validate(
            revising.undo_correction(session, known, number, expected_revision)
        )


@router.post("/datasets/{dataset_id}/undo")
def undo_revision(dataset_id: str, service: TheService, given: Undoing | None = None) -> Revised:
    """Take back one whole request's decisions, as a new revision. The answer lists them."""
    given, known = given or Undoing(), known_samples(service, dataset_id)
    with service.database.write() as session:
        return Revised.model_validate(
            revising.undo_revision(session, known, given.revision, given.expected_revision)
        )


@router.post("/jobs/{job_id}/dataset")
def job_dataset(job: TheJob, service: TheService, afterwards: BackgroundTasks) -> DatasetView:
    """The data set that takes this job's corrections. One is made if the job named a source."""
    row = dataset_of_job(service, job)
    afterwards.add_task(service.broker.publish, row.check_id)
    return DatasetView.of(row)
