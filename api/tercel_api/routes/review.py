"""A job's results for each sample, its suspect labels, and their pictures."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from operator import attrgetter
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Depends, Path, Query, Response

from tercel_api import tables
from tercel_api.parameters import Page, Paged, TheJob, TheService
from tercel_core.analysis.review_file import CaseFilter, ReviewFile
from tercel_core.spec.layers import Layers
from tercel_core.spec.results import BadCase, CaseKind
from tercel_core.spec.review import LabelIssue
from tercel_core.state.service import Service
from tercel_core.state.tables import Job

Row = TypeVar("Row")
Share = Annotated[float | None, Query(ge=0, le=1)]
ROWS_PER_READ = 2000
CASE_COLUMNS = ("sample", "kind", "truth", "prediction", "confidence", "error")
ISSUE_COLUMNS = ("sample", "split", "kind", "given", "suggested", "score")
PICTURE_HEADERS = {"Cache-Control": "private, max-age=300", "X-Content-Type-Options": "nosniff"}

router = APIRouter(prefix="/jobs/{job_id}", tags=["review"])


def _filter(
    label: Annotated[str | None, Query(alias="class", description="Truth or prediction.")] = None,
    truth: str | None = None,
    prediction: str | None = None,
    kind: CaseKind | None = None,
    min_confidence: Share = None,
    max_confidence: Share = None,
    slice: Annotated[str | None, Query(description="A weak slice's name.")] = None,
    sample: str | None = None,
    include: Literal["mistakes", "all"] = "mistakes",
) -> CaseFilter:
    bounds = (min_confidence, max_confidence)
    return CaseFilter(truth, prediction, label, kind, sample, *bounds, slice, include == "all")


@router.get("/bad-cases", response_model=Page[BadCase], responses=tables.RESPONSES)
def list_bad_cases(
    job: TheJob,
    service: TheService,
    paging: Paged,
    wanted: Annotated[CaseFilter, Depends(_filter)],
    format: tables.Format,
) -> Page[BadCase] | Response:
    """The worst first. Until the job has been reviewed, only its best checkpoint's worst 20.

    `truth`, `prediction`, `class` and `kind` must hold for one and the same error.
    """
    opened, base = _opener(job, service), f"/jobs/{job.id}/" if job.review else ""

    def read(after: int, limit: int) -> list[tuple[int, BadCase]]:
        with opened() as review:
            return review.cases(wanted, after, limit)

    if format == "csv":
        rows = map(attrgetter(*CASE_COLUMNS), _every(read))
        return tables.download(f"{job.name}-bad-cases", CASE_COLUMNS, rows)
    found = read(paging.position or 0, paging.limit + 1)
    return paging.keyed(found, lambda row: row[0], lambda row: row[1].located(base))


@router.get("/label-issues", response_model=Page[LabelIssue], responses=tables.RESPONSES)
def list_label_issues(
    job: TheJob, service: TheService, paging: Paged, format: tables.Format
) -> Page[LabelIssue] | Response:
    """Labels that are probably wrong, the most suspect first. Empty until the job's `review`."""
    opened = _opener(job, service)

    def read(after: int, limit: int) -> list[tuple[int, LabelIssue]]:
        with opened() as review:
            return review.suspects(after, limit)

    def located(row: tuple[int, LabelIssue]) -> LabelIssue:
        return row[1].located(f"/jobs/{job.id}/")

    if format == "csv":
        rows = ([*attrgetter(*ISSUE_COLUMNS)(i), *tables.corners(i.box)] for i in _every(read))
        return tables.download(f"{job.name}-label-issues", (*ISSUE_COLUMNS, *tables.CORNERS), rows)
    return paging.keyed(read(paging.position or 0, paging.limit + 1), lambda row: row[0], located)


@router.get("/pictures/{number}", response_class=Response)
def get_picture(
    job: TheJob, service: TheService, number: Annotated[int, Path(ge=1, lt=2**31)]
) -> Response:
    with _opener(job, service)() as review:
        return Response(review.picture(number), media_type="image/jpeg", headers=PICTURE_HEADERS)


@router.get("/layers/{number}", response_model=Layers)
def get_layers(
    job: TheJob, service: TheService, number: Annotated[int, Path(ge=1, lt=2**31)]
) -> Response:
    with _opener(job, service)() as review:
        content = review.layers(number)
    return Response(content, media_type="application/json", headers=PICTURE_HEADERS)


def every_label_issue(job: Job, service: Service) -> list[LabelIssue]:
    with _opener(job, service)() as review:
        return list(_every(review.suspects))


def _opener(job: Job, service: Service) -> Callable[[], AbstractContextManager[ReviewFile]]:
    """Each read opens the file anew, as a streamed answer moves from thread to thread."""
    if job.review:
        path = service.store.fetch(job.review["file"])
        return lambda: ReviewFile.open(path)
    return lambda: ReviewFile.holding(map(BadCase.model_validate, job.bad_cases))


def _every(read: Callable[[int, int], list[tuple[int, Row]]]) -> Iterator[Row]:
    after = 0
    while rows := read(after, ROWS_PER_READ):
        yield from (row for _, row in rows)
        after = rows[-1][0]
