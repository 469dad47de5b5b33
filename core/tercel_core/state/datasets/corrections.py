"""Reviewers' decisions. Nothing is overwritten, so every revision can be read again."""

import json
from functools import lru_cache
from pathlib import Path

from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import Session

from tercel_core.errors import Conflict, InvalidInput, NotFound, did_you_mean, listing
from tercel_core.spec.review import Correction, Decision
from tercel_core.state.datasets import datasets
from tercel_core.state.service import Service
from tercel_core.state.tables import Dataset, Job, StoredCorrection

TASK_OF_ACTION = {"relabel": "classification", "accept_box": "detection"}
LISTS_SEARCHED = 5


def checked(service: Service, dataset_id: str, decisions: list[Decision]) -> list[Correction]:
    """Validate decisions against the latest lists of the data set's samples."""
    with service.database.read() as session:
        row = datasets.get(session, dataset_id)
        jobs = select(Job).filter_by(dataset_id=row.id).where(Job.samples.is_not(None))
        checked = select(Dataset).where(or_(Dataset.id == row.id, Dataset.parent_id == row.id))
        sources: list[Job | Dataset] = [
            *session.scalars(jobs.order_by(Job.number.desc()).limit(LISTS_SEARCHED)),
            *session.scalars(checked.where(Dataset.samples.is_not(None))),
        ]
    sources.sort(key=lambda source: source.created_at, reverse=True)
    if not sources:
        raise Conflict("dataset_not_ready", "The data set's samples are known once it is ready.")
    lists = [(source, _digests(service.store.fetch(str(source.samples)))) for source in sources]
    return [_checked(lists, decision) for decision in decisions]


def add(session: Session, dataset_id: str, corrections: list[Correction]) -> list[StoredCorrection]:
    row = datasets.get(session, dataset_id, lock=True)
    row.revision += 1
    added = [
        StoredCorrection(dataset_id=row.id, revision=row.revision, **correction.model_dump())
        for correction in corrections
    ]
    session.add_all(added)
    session.flush()
    return added


def undo(session: Session, dataset_id: str, number: int) -> StoredCorrection:
    row = datasets.get(session, dataset_id, lock=True)
    correction = session.get(StoredCorrection, number)
    if correction is None or correction.dataset_id != row.id:
        raise NotFound("correction_not_found", f"The data set has no correction {number}.")
    if correction.undone_in is None:
        correction.undone_in = row.revision = row.revision + 1
    return correction


def listed(
    session: Session,
    dataset_id: str,
    revision: int | None = None,
    after: int = 0,
    limit: int | None = None,
    with_undone: bool = False,
) -> list[StoredCorrection]:
    """The corrections that apply in a revision (by default the latest), oldest first."""
    row = datasets.get(session, dataset_id)
    revision = datasets.revision_of(row, revision)
    made = select(StoredCorrection).filter_by(dataset_id=row.id).order_by(StoredCorrection.id)
    made = made.where(StoredCorrection.revision <= revision, StoredCorrection.id > after)
    holds: ColumnElement[bool] = or_(
        StoredCorrection.undone_in.is_(None), StoredCorrection.undone_in > revision
    )
    return list(session.scalars((made if with_undone else made.where(holds)).limit(limit)))


def _checked(lists: list[tuple[Job | Dataset, dict[str, str]]], decision: Decision) -> Correction:
    holders = [
        (source, names[decision.sample]) for source, names in lists if decision.sample in names
    ]
    if not holders:
        raise InvalidInput(
            "unknown_sample",
            f"sample: the data set has no {decision.sample!r}. Give its path inside the data set, "
            "as `label-issues` and `bad-cases` do.",
        )
    # A job may read the files as another task, or give the classes names of its own.
    readings = [
        getattr(source, "report", None) or {"task": source.task, "classes": source.classes}
        for source, _ in holders
    ]
    tasks = {reading["task"] for reading in readings}
    classes = list(dict.fromkeys(name for reading in readings for name in reading["classes"]))
    if TASK_OF_ACTION.get(decision.action) not in (None, *tasks):
        raise InvalidInput(
            "invalid_request",
            f"action: '{decision.action}' is for {TASK_OF_ACTION[decision.action]}, and this data "
            f"set is for {listing(sorted(tasks))}. Confirm or exclude the sample.",
        )
    if decision.label is not None and decision.label not in classes:
        hint = did_you_mean(decision.label, classes) or f" Use {listing(classes)}."
        raise InvalidInput("unknown_classes", f"label: there is no class {decision.label!r}.{hint}")
    return Correction(**dict(decision), digest=holders[0][1])


@lru_cache(maxsize=LISTS_SEARCHED + 1)
def _digests(samples: Path) -> dict[str, str]:
    rows = map(json.loads, samples.read_text().splitlines())
    return {row["sample"]: row["digest"] for row in rows}
