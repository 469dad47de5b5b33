"""What takes the artifact store's space, and pruning what no job or version can use any more."""

from collections import Counter, defaultdict
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import select, update

from tercel_core.spec.results import MODEL_FILE
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import FOLDERS, attempt_key, dataset_key, job_key
from tercel_core.state.tables import LIGHT_KINDS, PUBLISHING_KINDS, Dataset, Job, ModelVersion

MOST_LISTED = 50
Kind = Literal["version", "dataset", "job", "other"]
# Its kind, id and name.
Owner = tuple[Kind, str, str]
OTHER: Owner = ("other", "", "Files of no job, data set or version")


class DiskItem(BaseModel):
    kind: Kind
    id: str = Field(description="For a version, name@3.")
    name: str
    bytes: int
    prunable_bytes: int


class DiskUsage(BaseModel):
    """A file that a job shares with its version counts for the version."""

    bytes: int
    by_kind: dict[str, int]
    prunable_bytes: int
    largest: list[DiskItem]


def usage(service: Service) -> DiskUsage:
    owners, succeeded = _owners(service), _succeeded(service)
    sizes, of_jobs = Counter[Owner](), defaultdict[str, dict[str, int]](dict)
    for key, size in service.store.usage(*FOLDERS):
        folder = "/".join(key.split("/")[:2])
        sizes[owners.get(folder, OTHER)] += size
        of_jobs[folder][key] = size
    prunable, by_kind = Counter[Owner](), Counter[str]()
    for job_id, attempt in succeeded:
        own = of_jobs[folder := job_key(job_id)]
        prunable[owners.get(folder, OTHER)] += sum(own[k] for k in _spent(job_id, attempt, [*own]))
    for (kind, *_), size in sizes.items():
        by_kind[kind] += size
    largest = [
        DiskItem(kind=o[0], id=o[1], name=o[2], bytes=size, prunable_bytes=prunable[o])
        for o, size in sizes.most_common(MOST_LISTED)
    ]
    return DiskUsage(
        bytes=sizes.total(), by_kind=by_kind, prunable_bytes=prunable.total(), largest=largest
    )


def prune(service: Service) -> None:
    """A job's row names its final model before its other copies go, so a kill leaves it whole."""
    for job_id, attempt in _succeeded(service):
        keys = [key for key, _ in service.store.usage(job_key(job_id))]
        if not (spent := _spent(job_id, attempt, keys)):
            continue
        with service.database.write() as session:
            final = f"{attempt_key(job_id, attempt)}/{MODEL_FILE}"
            session.execute(update(Job).filter_by(id=job_id, is_deleted=False).values(bundle=final))
        for key in spent:
            service.store.delete(key)


def _spent(job_id: str, attempt: int, keys: list[str]) -> list[str]:
    """The checkpoints that `train.checkpoint_interval` asked for stay."""
    folder = attempt_key(job_id, attempt)
    if f"{folder}/{MODEL_FILE}" not in keys:
        return []
    folders = (f"{folder}/checkpoints/", f"{folder}/bundles/")
    folders += tuple(f"{attempt_key(job_id, earlier)}/" for earlier in range(1, attempt))
    return [k for k in keys if k.startswith(folders) and not k.startswith(f"{folders[0]}epoch-")]


def _succeeded(service: Service) -> list[tuple[str, int]]:
    ended = select(Job.id, Job.attempt).filter_by(status="succeeded", is_deleted=False)
    with service.database.read() as session:
        rows = session.execute(ended.where(Job.kind.in_(PUBLISHING_KINDS)))
        return [(job_id, attempt) for job_id, attempt in rows]


def _owners(service: Service) -> dict[str, Owner]:
    """By folder. A check counts for its data set, and a trial for its sweep."""
    found: dict[str, Owner] = {}
    with service.database.read() as session:
        versions = select(ModelVersion.name, ModelVersion.version, ModelVersion.bundle)
        for name, number, bundle in session.execute(versions):
            found[bundle.rpartition("/")[0]] = "version", f"{name}@{number}", f"{name}@{number}"
        for dataset_id, name in session.execute(select(Dataset.id, Dataset.name)):
            found[dataset_key(dataset_id)] = "dataset", dataset_id, name
        jobs = select(Job.id, Job.kind, Job.name, Job.parent_id, Job.dataset_id)
        for job in session.execute(jobs.order_by(Job.number)):
            own: Owner = "job", job.id, job.name
            if job.kind in LIGHT_KINDS:
                own = found.get(dataset_key(job.dataset_id), OTHER)
            found[job_key(job.id)] = (
                found.get(job_key(job.parent_id), own) if job.parent_id else own
            )
    return found
