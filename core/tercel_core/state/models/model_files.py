"""Gets the file that a model reference stands for."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tercel_core.errors import NotFound
from tercel_core.files import write_atomically
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.state.models import registry
from tercel_core.state.models.parts import part_keys
from tercel_core.state.models.registry import ModelSource
from tercel_core.state.service import Service
from tercel_core.state.storage.store import Content, Store
from tercel_core.state.tables import ModelVersion

File = TypeVar("File")
Model = ModelSource | ModelVersion


def fetch_model(
    service: Service, reference: str, get: Callable[[Store, ModelSource], File]
) -> tuple[ModelSource, File]:
    """`get` is called again if a running job has just replaced the bundle."""
    missing = None
    while True:
        with service.database.read() as session:
            source = registry.resolve(session, reference)
        if source == missing:
            raise NotFound("bundle_missing", f"The file of {reference} is gone. Restore a backup.")
        try:
            return source, get(service.store, source)
        except NotFound:
            missing = source


def fetch_bundle(store: Store, model: Model) -> Path:
    """To be read where it lies, as it may be split."""
    return store.fetch(model.bundle, part_keys(model.parts))


def read_whole(store: Store, version: ModelVersion) -> Content:
    """Only a split bundle has to be put together in memory."""
    if not version.whole_bytes:
        return store.read(version.bundle)
    whole = BundleFile(fetch_bundle(store, version)).whole()
    return Content(len(whole), iter([whole]))


def copy_whole(store: Store, model: Model, target: Path) -> None:
    if (file := BundleFile(fetch_bundle(store, model))).is_split:
        write_atomically(target, file.whole())
    else:
        store.copy_out(model.bundle, target)
