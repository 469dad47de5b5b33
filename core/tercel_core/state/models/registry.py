"""Named models, their versions, and what a model reference stands for."""

import re
import unicodedata
from dataclasses import dataclass, field, fields

from sqlalchemy import ColumnElement, bindparam, select
from sqlalchemy.orm import Session

from tercel_core.errors import Conflict, InvalidInput, NotFound, did_you_mean, listing
from tercel_core.spec.job import JOB_ID, MODEL_NAME, JobSpec
from tercel_core.spec.results import Promotion
from tercel_core.spec.serving import Release
from tercel_core.state.models import champions
from tercel_core.state.tables import FINISHED, TRAINING_KINDS, Job, ModelVersion, NamedModel

VERSIONED = re.compile(r"(.+)@([0-9]{1,9})")
OF_THE_RELEASE = {"data_revision", "metrics", "runtimes", "latency_ms", "licences"}


@dataclass(frozen=True)
class ModelSource:
    name: str
    version: int | None
    job_id: str
    task: str
    bundle: str
    parts: list[str] = field(default_factory=list, compare=False)

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.job_id


@dataclass(frozen=True)
class NewVersion:
    name: str
    job_id: str
    task: str
    classes: list[str]
    spec: JobSpec
    release: Release
    bundle: str
    is_imported: bool = False


# Every prediction asks this, so it is built once and leaves the large columns alone.
SOURCES = select(*(getattr(ModelVersion, each.name) for each in fields(ModelSource)))
CHAMPION = SOURCES.join(
    NamedModel,
    (NamedModel.name == ModelVersion.name) & (NamedModel.champion == ModelVersion.version),
).where(NamedModel.name == bindparam("name"))


def resolve(session: Session, reference: str) -> ModelSource:
    """`name` is the champion, `name@3` a version, and a job's id that job's best checkpoint."""
    if JOB_ID.fullmatch(reference):
        row = session.execute(SOURCES.where(ModelVersion.job_id == reference)).first()
        return ModelSource(*row) if row else _best_of_job(session, reference)
    if MODEL_NAME.fullmatch(reference) and (
        row := session.execute(CHAMPION, {"name": reference}).first()
    ):
        return ModelSource(*row)
    if match := VERSIONED.fullmatch(reference):
        found = version_of(session, match[1], int(match[2]))
    else:
        found = version_of(session, reference, named(session, reference).champion)
    return ModelSource(
        found.name, found.version, found.job_id, found.task, found.bundle, found.parts
    )


def only_model(session: Session) -> str:
    choices = names(session)
    if len(choices) == 1:
        return choices[0]
    if choices:
        raise InvalidInput("model_required", f"model: choose one of {listing(choices, most=50)}.")
    raise NotFound(
        "model_not_found",
        "There is no model yet. Train one with POST /jobs; while it runs, pass its id as `model`.",
    )


def names(session: Session, *of_a_version: ColumnElement[bool]) -> list[str]:
    query = select(NamedModel.name).order_by(NamedModel.name)
    if of_a_version:
        query = query.where(NamedModel.name.in_(select(ModelVersion.name).where(*of_a_version)))
    return list(session.scalars(query))


def named(session: Session, name: str, lock: bool = False) -> NamedModel:
    name = unicodedata.normalize("NFC", name)
    if MODEL_NAME.fullmatch(name) and (
        model := session.get(NamedModel, name, with_for_update=lock)
    ):
        return model
    known = names(session)
    hint = did_you_mean(name, known) or f" The models are: {listing(known) or 'none yet'}."
    raise NotFound("model_not_found", f"There is no model {name!r}.{hint}")


def version_of(session: Session, name: str, version: int) -> ModelVersion:
    model = named(session, name)
    if found := session.get(ModelVersion, (model.name, version)):
        return found
    raise NotFound(
        "version_not_found",
        f"Version {version} of {model.name!r} has been deleted."
        if 1 <= version <= model.latest
        else f"{model.name!r} has versions 1 to {model.latest}, not {version}.",
    )


def versions(session: Session, name: str) -> list[ModelVersion]:
    query = select(ModelVersion).filter_by(name=name).order_by(ModelVersion.version)
    return list(session.scalars(query))


def champion(session: Session, name: str, lock: bool = False) -> ModelVersion | None:
    model = session.get(NamedModel, name, with_for_update=lock)
    return session.get(ModelVersion, (name, model.champion)) if model else None


def require_same_task(session: Session, name: str, task: str) -> None:
    """Programs that use a name rely on the fields of its task's answers.

    The oldest version's task is allowed too, so that a name that has changed task can be put right.
    """
    serving = champion(session, unicodedata.normalize("NFC", name))
    if serving and task not in (serving.task, versions(session, serving.name)[0].task):
        raise Conflict(
            "task_differs",
            f"{serving.name!r} is a {serving.task} model, and this one is for {task}. Import its "
            "bundle under another name.",
        )


def add_version(session: Session, new: NewVersion, promotion: Promotion) -> ModelVersion:
    model = session.get(NamedModel, new.name, with_for_update=True)
    if model is None:
        session.add(model := NamedModel(name=new.name, champion=0, latest=0))
    model.latest += 1
    if promotion.promoted:
        champions.promote(session, model, model.latest, "automatic", promotion.detail)
    version = ModelVersion(
        **{name: getattr(new, name) for name in ("name", "job_id", "task", "classes", "bundle")},
        **new.release.model_dump(mode="json", include=OF_THE_RELEASE),
        version=model.latest,
        spec=new.spec.as_json(),
        promotion=promotion.model_dump(),
        is_imported=new.is_imported,
    )
    session.add(version)
    return version


def _best_of_job(session: Session, job_id: str) -> ModelSource:
    job = session.scalar(select(Job).filter_by(id=job_id))
    if job is None:
        raise NotFound("model_not_found", f"There is no job {job_id}. GET /jobs lists them.")
    if job.bundle and job.task:
        return ModelSource(job.name, None, job.id, job.task, job.bundle)
    hopeless = job.kind not in TRAINING_KINDS or job.status in FINISHED
    remedy = "Name a model that was trained." if hopeless else "Try again once `best` is set."
    raise Conflict("no_checkpoint", f"Job {job_id} ({job.status}) has no checkpoint. {remedy}")
