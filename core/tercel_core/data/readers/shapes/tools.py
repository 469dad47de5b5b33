"""What the readers of labelling tools' exports share."""

import json
from collections.abc import Callable
from typing import Any

from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.shapes.shape_sets import MALFORMED, TASKS, ShapeSet
from tercel_core.data.readers.text import read_text, start_of
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec

LARGEST_EXPORT = 2**30
# With more files of a suffix than this, each is about one image.
MOST_EXPORTS = 50
# Adds a file's items to the set. The last argument is `dataset.label_column`.
Parse = Callable[[File, ShapeSet, str | None], None]


def tool_reader(
    format: str, summary: str, find: Callable[[Inventory], list[File]], parse: Parse
) -> Reader:
    def parsed(files: Inventory, label_field: str | None) -> ShapeSet:
        found = ShapeSet(format, files.finder)
        if not (exports := files.once(find)):
            raise InvalidInput("no_annotations", f"There is no {summary}. Check dataset.format.")
        for file in exports:
            try:
                parse(file, found, label_field)
            except MALFORMED as error:
                raise InvalidInput(
                    "unreadable_annotations",
                    f"{file.name} is not valid {summary} ({error!r:.200}). Export it again.",
                ) from None
        return found

    def claim(files: Inventory, spec: DatasetSpec) -> Claim | None:
        if not (exports := files.once(find)):
            return None
        try:
            return files.once(parsed, spec.label_column).claim(exports)
        except InvalidInput:
            return Claim(exports)

    def read(files: Inventory, spec: DatasetSpec, task: str) -> Manifest[Any]:
        return files.once(parsed, spec.label_column).manifest(task)

    return Reader(format, summary, TASKS, claim, read, refines=("label_table", "tag_table"))


def exports_with(files: Inventory, suffix: str, is_marked: Callable[[str], object]) -> list[File]:
    """The files for many images whose start has a tool's marks."""
    found = files.ending(suffix)
    if len(found) > MOST_EXPORTS:
        found = [file for file in found if not files.finder.any_named(file.parts[-1])]
    return [file for file in found[:MOST_EXPORTS] if is_marked(start_of(file))]


def read_json(file: File) -> Any:
    return json.loads(read_text(file, LARGEST_EXPORT))
