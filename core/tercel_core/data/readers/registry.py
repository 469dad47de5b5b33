"""The installed readers. A module has one as `READER`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from tercel_core.data.manifest import Manifest
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.plugins import registered
from tercel_core.spec.dataset import DatasetSpec


@dataclass(frozen=True)
class Reader:
    task: str
    formats: tuple[str, ...]
    recognises: Callable[[list[File]], bool]
    read: Callable[[list[File], DatasetSpec], Manifest[Any]]


@cache
def readers_for(task: str | None) -> list[Reader]:
    modules = map(import_module, registered("tercel.readers", __package__).values())
    readers = (module.READER for module in modules if hasattr(module, "READER"))
    return [reader for reader in readers if task in (None, reader.task)]


def task_of(files: list[File]) -> str:
    tasks = sorted({reader.task for reader in readers_for(None) if reader.recognises(files)})
    if len(tasks) > 1:
        raise InvalidInput(
            "ambiguous_layout",
            f"The data set has labels for {' and for '.join(tasks)}, and a job learns one kind. "
            "Choose it in the spec's task.",
        )
    return tasks[0] if tasks else "classification"


def read_as(task: str, files: list[File], dataset: DatasetSpec) -> Manifest[Any]:
    """Where no other reader recognises the files, the task's first says what it expects."""
    first, *others = readers_for(task)
    return next((r for r in others if r.recognises(files)), first).read(files, dataset)
