"""What takes the artifact store's space, and pruning what no job or version can use any more."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from tercel_core.state.models import parts
from tercel_core.state.models.registry import SOURCES, ModelSource
from tercel_core.state.pruning import prune_job, spare_keys
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import FOLDERS, dataset_key, job_key
from tercel_core.state.tables import (
    FINISHED,
    LIGHT_KINDS,
    PUBLISHING_KINDS,
    Dataset,
    Job,
    ModelVersion,
)

MOST_LISTED = 50
Kind = Literal["version", "backbone", "dataset", "job", "other"]
# Its kind, id and name.
Owner = tuple[Kind, str, str]
SHARED: Owner = ("backbone", "", "Backbones that several versions share")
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
    sizes, by_folder = Counter[Owner](), defaultdict[str, dict[str, int]](dict)
    for key, size in service.store.usage(*FOLDERS):
        folder = _folder_of(key)
        sizes[owners.get(key) or owners.get(folder, OTHER)] += size
        by_folder[folder][key] = size
    prunable, by_kind = Counter[Owner](), Counter[str]()
    for job in succeeded:
        own = by_folder[folder := job_key(job.id)]
        prunable[owners.get(folder, OTHER)] += sum(own[key] for key in spare_keys(job, own))
    prunable[OTHER] += sum(size for k, size in by_folder[parts.FOLDER].items() if k not in owners)
    with service.database.read() as session:
        for folder in _abandoned(session, by_folder):
            prunable[OTHER] += sum(by_folder[folder].values())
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
    for job in _succeeded(service):
        prune_job(service, job)
    parts.remove_unused(service)
    with service.database.write() as session:
        parts.lock(session)
        stored = {_folder_of(key) for key, _ in service.store.usage("models")}
        for folder in _abandoned(session, stored):
            service.store.remove(folder)


def _abandoned(session: Session, folders: Iterable[str]) -> list[str]:
    """Folders of versions whose deletion, import or publishing was cut short."""
    # Jobs first, so that one which publishes and ends meanwhile is seen in one of the two.
    unfinished = session.scalars(select(Job.id).where(~Job.status.in_(FINISHED)))
    in_use = (parts.FOLDER, *(f"models/{job_id}" for job_id in unfinished))
    listed = set(map(_folder_of, session.scalars(select(ModelVersion.bundle))))
    unlisted = (f for f in folders if f.startswith("models/") and f not in listed)
    return [folder for folder in unlisted if not folder.startswith(in_use)]


def _folder_of(key: str) -> str:
    return "/".join(key.split("/")[:2])


def _succeeded(service: Service) -> list[Job]:
    ended = select(Job).filter_by(status="succeeded", is_deleted=False)
    with service.database.read() as session:
        return list(session.scalars(ended.where(Job.kind.in_(PUBLISHING_KINDS))))


def _owners(service: Service) -> dict[str, Owner]:
    """By folder, or a part's key. A check counts for its data set, and a trial for its sweep."""
    found: dict[str, Owner] = {}
    with service.database.read() as session:
        for version in (ModelSource(*row) for row in session.execute(SOURCES)):
            own: Owner = "version", version.reference, version.reference
            found[version.bundle.rpartition("/")[0]] = own
            found |= {
                key: SHARED if key in found else own for key in parts.part_keys(version.parts)
            }
        for dataset_id, name in session.execute(select(Dataset.id, Dataset.name)):
            found[dataset_key(dataset_id)] = "dataset", dataset_id, name
        jobs = select(Job.id, Job.kind, Job.name, Job.parent_id, Job.dataset_id)
        for job in session.execute(jobs.order_by(Job.number)):
            own = "job", job.id, job.name
            if job.kind in LIGHT_KINDS:
                own = found.get(dataset_key(job.dataset_id), OTHER)
            found[job_key(job.id)] = (
                found.get(job_key(job.parent_id), own) if job.parent_id else own
            )
    return found
