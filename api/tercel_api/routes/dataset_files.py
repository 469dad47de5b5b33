"""Files that a worker writes of a data set: an export, and a contact sheet."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from tercel_api.checked import Checked, TheChecked, carried_out
from tercel_api.parameters import Revision
from tercel_api.routes.samples import MOST_VARIED, Wanted
from tercel_api.tables import attachment
from tercel_core.analysis.corrected_samples import varied_samples
from tercel_core.analysis.sample_file import SampleFile
from tercel_core.errors import InvalidInput, NotFound, listing
from tercel_core.spec.samples import (
    EXPORT_FILE,
    EXPORT_FORMATS,
    SHEET_FILE,
    ExportOrder,
    IndexedSample,
    SheetOrder,
)
from tercel_core.spec.tasks import schema_of
from tercel_core.state.datasets import datasets

router = APIRouter(prefix="/datasets/{dataset_id}", tags=["data sets"])


async def _until_sent() -> AsyncIterator[AsyncExitStack]:
    async with AsyncExitStack() as stack:
        yield stack


UntilSent = Annotated[AsyncExitStack, Depends(_until_sent)]


async def exported(
    request: Request,
    checked: Checked,
    until_sent: AsyncExitStack,
    kind: str,
    order: BaseModel,
    name: str,
) -> Response:
    """The zip that a worker writes for this order."""
    service = checked.service
    work = carried_out(service, checked.row, kind, order, request)
    folder = await until_sent.enter_async_context(work)
    content = await run_in_threadpool(service.store.read, f"{folder}/{EXPORT_FILE}")
    headers = attachment(f"{checked.row.name}-{name}.zip") | {"Content-Length": str(content.size)}
    return StreamingResponse(content.chunks, media_type="application/zip", headers=headers)


@router.get("/export", response_class=StreamingResponse)
async def export_dataset(
    request: Request,
    checked: TheChecked,
    until_sent: UntilSent,
    format: Annotated[
        str | None, Query(description="One of the task's `exports`; by default the first.")
    ] = None,
    revision: Revision = None,
) -> Response:
    """A zip of the revision, with its corrections and splits. It is sent once it is whole."""
    row = checked.row
    task = (row.report or {})["task"]
    formats = EXPORT_FORMATS.get(schema_of(task).target, ())
    if (format := format or next(iter(formats), "")) not in formats:
        remedy = f"Use {listing(formats)}." if formats else "Its samples can only be listed."
        raise InvalidInput(
            "unknown_format",
            f"format: a data set for {task} is not written as {format!r}. {remedy}",
        )
    order = ExportOrder(format=format, revision=datasets.revision_of(row, revision))
    name = f"revision-{order.revision}-{format}"
    return await exported(request, checked, until_sent, "export", order, name)


@router.get("/contact-sheet", response_class=Response)
async def contact_sheet(
    request: Request,
    checked: TheChecked,
    wanted: Wanted,
    limit: Annotated[int, Query(ge=1, le=MOST_VARIED)] = 24,
) -> Response:
    """One JPEG of samples from each class, with their labels drawn as they were read."""

    def choose() -> list[IndexedSample]:
        with SampleFile.open(checked.index) as file:
            return varied_samples(file, checked.states(wanted.revision), wanted, limit)

    service, order = checked.service, SheetOrder(samples=await run_in_threadpool(choose))
    if not order.samples:
        raise NotFound("sample_not_found", "No sample fits. Leave out a filter.")
    async with carried_out(service, checked.row, "contact_sheet", order, request) as folder:
        sheet = await run_in_threadpool(
            lambda: service.store.read(f"{folder}/{SHEET_FILE}").whole()
        )
    return Response(sheet, media_type="image/jpeg")
