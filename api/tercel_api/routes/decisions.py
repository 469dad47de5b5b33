"""Each sample's present state, as its corrections leave it."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from tercel_api import tables
from tercel_api.parameters import Page, Paged, Paging, Revision, TheJob, TheService
from tercel_core.analysis.corrections import SampleState
from tercel_core.spec.dataset import DatasetSpec
from tercel_core.state.datasets import corrections, datasets
from tercel_core.state.datasets.known_samples import KnownSamples, known_samples
from tercel_core.state.datasets.unused_corrections import corrected_elsewhere
from tercel_core.state.service import Service
from tercel_core.state.tables import StoredCorrection

Status = Literal["confirmed", "relabelled", "excluded", "annotated"]
STATUSES: dict[str, Status] = {
    "confirm": "confirmed",
    "relabel": "relabelled",
    "set_value": "relabelled",
    "exclude": "excluded",
    "annotate": "annotated",
}
TAG_STATUSES = {"add_tag": "added", "remove_tag": "removed"}
COLUMNS = ("sample", "status", "label", *tables.CORNERS)
Since = Annotated[
    int | None,
    Query(ge=0, lt=2**31, description="Only samples that changed after this revision, undone too."),
]

router = APIRouter(tags=["review"])


class DecidedBox(BaseModel):
    status: Literal["accepted", "rejected"]
    label: str = Field(examples=["car"])
    box: list[float] = Field(examples=[[10, 20, 110, 80]])


class DecidedSample(BaseModel):
    sample: str = Field(examples=["blight/7.jpg"])
    status: Status | None = Field(description="Null where only boxes or tags are decided.")
    label: str | None = Field(description="The class that replaces the one in the files.")
    value: float | None = Field(description="The number that does.")
    boxes: list[DecidedBox]
    tags: dict[str, Literal["added", "removed"]]
    revisions: list[int] = Field(description="Those whose decisions about it are not undone.")

    @classmethod
    def of(cls, name: str, state: SampleState[StoredCorrection]) -> Self:
        boxes = [
            DecidedBox(
                status="accepted" if row.action == "accept_box" else "rejected",
                label=str(row.label),
                box=row.box or [],
            )
            for row in state.boxes
        ]
        verdict = state.verdict if state.is_excluded else state.annotated or state.verdict
        status = STATUSES[verdict.action] if verdict else None
        revisions = sorted({row.revision for row in state.log})
        tags = {tag: TAG_STATUSES[row.action] for tag, row in state.tags.items()}
        held = {"label": state.label, "value": state.value, "boxes": boxes, "tags": tags}
        return cls.model_validate({"sample": name, "status": status, "revisions": revisions} | held)

    def rows(self) -> Iterator[list[object]]:
        if self.status:
            label = self.label if self.value is None else self.value
            yield [self.sample, self.status, label, *tables.corners(None)]
        for tag, status in self.tags.items():
            yield [self.sample, status, tag, *tables.corners(None)]
        yield from ([self.sample, box.status, box.label, *box.box] for box in self.boxes)


class DecidedSamples(Page[DecidedSample]):
    dataset_id: str | None = Field(None, description="Null until a job's files have a data set.")
    revision: int = Field(0, description="Send it as `expected_revision`.")
    corrected_elsewhere: str | None = Field(
        None, description="Where this one has no corrections, a data set of its files that has."
    )


@router.get(
    "/datasets/{dataset_id}/decisions", response_model=DecidedSamples, responses=tables.RESPONSES
)
def list_decisions(
    dataset_id: str,
    service: TheService,
    paging: Paged,
    format: tables.Format,
    revision: Revision = None,
    since: Since = None,
) -> DecidedSamples | Response:
    """What training makes of each corrected sample, the first decided first."""
    return _answer(service, known_samples(service, dataset_id), paging, format, revision, since)


@router.get("/jobs/{job_id}/decisions", response_model=DecidedSamples, responses=tables.RESPONSES)
def list_job_decisions(
    job: TheJob,
    service: TheService,
    paging: Paged,
    format: tables.Format,
    revision: Revision = None,
    since: Since = None,
) -> DecidedSamples | Response:
    """Those of the job's data set, under the names that the samples have in this job."""
    with service.database.read() as session:
        source = DatasetSpec.model_validate(job.spec["dataset"])
        shared = None if job.dataset_id else datasets.with_source(session, source)
    if dataset_id := shared.id if shared else job.dataset_id:
        known = known_samples(service, dataset_id, job)
        return _answer(service, known, paging, format, revision, since)
    return tables.download(job.name, COLUMNS, []) if format == "csv" else DecidedSamples(items=[])


def _answer(
    service: Service,
    known: KnownSamples,
    paging: Paging,
    format: str,
    revision: int | None,
    since: int | None,
) -> DecidedSamples | Response:
    with service.database.read() as session:
        row = datasets.get(session, known.dataset_id)
        revision = datasets.revision_of(row, revision)
        if since is None:
            states = corrections.folded(session, known, revision).states
        else:
            changed = corrections.changed_since(session, row.id, since)
            held = corrections.folded(session, known, revision, {c.digest for c in changed}).states
            names = filter(None, map(known.index.locate, changed))
            states = {name: held.get(name, SampleState()) for name in names}
        other = corrected_elsewhere(session, row.source, row.id)
    if format == "csv":
        rows = (cells for item in states.items() for cells in DecidedSample.of(*item).rows())
        return tables.download(f"{row.name}-decisions", COLUMNS, rows)
    page = paging.sliced(list(states.items()), lambda item: DecidedSample.of(*item))
    return DecidedSamples(
        **dict(page),
        dataset_id=row.id,
        revision=revision,
        corrected_elsewhere=other.id if other else None,
    )
