"""Gathers all that a data set has gained, for a worker that reads it."""

from contextlib import suppress

from sqlalchemy import select

from tercel_core.errors import NotFound
from tercel_core.spec.growth import Growth
from tercel_core.state.datasets import additions, corrections
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import captured_key
from tercel_core.state.tables import CapturedImage


def growth_of(service: Service, dataset_id: str, revision: int | None = None) -> Growth:
    images = select(CapturedImage.name, CapturedImage.digest).filter_by(dataset_id=dataset_id)
    with service.database.read() as session:
        added = [*map(additions.as_addition, additions.listed(session, dataset_id, revision))]
        splits = corrections.settled_splits(session, dataset_id, revision)
        named = session.execute(images.order_by(CapturedImage.time, CapturedImage.digest)).all()
    captured = {}
    for name, digest in named:
        with suppress(NotFound):  # It has just expired.
            captured[name] = service.store.fetch(captured_key(dataset_id, digest))
    return Growth(added, captured, splits)
