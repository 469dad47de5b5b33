"""Puts a version's bundle into the store, split."""

from collections.abc import Callable
from pathlib import Path

from sqlalchemy.orm import Session

from tercel_core.errors import Unavailable
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.inference.bundle_splitting import split_bundle
from tercel_core.state.models import parts
from tercel_core.state.storage.store import Store
from tercel_core.state.tables import ModelVersion


def store_split(store: Store, bundle: Path, key: str) -> Callable[[Session, ModelVersion], None]:
    """Gives the function that makes these files a version's, within a writing transaction."""
    split, size = split_bundle(BundleFile(bundle)), bundle.stat().st_size
    parts.put_missing(store, split.parts)
    store.write(key, split.own)
    digests = list(split.parts)

    def assign(session: Session, version: ModelVersion) -> None:
        folder, _, name = key.rpartition("/")
        if not parts.hold(session, store, digests) or name not in store.sizes(folder):
            raise Unavailable(
                "storage_unavailable",
                "A deletion or a prune removed the new version's files at this moment. Try again.",
            )
        version.bundle, version.parts, version.whole_bytes = key, digests, size

    return assign
