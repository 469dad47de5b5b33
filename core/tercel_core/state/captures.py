"""Which models capture the images that they serve, and how long those are kept."""

import uuid
from collections.abc import Sequence

from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.orm import Session

from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import CAPTURED
from tercel_core.spec.job import model_name, parse_spec
from tercel_core.spec.monitoring import CaptureSettings
from tercel_core.state.datasets import datasets
from tercel_core.state.datasets.additions import task_of
from tercel_core.state.jobs import jobs
from tercel_core.state.models import registry
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import captured_answer_key, captured_key
from tercel_core.state.tables import Capture, CapturedImage, Dataset, StoredCorrection, now

AT_A_TIME = 50
# An image that a reviewer has ever given a label is part of a revision, and stays.
IS_LABELLED = (
    select(StoredCorrection.id)
    .where(
        StoredCorrection.dataset_id == CapturedImage.dataset_id,
        StoredCorrection.action != "exclude",
    )
    .where(StoredCorrection.digest == CapturedImage.digest)
    .exists()
)


def configure(session: Session, name: str, settings: CaptureSettings) -> tuple[Capture, Dataset]:
    model = registry.named(session, name, lock=True)
    champion = registry.version_of(session, model.name, model.champion)
    capture = session.get(Capture, model.name) or Capture(model=model.name)
    if dataset_id := settings.dataset or capture.dataset_id:
        row = datasets.get(session, dataset_id, lock=True)
        if dataset_id != capture.dataset_id and task_of(row) != champion.task:
            raise InvalidInput("invalid_request", f"dataset: name one that is for {champion.task}.")
    else:
        source = {"id": (own_id := uuid.uuid4().hex), "labelled": False, "format": CAPTURED}
        reading = {"dataset": source, "task": champion.task, "classes": champion.classes}
        spec = parse_spec(reading | {"name": model_name(f"{model.name[:90]} captured")})
        row = jobs.add_dataset(session, spec, "check", None, own_id)
    capture.dataset_id, capture.settings = row.id, settings.model_dump(exclude={"dataset"})
    session.add(capture)
    return capture, row


def usage(session: Session, capture: Capture, *conditions: ColumnElement[bool]) -> tuple[int, int]:
    """How many images the model has in its data set, and their bytes."""
    totals = select(func.count(), func.coalesce(func.sum(CapturedImage.size), 0))
    count, size = session.execute(totals.where(_of(capture), *conditions)).one()
    return count, int(size)


def add(session: Session, dataset_id: str, images: Sequence[CapturedImage]) -> None:
    """Their files are stored already."""
    datasets.get(session, dataset_id, lock=True).has_new_captures = True
    known = present(session, dataset_id, [image.digest for image in images])
    session.add_all(image for image in images if image.digest not in known)


def present(session: Session, dataset_id: str, digests: Sequence[str]) -> set[str]:
    held = select(CapturedImage.digest).filter_by(dataset_id=dataset_id)
    return set(session.scalars(held.where(CapturedImage.digest.in_(digests))))


def keep_within_size(service: Service, capture: Capture) -> None:
    """The oldest without a label go first."""
    limit = capture.settings["max_gb"] * 2**30
    with service.database.read() as session:
        if usage(session, capture)[1] <= limit:
            return
        excess, oldest = usage(session, capture, ~IS_LABELLED)[1] - limit, []
        unlabelled = select(CapturedImage).where(_of(capture), ~IS_LABELLED)
        for image in session.scalars(unlabelled.order_by(CapturedImage.time)):
            if excess <= 0:
                break
            excess -= image.size
            oldest.append(image.digest)
    _drop(service, capture.dataset_id, oldest)


def drop_expired(service: Service) -> list[str]:
    """Returns the ids of the data sets that have lost images."""
    expired = select(CapturedImage.dataset_id, CapturedImage.digest)
    with service.database.read() as session:
        rows = session.execute(expired.where(CapturedImage.expires_at <= now(), ~IS_LABELLED)).all()
    for dataset_id in (changed := sorted({row.dataset_id for row in rows})):
        _drop(service, dataset_id, [row.digest for row in rows if row.dataset_id == dataset_id])
    return changed


def remove_files(service: Service, dataset_id: str, digests: Sequence[str]) -> None:
    for digest in digests:
        service.store.delete(captured_key(dataset_id, digest))
        service.store.delete(captured_answer_key(dataset_id, digest))


def _drop(service: Service, dataset_id: str, digests: list[str]) -> None:
    """Files go while the rows are held, as a private image must not outlive its row in a crash."""
    for start in range(0, len(digests), AT_A_TIME):
        with service.database.write() as session:
            datasets.get(session, dataset_id, lock=True).has_new_captures = True
            due = CapturedImage.digest.in_(digests[start : start + AT_A_TIME])
            dropping = (
                delete(CapturedImage).filter_by(dataset_id=dataset_id).where(due, ~IS_LABELLED)
            )
            gone = session.scalars(dropping.returning(CapturedImage.digest)).all()
            remove_files(service, dataset_id, gone)


def _of(capture: Capture) -> ColumnElement[bool]:
    return (CapturedImage.dataset_id == capture.dataset_id) & (CapturedImage.model == capture.model)
