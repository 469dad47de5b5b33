"""Posting, reading and deleting data sets."""

import json
import uuid
from functools import partial
from typing import Any

from fastapi import APIRouter, BackgroundTasks, Request, Response
from starlette.concurrency import run_in_threadpool

from tercel_api import streaming
from tercel_api.checked import TheDataset, TheFreshDataset
from tercel_api.dataset_views import DatasetView, NewDataset, Settings, flattened, job_for
from tercel_api.guard import is_dataset_upload
from tercel_api.json_depth import require_shallow
from tercel_api.notes import Noting, Searched
from tercel_api.parameters import Page, Paged, TheService
from tercel_api.submission import check_again, remove_dataset, start_check
from tercel_api.uploads import BINARY
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import PACKED
from tercel_core.spec.job import name_from_folder
from tercel_core.state.datasets import datasets
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import dataset_key, upload_key
from tercel_core.state.tables import Dataset

MOST_STRANDED_NAMED = 100
FORM = {
    "type": "object",
    "required": ["file"],
    "properties": {
        "file": BINARY,
        "name": {"type": "string"},
        "task": {"type": "string"},
        "format": {"type": "string"},
        "labelled": {"type": "boolean"},
        "classes": {"type": "string", "description": "A JSON list."},
        "spec": {"type": "string", "description": "The JSON body's other fields, as JSON."},
    },
}
# Its parts are those of a job's spec, which the document already holds.
SOURCE = NewDataset.model_json_schema(ref_template="#/components/schemas/{model}")
CONTENT = {
    "application/json": {"schema": {key: SOURCE[key] for key in SOURCE if key != "$defs"}},
    "multipart/form-data": {"schema": FORM},
    "application/octet-stream": {"schema": BINARY},
}

router = APIRouter(prefix="/datasets", tags=["data sets"])


@router.post(
    "", status_code=202, openapi_extra={"requestBody": {"required": True, "content": CONTENT}}
)
async def post_dataset(
    request: Request, service: TheService, response: Response, afterwards: BackgroundTasks
) -> DatasetView:
    """Upload zip, tar or parquet files as one data set, or name a source. It is checked at once."""
    if is_dataset_upload(request.headers):
        row = await _store_upload(request, service)
    else:
        spec = job_for(object_in(await request.body()))
        row = await run_in_threadpool(start_check, service, spec, "check")
    afterwards.add_task(service.broker.publish, row.check_id)
    response.headers["Location"] = f"/datasets/{row.id}"
    return DatasetView.of(row)


@router.get("")
def list_datasets(service: TheService, paging: Paged, search: Searched) -> Page[DatasetView]:
    """The newest first."""
    with service.database.read() as session:
        rows = datasets.newest(
            session, paging.position, paging.limit + 1, *search.conditions(Dataset)
        )
        return paging.keyed(rows, lambda row: row.number, partial(DatasetView.of, session=session))


@router.get("/{dataset_id}")
def get_dataset(row: TheFreshDataset, service: TheService) -> DatasetView:
    with service.database.read() as session:
        return DatasetView.of(row, session)


@router.patch("/{dataset_id}")
def note_dataset(dataset_id: str, noting: Noting, service: TheService) -> DatasetView:
    with service.database.write() as session:
        noting.write_on(row := datasets.get(session, dataset_id, lock=True))
        return DatasetView.of(row, session)


@router.post("/{dataset_id}/check", status_code=202)
def check_dataset(
    row: TheDataset,
    service: TheService,
    response: Response,
    afterwards: BackgroundTasks,
    settings: Settings | None = None,
) -> DatasetView:
    """Read the files again, with any settings changed. The id and the corrections stay."""
    row = check_again(service, row.id, (settings or Settings()).laid_over(row))
    afterwards.add_task(service.broker.publish, row.check_id)
    response.headers["Location"] = f"/datasets/{row.id}"
    return DatasetView.of(row)


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, service: TheService, response: Response) -> None:
    """Remove the record, its corrections and any upload. Models and files in data roots stay.

    Jobs that named its id can no longer be resumed or retrained. The header `Stranded-Jobs` has
    the newest hundred of their ids, and each gets a warning.
    """
    if stranded := remove_dataset(service, dataset_id):
        response.headers["Stranded-Jobs"] = ", ".join(stranded[:MOST_STRANDED_NAMED])


async def _store_upload(request: Request, service: Service) -> Dataset:
    store, dataset_id = service.store, uuid.uuid4().hex
    async with streaming.received(request, store, several=True) as (arriving, upload):
        given = form_fields(upload)
        title = " and ".join(PACKED.sub("", name) for name in upload.filenames[:2])
        spec = job_for({"name": name_from_folder(title), **given, "id": dataset_id})
        await run_in_threadpool(store.put, arriving, upload_key(dataset_id))
    try:
        return await run_in_threadpool(start_check, service, spec, "check", dataset_id)
    except Exception:
        await run_in_threadpool(store.remove, dataset_key(dataset_id))
        raise


def form_fields(upload: streaming.Upload) -> dict[str, Any]:
    """`spec` is a JSON object of further fields, and `classes` a JSON list."""
    texts = {name: value.decode(errors="replace") for name, value in upload.fields.items() if value}
    given: dict[str, Any] = flattened(object_in(texts.pop("spec", "{}").encode()))
    if classes := texts.pop("classes", None):
        given |= object_in(f'{{"classes": {classes}}}'.encode())
    return given | texts


def object_in(text: bytes) -> dict[str, Any]:
    require_shallow(text)
    try:
        given = json.loads(text)
    except ValueError:
        given = None
    if not isinstance(given, dict):
        raise InvalidInput(
            "invalid_json", f'Send a JSON object such as {{"path": …}}. Or: {streaming.SEND}.'
        )
    return given
