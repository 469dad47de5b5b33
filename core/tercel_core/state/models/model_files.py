"""Gets the file that a model reference stands for."""

from collections.abc import Callable
from typing import TypeVar

from tercel_core.errors import NotFound
from tercel_core.state.models import registry
from tercel_core.state.service import Service

File = TypeVar("File")


def fetch_model(
    service: Service, reference: str, get: Callable[[str], File]
) -> tuple[registry.ModelSource, File]:
    """`get` is given the bundle's key, and again if a running job has just replaced that."""
    missing = None
    while True:
        with service.database.read() as session:
            source = registry.resolve(session, reference)
        if source == missing:
            raise NotFound("bundle_missing", f"The file of {reference} is gone. Restore a backup.")
        try:
            return source, get(source.bundle)
        except NotFound:
            missing = source
