"""The installed readers. A module has one as `READER`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput, did_you_mean
from tercel_core.plugins import registered
from tercel_core.spec.dataset import DatasetSpec

FOLDERS = ("classes", "masks", "shapes")


@dataclass(frozen=True)
class Claim:
    """A reader's word that the data set is in its format."""

    # The annotations, masks and tables that it accounts for.
    files: Sequence[File] = ()
    # What the labels are meant for, if that is not the reader's first task.
    task: str | None = None
    # Why this reading may be wrong. With a doubt, it is used only if `dataset.format` names it.
    doubt: str = ""
    # What the spec has to settle, in whole sentences. Until then, a named format alone is read.
    question: str = ""


@dataclass(frozen=True)
class Reader:
    format: str
    # It completes the sentence "The data set has ...".
    summary: str
    tasks: tuple[str, ...]
    # Called for every data set, so it goes by names and by a few of the files.
    claim: Callable[[Inventory, DatasetSpec], Claim | None]
    # The last argument is one of `tasks`.
    read: Callable[[Inventory, DatasetSpec, str], Manifest[Any]]
    # More general formats, which give way to this one where both claim a data set.
    refines: tuple[str, ...] = ()


@cache
def readers_for(task: str | None) -> list[Reader]:
    folders = (registered("tercel.readers", f"{__package__}.{folder}") for folder in FOLDERS)
    modules = map(import_module, dict.fromkeys(path for f in folders for path in f.values()))
    readers = (module.READER for module in modules if hasattr(module, "READER"))
    return [reader for reader in readers if task is None or task in reader.tasks]


def reader_named(format: str) -> Reader:
    readers = {reader.format: reader for reader in readers_for(None)}
    if format not in readers:
        raise InvalidInput(
            "unknown_format",
            f"dataset.format: there is no format {format!r}.{did_you_mean(format, readers)} "
            "GET /tasks lists each task's formats.",
        )
    return readers[format]
