"""What the API can get of a checked data set: its list from the store, all else from a worker."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from tercel_api.parameters import TheService
from tercel_core.analysis.corrected_samples import States
from tercel_core.analysis.corrections import SampleIndex, fold
from tercel_core.analysis.sample_file import SampleFile
from tercel_core.errors import Conflict, NotFound, TercelError, Unavailable
from tercel_core.state.datasets import corrections, datasets
from tercel_core.state.jobs import checking_again
from tercel_core.state.jobs import dataset_orders as orders
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import attempt_key
from tercel_core.state.tables import FINISHED, Dataset, Job

Result = TypeVar("Result")
POLL_SECONDS = 0.05
# How long a request waits for a worker to take its order.
QUEUED_SECONDS = 120
# And for captured images to be read. After that it gets those of the last check.
REFRESH_SECONDS = 5

# The orders whose results several requests may be waiting for.
_shared: dict[Hashable, asyncio.Task[None]] = {}


@dataclass(frozen=True)
class Checked:
    service: Service
    row: Dataset
    folder: str
    index: Path

    @property
    def check_id(self) -> str:
        return str(orders.listing_check(self.row))

    def states(self, revision: int | None) -> States:
        revision = datasets.revision_of(self.row, revision)
        if not revision:
            return {}
        index, numbers = _samples_in(self.index)
        with self.service.database.read() as session:
            folded = fold(corrections.listed(session, self.row.id, revision), index)
        return {numbers[name]: state for name, state in folded.states.items()}


def _dataset(dataset_id: str, service: TheService) -> Dataset:
    with service.database.read() as session:
        return datasets.get(session, dataset_id)


TheDataset = Annotated[Dataset, Depends(_dataset)]


def order_refresh(service: Service, row: Dataset) -> str | None:
    """Captured images are read only once somebody looks, so that serving does not pay for it."""
    if not checking_again.is_refresh_due(row):
        return None
    with service.database.write() as session:
        job = checking_again.refresh(session, checking_again.locked(session, row.id))
    if job:
        service.broker.publish(job.id)
    return job.id if job else None


async def _fresh(row: TheDataset, service: TheService) -> Dataset:
    if not (
        row.has_new_captures and (job_id := await run_in_threadpool(order_refresh, service, row))
    ):
        return row
    with suppress(TimeoutError, TercelError):
        async with asyncio.timeout(REFRESH_SECONDS):
            await _ended(service, job_id, None)
    return await run_in_threadpool(_dataset, row.id, service)


TheFreshDataset = Annotated[Dataset, Depends(_fresh)]


async def _checked(row: TheDataset, service: TheService) -> Checked:
    """A check by version 0.1 has no index, so a worker makes one when it is first needed."""
    key = orders.index_key(folder := orders.check_folder(row))
    index = await once_made(lambda: service.store.fetch(key), key, service, row, "index")
    return Checked(service, row, folder, index)


async def _freshly_checked(row: TheFreshDataset, service: TheService) -> Checked:
    return await _checked(row, service)


TheChecked = Annotated[Checked, Depends(_checked)]
TheFreshlyChecked = Annotated[Checked, Depends(_freshly_checked)]


def require_latest_check(row: Dataset, check_id: str) -> None:
    if check_id != orders.listing_check(row):
        raise Conflict("dataset_changed", "The data set was checked again. List its samples again.")


async def once_made(
    read: Callable[[], Result],
    shared_as: Hashable,
    service: Service,
    row: Dataset,
    kind: str,
    order: BaseModel | None = None,
) -> Result:
    """What `read` finds in the store. If it is not there yet, a worker is asked for it."""

    async def make() -> None:
        async with carried_out(service, row, kind, order):
            pass

    def forget(task: asyncio.Task[None]) -> None:
        del _shared[shared_as]
        if not task.cancelled():
            task.exception()  # Marks it as seen, as no request may be left to raise it.

    own = None
    while not (own and own.done()):
        with suppress(NotFound):
            return await run_in_threadpool(read)
        if not own and shared_as not in _shared:
            own = _shared[shared_as] = asyncio.create_task(make())
            own.add_done_callback(forget)
        await asyncio.wait([own or _shared[shared_as]], timeout=2 * POLL_SECONDS)
    with suppress(NotFound):
        return await run_in_threadpool(read)
    own.result()
    # Deleting a data set, or checking it again, removes what was made of it.
    present = await run_in_threadpool(_dataset, row.id, service)
    require_latest_check(present, str(orders.listing_check(row)))
    raise Unavailable(
        "storage_unavailable", "A worker's file is missing. Check TERCEL_STORAGE_URL."
    )


@asynccontextmanager
async def carried_out(
    service: Service, row: Dataset, kind: str, order: BaseModel | None, by: Request | None = None
) -> AsyncIterator[str]:
    """Yields the key of the job's folder, which goes on leaving. It ends if `by` is given up."""
    job_id = await run_in_threadpool(orders.place, service, row, kind, order)
    try:
        job = await _ended(service, job_id, by.is_disconnected if by else None)
        yield attempt_key(job.id, job.attempt)
    finally:
        await asyncio.shield(run_in_threadpool(orders.remove, service, job_id))


async def _ended(
    service: Service, job_id: str, is_given_up: Callable[[], Awaitable[bool]] | None
) -> Job:
    started = time.monotonic()
    while (job := await run_in_threadpool(orders.get, service, job_id)).status not in FINISHED:
        waited = time.monotonic() - started
        if not job.attempt and waited > QUEUED_SECONDS:
            raise Unavailable(
                "no_worker", "No worker is free to read the data. Start one, or try again later."
            )
        if is_given_up and await is_given_up():
            raise ClientDisconnect
        await asyncio.sleep(min(1, POLL_SECONDS + waited / 20))
    if job.error:
        raise Conflict(job.error["code"], job.error["detail"])
    return job


@lru_cache(maxsize=4)
def _samples_in(path: Path) -> tuple[SampleIndex, dict[str, int]]:
    with SampleFile.open(path) as file:
        entries, classes = list(file.entries()), file.report().classes
    index = SampleIndex({entry.name: entry.digest for entry in entries}, classes)
    return index, {entry.name: entry.number for entry in entries}
