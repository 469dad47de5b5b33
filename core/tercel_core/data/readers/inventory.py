"""A data set's files, with the views of them that many readers need, each made once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from tercel_core.data.decoding.volumes import without_data_files
from tercel_core.data.readers.image_index import ImageIndex
from tercel_core.data.walk import File
from tercel_core.spec.dataset import DatasetSpec

Item = TypeVar("Item")
Result = TypeVar("Result")
PICTURE_SUFFIXES = {
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif",
    ".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".heic", ".heif", ".mpo",
}  # fmt: skip


class Inventory(list[File]):
    """It must not be changed once a view has been asked for."""

    @classmethod
    def of(cls, files: list[File]) -> "Inventory":
        return files if isinstance(files, Inventory) else cls(files)

    @cached_property
    def images(self) -> list[File]:
        """All that may be an image or a volume."""
        return without_data_files([file for file in self if not file.is_document])

    @cached_property
    def pictures(self) -> list[File]:
        """The images that are named as such."""
        return [file for file in self.images if file.suffix in PICTURE_SUFFIXES]

    @cached_property
    def finder(self) -> ImageIndex:
        return ImageIndex(self)

    @cached_property
    def by_suffix(self) -> dict[str, list[File]]:
        found = defaultdict(list)
        for file in self:
            found[file.suffix].append(file)
        return dict(found)

    def ending(self, *suffixes: str) -> list[File]:
        return [file for suffix in suffixes for file in self.by_suffix.get(suffix, ())]

    def once(self, work: Callable[..., Result], *arguments: Hashable) -> Result:
        """`work(self, *arguments)`, kept for the next reader that asks."""
        results: dict[Hashable, Any] = vars(self).setdefault("_results", {})
        if (key := (work, arguments)) not in results:
            results[key] = work(self, *arguments)
        result: Result = results[key]
        return result


class Key:
    """A data set's spec as an argument for `once`. Its `format` makes no difference."""

    def __init__(self, dataset: DatasetSpec) -> None:
        self.dataset, self._text = dataset, dataset.model_dump_json(exclude={"format"})

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and self._text == other._text


def spread(items: Sequence[Item], most: int) -> Sequence[Item]:
    """A few, from all parts of the list."""
    count = min(most, len(items))
    return [items[n * len(items) // count] for n in range(count)]
