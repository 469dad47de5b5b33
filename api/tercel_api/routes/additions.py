"""Adding images and classes to a data set, each time as a new revision."""

import uuid
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, Path, Request, Response
from pydantic import Field, ValidationError
from starlette.concurrency import run_in_threadpool

from tercel_api import streaming
from tercel_api.checked import TheDataset
from tercel_api.dataset_views import DatasetView, flattened
from tercel_api.guard import is_dataset_upload
from tercel_api.parameters import Page, Paged, TheService
from tercel_api.routes.datasets import form_fields, object_in
from tercel_api.submission import located
from tercel_api.uploads import BINARY
from tercel_api.views import View
from tercel_core.errors import InvalidInput
from tercel_core.spec.base import SpecPart, Text, describe_errors
from tercel_core.spec.dataset import PACKED, DatasetSpec
from tercel_core.spec.job import JobSpec
from tercel_core.state.datasets import additions
from tercel_core.state.jobs import checking_again
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import dataset_key, job_key, upload_key
from tercel_core.state.tables import Dataset

FORM = {
    "type": "object",
    "required": ["files"],
    "properties": {
        "files": {"type": "array", "items": BINARY},
        "label": {"type": "string"},
        "labelled": {"type": "boolean"},
        "spec": {"type": "string", "description": "The JSON body's other fields, as JSON."},
    },
}

router = APIRouter(prefix="/datasets/{dataset_id}", tags=["data sets"])


class NewClasses(SpecPart):
    classes: list[Text] = Field(min_length=1, max_length=100_000, examples=[["rust"]])


class NewSamples(DatasetSpec):
    """A source, with the options for reading it. Left out, `labelled` is inferred."""

    classes: list[Text] = Field([], description="New classes, beside those that labels bring.")
    label: Text | None = Field(None, description="The class of all these images.")


class AdditionView(View):
    revision: int = Field(description="The one that it made.")
    classes: list[str]
    source: dict[str, Any] | None = Field(description="Null if it only added classes.")
    is_upload: bool
    label: str | None
    time: datetime


SOURCE = NewSamples.model_json_schema(ref_template="#/components/schemas/{model}")
CONTENT = {
    "application/json": {"schema": {key: SOURCE[key] for key in SOURCE if key != "$defs"}},
    "multipart/form-data": {"schema": FORM},
    "application/octet-stream": {"schema": BINARY},
}


@router.post(
    "/samples",
    status_code=202,
    openapi_extra={"requestBody": {"required": True, "content": CONTENT}},
)
async def add_samples(
    request: Request,
    row: TheDataset,
    service: TheService,
    response: Response,
    afterwards: BackgroundTasks,
) -> DatasetView:
    """Add images, labelled or not. The data set is `checking` until they have been read."""
    additions.task_of(row)
    if is_dataset_upload(request.headers):
        row = await _add_upload(request, service, row)
    else:
        given = _parsed(flattened(object_in(await request.body())))
        row = await run_in_threadpool(_add, service, row.id, given, False)
    return _accepted(row, service, response, afterwards)


@router.post("/classes", status_code=202)
def add_classes(
    row: TheDataset,
    given: NewClasses,
    service: TheService,
    response: Response,
    afterwards: BackgroundTasks,
) -> DatasetView:
    """They can be given to samples once the data set is `ready` again."""
    if set(given.classes) <= set((row.report or {}).get("classes", ())):
        return DatasetView.of(row)
    with service.database.write() as session:
        additions.add(session, row := checking_again.locked(session, row.id), given.classes, None)
        replaced = checking_again.check_growth(session, row)
    return _accepted(_tidied(service, row, replaced), service, response, afterwards)


@router.get("/additions")
def list_additions(row: TheDataset, service: TheService, paging: Paged) -> Page[AdditionView]:
    """The oldest first."""
    with service.database.read() as session:
        return paging.sliced(additions.listed(session, row.id), AdditionView.model_validate)


@router.delete("/additions/{revision}", status_code=202)
def remove_addition(
    row: TheDataset,
    revision: Annotated[int, Path(ge=1, lt=2**31)],
    service: TheService,
    response: Response,
    afterwards: BackgroundTasks,
) -> DatasetView:
    """Take its images and classes out of every revision, and delete its upload."""
    service.store.require_reachable()
    with service.database.write() as session:
        gone = additions.remove(session, row := checking_again.locked(session, row.id), revision)
        replaced = checking_again.check_growth(session, row)
    if gone.is_upload and gone.source:
        service.store.remove(dataset_key(gone.source["id"]))
    return _accepted(_tidied(service, row, replaced), service, response, afterwards)


async def _add_upload(request: Request, service: Service, row: Dataset) -> Dataset:
    store, upload_id = service.store, f"{row.id}/{uuid.uuid4().hex}"
    async with streaming.received(request, store, True, of_images=True) as (arriving, upload):
        if len({bool(PACKED.search(name)) for name in upload.filenames}) > 1:
            raise InvalidInput("invalid_request", "files: send archives and images apart.")
        given = _parsed(form_fields(upload) | {"id": upload_id})
        await run_in_threadpool(store.put, arriving, upload_key(upload_id))
    try:
        return await run_in_threadpool(_add, service, row.id, given, True)
    except Exception:
        await run_in_threadpool(store.remove, dataset_key(upload_id))
        raise


def _parsed(given: dict[str, Any]) -> NewSamples:
    try:
        return NewSamples.model_validate(given)
    except ValidationError as error:
        raise InvalidInput("invalid_spec", describe_errors(error.errors())) from None


def _add(service: Service, dataset_id: str, given: NewSamples, is_upload: bool) -> Dataset:
    if given.label and given.labelled is False:
        raise InvalidInput("invalid_spec", "label: `labelled` is false; drop one of the two.")
    source = DatasetSpec(**given.model_dump(exclude={"classes", "label"}))
    with service.database.write() as session:
        row = checking_again.locked(session, dataset_id)
        spec = located(JobSpec(dataset=source, task=additions.task_of(row)), service.settings)
        additions.add(session, row, given.classes, spec.dataset, is_upload, given.label)
        replaced = checking_again.check_growth(session, row)
    return _tidied(service, row, replaced)


def _tidied(service: Service, row: Dataset, replaced: list[str]) -> Dataset:
    for job_id in replaced:
        service.store.remove(job_key(job_id))
    return row


def _accepted(
    row: Dataset, service: Service, response: Response, afterwards: BackgroundTasks
) -> DatasetView:
    afterwards.add_task(service.broker.publish, row.check_id)
    response.headers["Location"] = f"/datasets/{row.id}"
    return DatasetView.of(row)
