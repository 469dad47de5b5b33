"""The blocks of backbones in the store, each of which any number of versions may share."""

from collections.abc import Collection

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from tercel_core.inference.bundle_file import PARTS_FOLDER, part_name
from tercel_core.state.service import Service
from tercel_core.state.storage.store import Store
from tercel_core.state.tables import ModelVersion

FOLDER = f"models/{PARTS_FOLDER}"
POSTGRES_LOCK = 0x7E2CE2


def part_keys(digests: Collection[str]) -> list[str]:
    return [f"models/{part_name(digest)}" for digest in digests]


def put_missing(store: Store, parts: dict[str, bytes]) -> None:
    stored = _stored(store)
    for key, content in zip(part_keys(parts), parts.values(), strict=True):
        if key not in stored:
            store.write(key, content)


def hold(session: Session, store: Store, digests: Collection[str]) -> bool:
    """Whether all are stored. None is then removed until the transaction ends."""
    lock(session)
    return _stored(store) >= set(part_keys(digests))


def remove_unused(service: Service) -> None:
    """A job that was about to use one finds it gone in `hold`, and stores it again."""
    with service.database.write() as session:
        lock(session)
        used = {
            key for own in session.scalars(select(ModelVersion.parts)) for key in part_keys(own)
        }
        for key in _stored(service.store) - used:
            service.store.delete(key)


def _stored(store: Store) -> set[str]:
    return {f"{FOLDER}/{name}" for name in store.sizes(FOLDER)}


def lock(session: Session) -> None:
    """On SQLite, a writing transaction has the only lock already."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.pg_advisory_xact_lock(POSTGRES_LOCK)))
