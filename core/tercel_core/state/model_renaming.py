"""Gives a model another name, in every row that holds it. No file's key does."""

from sqlalchemy import or_, select, update
from sqlalchemy.orm import Session

from tercel_core.errors import Conflict
from tercel_core.state.jobs.subjects import is_of_model
from tercel_core.state.model_removal import REFERENCES, require_ended
from tercel_core.state.models import registry
from tercel_core.state.tables import (
    TRAINING_KINDS,
    Capture,
    CapturedImage,
    ChampionChange,
    DriftWindow,
    Job,
    Json,
    ModelVersion,
    NamedModel,
)

COLUMNS = (
    NamedModel.name,
    ModelVersion.name,
    ChampionChange.name,
    Capture.model,
    CapturedImage.model,
    DriftWindow.model,
)


def rename(session: Session, name: str, new: str) -> None:
    if (old := registry.named(session, name, lock=True).name) == new:
        return
    if session.get(NamedModel, new):
        raise Conflict("name_taken", f"There is a model {new!r} already. Choose another name.")
    adds_to_it = Job.kind.in_(TRAINING_KINDS) & (Job.name == old)
    naming = [Job.spec[f].as_string().startswith(f"{old}@", autoescape=True) for f in REFERENCES]
    concerned = select(Job).where(or_(adds_to_it, is_of_model(old), *naming))
    require_ended(old, jobs := list(session.scalars(concerned.with_for_update())))
    for job in jobs:
        job.spec = _renamed(job.spec, old, new)
        job.name = new if job.name == old else job.name
        job.model = job.model and _renamed(job.model, old, new)
    for column in COLUMNS:
        session.execute(update(column.class_).where(column == old).values({column: new}))
    for version in registry.versions(session, new):
        version.spec = _renamed(version.spec, old, new)


def _renamed(fields: Json, old: str, new: str) -> Json:
    changed = {}
    for field in ("name", *REFERENCES):
        name, at, number = (fields.get(field) or "").partition("@")
        if name == old:
            changed[field] = new + at + number
    return fields | changed
