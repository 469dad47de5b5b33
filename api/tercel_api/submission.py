"""What posting a job, a dry run and a data set have in common."""

import asyncio
import time

from starlette.concurrency import run_in_threadpool

from tercel_core.backbones.own_weights import locate_weights, require_safetensors
from tercel_core.errors import InvalidInput, TooLarge
from tercel_core.roots import locate, require_dataset
from tercel_core.spec.dataset import CAPTURED, FIRST_MATCH, PARQUET, UNLABELLED
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.state.datasets import datasets
from tercel_core.state.jobs import checking_again, jobs
from tercel_core.state.service import Service
from tercel_core.state.settings import Settings
from tercel_core.state.storage.keys import dataset_key, job_key
from tercel_core.state.tables import FINISHED, Dataset, Job, Json

DRY_RUN_SECONDS = 10
POLL_SECONDS = 0.05


def located(spec: JobSpec, settings: Settings) -> JobSpec:
    """Refuse a wrong path or format at once. Without the roots here, the worker finds the path."""
    if spec.dataset.format not in (None, FIRST_MATCH, PARQUET, UNLABELLED, CAPTURED):
        # Late, as the readers' libraries would slow every start of the API.
        from tercel_core.data.readers.registry import reader_named

        reader_named(spec.dataset.format)
    roots = settings.data_roots
    sees_roots = all(root.is_dir() for root in roots)
    for name, source in {"dataset": spec.dataset, "unlabelled": spec.unlabelled}.items():
        if source and source.path:
            folder = locate(source.path, roots, field := f"{name}.path")
            if sees_roots:
                path = str(require_dataset(folder, field))
                spec = spec.replace(**{name: source.replace(path=path)})
    if spec.network.weights:
        file = locate_weights(spec.network.weights, roots)
        if sees_roots:
            require_safetensors(file)
    return spec


def submit_job(service: Service, request: Json, key: str | None) -> Job:
    spec, most = located(parse_spec(request), service.settings), service.settings.max_queued_jobs
    return jobs.submit(service.database, spec, key or None, most, request)


def start_check(
    service: Service, spec: JobSpec, kind: str, upload_id: str | None = None
) -> Dataset:
    spec, most = located(spec, service.settings), service.settings.max_queued_jobs
    return jobs.submit_dataset(service.database, spec, kind, most, upload_id)


def dataset_of_job(service: Service, job: Job) -> Dataset:
    """Jobs on one source share a data set, and so its corrections."""
    spec = parse_spec(job.spec)
    with service.database.read() as session:
        if dataset_id := job.dataset_id or spec.dataset.id:
            return datasets.get(session, dataset_id)
        row = datasets.with_source(session, spec.dataset)
    asked = parse_spec(job.request)
    if not (asked.classes or asked.dataset.mask_values):  # Inferred values would hide a new class.
        spec = spec.replace(dataset=spec.dataset.replace(mask_values=None))
    row = row or start_check(service, JobSpec(dataset=spec.dataset, task=spec.task), "check")
    with service.database.write() as session:
        own = jobs.get(session, job.id, lock=True, also_deleted=job.is_deleted)
        own.dataset_id = own.dataset_id or row.id
        return datasets.get(session, own.dataset_id)


async def dry_run(service: Service, spec: JobSpec) -> Dataset:
    """A dry run that ends in time is deleted. A slower one stays, as a data set to poll."""

    def read() -> Dataset:
        with service.database.read() as session:
            return datasets.get(session, row.id)

    if spec.kind == "predict":
        raise InvalidInput(
            "invalid_spec", "dry_run checks labels, so it is not for kind 'predict'."
        )
    deadline = time.monotonic() + DRY_RUN_SECONDS
    row = await run_in_threadpool(start_check, service, spec, "dry_run")
    asyncio.get_running_loop().run_in_executor(None, service.broker.publish, row.check_id)
    while row.check.status not in FINISHED and time.monotonic() < deadline:
        await asyncio.sleep(POLL_SECONDS)
        row = await run_in_threadpool(read)
    if row.check.status in FINISHED:
        await run_in_threadpool(remove_dataset, service, row.id)
    if error := row.check.error:
        refusal = TooLarge if error["code"].endswith("too_large") else InvalidInput
        raise refusal(error["code"], error["detail"])
    return row


def check_again(service: Service, dataset_id: str, spec: JobSpec) -> Dataset:
    service.store.require_reachable()
    with service.database.write() as session:
        row, replaced = checking_again.check_again(session, dataset_id, spec)
    for each in replaced:
        service.store.remove(job_key(each))
    return row


def remove_dataset(service: Service, dataset_id: str) -> list[str]:
    """Returns the ids of the jobs that it strands, the newest first."""
    service.store.require_reachable()
    with service.database.write() as session:
        stranded = datasets.warn_stranded(session, dataset_id)
        gone = datasets.remove(session, dataset_id)
    for each in gone:
        service.store.remove(job_key(each))
        service.store.remove(dataset_key(each))
    return stranded
