"""Deleting versions and models. Rows go before files, so a kill leaves no version without them."""

from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from tercel_core.errors import Conflict, listing
from tercel_core.spec.results import Notice
from tercel_core.state.jobs import history
from tercel_core.state.jobs.subjects import is_of_model
from tercel_core.state.models import parts, registry
from tercel_core.state.models.versions import VersionFiles
from tercel_core.state.service import Service
from tercel_core.state.tables import (
    FINISHED,
    PUBLISHING_KINDS,
    Capture,
    ChampionChange,
    DriftWindow,
    Job,
    ModelVersion,
)

# The fields of a spec that name a version.
REFERENCES = ("model", "init_from", "teacher")


def delete_version(service: Service, name: str, number: int) -> None:
    service.store.require_reachable()  # Or the files would outlive the row that leads to them.
    with service.database.write() as session:
        model = registry.named(session, name, lock=True)
        if number == model.champion:
            raise Conflict(
                "version_is_champion",
                f"Version {number} answers for {model.name!r}. Promote another first, or delete "
                "the whole model.",
            )
        folder = _drop(session, registry.version_of(session, name, number))
    service.store.remove(folder)
    parts.remove_unused(service)


def delete_model(service: Service, name: str, champion: int | None) -> None:
    """`champion` is the caller's word that this version is to stop serving."""
    service.store.require_reachable()
    with service.database.write() as session:
        model = registry.named(session, name, lock=True)
        if champion != model.champion:
            raise Conflict(
                "version_is_champion",
                f"Version {model.champion} answers for {model.name!r}. To delete it with all the "
                f"others, give {model.champion} as the expected champion.",
            )
        training = select(Job).where(Job.kind.in_(PUBLISHING_KINDS), Job.name == model.name)
        require_ended(model.name, list(session.scalars(training.where(~Job.status.in_(FINISHED)))))
        folders = [_drop(session, version) for version in registry.versions(session, model.name)]
        session.execute(delete(ChampionChange).filter_by(name=model.name))
        session.execute(delete(Capture).filter_by(model=model.name))
        session.delete(model)
    for folder in folders:
        service.store.remove(folder)
    parts.remove_unused(service)


def _drop(session: Session, version: ModelVersion) -> str:
    """Its jobs forget its number, which a later model of the same name would use again."""
    reference = f"{version.name}@{version.version}"
    naming = [Job.spec[field].as_string() == reference for field in REFERENCES]
    concerned = or_(is_of_model(version.name, version.version), *naming)
    jobs = list(session.scalars(select(Job).where(concerned).with_for_update()))
    require_ended(reference, jobs)
    notice = Notice(code="version_deleted", detail=f"The version {reference} has been deleted.")
    for job in jobs:
        if job.is_deleted and job.id == version.job_id:
            history.erase(session, job)
            continue
        job.warnings = [*job.warnings, notice.model_dump()]
        if job.id == version.job_id:
            job.model = None
        elif job.kind not in PUBLISHING_KINDS and job.model:
            job.model = job.model | {"version": None}
        if job.status != "succeeded":  # It can be resumed, from the same weights or not at all.
            job.spec = job.spec | {
                f: version.job_id for f in REFERENCES if job.spec.get(f) == reference
            }
    session.execute(delete(DriftWindow).filter_by(job_id=version.job_id))
    session.delete(version)
    return VersionFiles.of(version).folder


def require_ended(reference: str, jobs: list[Job]) -> None:
    if active := [job.id for job in jobs if job.status not in FINISHED]:
        raise Conflict(
            "model_in_use",
            f"Jobs that have not ended use {reference}: {listing(active)}. Wait for them, or "
            "cancel them.",
        )
