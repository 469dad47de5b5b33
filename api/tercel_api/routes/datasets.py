"""Posting, reading and deleting data sets."""

import json
import uuid
from typing import Any

from fastapi import APIRouter, BackgroundTasks, Request, Response
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool

from tercel_api import streaming
from tercel_api.dataset_views import DatasetView, NewDataset, flattened
from tercel_api.guard import is_dataset_upload
from tercel_api.json_depth import require_shallow
from tercel_api.parameters import Page, Paged, TheService
from tercel_api.submission import remove_dataset, start_check
from tercel_api.uploads import BINARY
from tercel_core.errors import InvalidInput
from tercel_core.spec.base import describe_errors
from tercel_core.spec.dataset import PACKED
from tercel_core.spec.job import JobSpec, name_from_folder
from tercel_core.state.datasets import datasets
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import dataset_key, upload_key
from tercel_core.state.tables import Dataset

FORM = {
    "type": "object",
    "required": ["file"],
    "properties": {
        "file": BINARY,
        "name": {"type": "string"},
        "task": {"type": "string"},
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
    """Upload a zip, tar or parquet file, or name a source. It is checked at once."""
    if is_dataset_upload(request.headers):
        row = await _store_upload(request, service)
    else:
        spec = _spec_of(_object_in(await request.body()))
        row = await run_in_threadpool(start_check, service, spec, "check")
    afterwards.add_task(service.broker.publish, row.check_id)
    response.headers["Location"] = f"/datasets/{row.id}"
    return DatasetView.of(row)


@router.get("")
def list_datasets(service: TheService, paging: Paged) -> Page[DatasetView]:
    """The newest first."""
    with service.database.read() as session:
        rows = datasets.newest(session, paging.position, paging.limit + 1)
        return paging.keyed(rows, lambda row: row.number, DatasetView.of)


@router.get("/{dataset_id}")
def get_dataset(dataset_id: str, service: TheService) -> DatasetView:
    with service.database.read() as session:
        return DatasetView.of(datasets.get(session, dataset_id))


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, service: TheService) -> None:
    """Remove the record and any uploaded file. Models and files in data roots stay."""
    remove_dataset(service, dataset_id)


async def _store_upload(request: Request, service: Service) -> Dataset:
    store, dataset_id = service.store, uuid.uuid4().hex
    async with streaming.received(request, store) as (arriving, upload):
        given = flattened(_object_in(upload.fields.pop("spec", b"") or b"{}"))
        given |= {name: v.decode(errors="replace") for name, v in upload.fields.items() if v}
        title = PACKED.sub("", str(upload.filename).replace("\\", "/").rpartition("/")[2])
        spec = _spec_of({"name": name_from_folder(title), **given, "id": dataset_id})
        await run_in_threadpool(store.put, arriving, upload_key(dataset_id))
    try:
        return await run_in_threadpool(start_check, service, spec, "check", dataset_id)
    except Exception:
        await run_in_threadpool(store.remove, dataset_key(dataset_id))
        raise


def _object_in(text: bytes) -> dict[str, Any]:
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


def _spec_of(given: dict[str, Any]) -> JobSpec:
    try:
        return NewDataset.model_validate(given).as_job()
    except ValidationError as error:
        raise InvalidInput("invalid_spec", describe_errors(error.errors())) from None
