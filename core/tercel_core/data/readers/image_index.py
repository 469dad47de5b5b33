"""Finds the image that an annotation means, by names only and never outside the data set."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from tercel_core.data.walk import File, split_in


def parts_of(path: str) -> tuple[str, ...]:
    """A path as any machine may have written it, in lower case and without its ups and dots."""
    parts = re.split(r"[/\\]", unicodedata.normalize("NFC", path).strip().strip('"').lower())
    return tuple(part for part in parts if part not in ("", ".", "..")) or ("",)


def stem_of(name: str) -> str:
    return (name.rpartition(".")[0] or name).lower()


def shared_length(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0].lower() == pair[1].lower(), pairs))


class ImageIndex:
    def __init__(self, files: list[File]) -> None:
        self.images = [file for file in files if not file.is_document]
        self._by_stem: dict[str, list[File]] = defaultdict(list)
        for image in self.images:
            for stem in _stems(image.parts[-1]):
                self._by_stem[stem].append(image)
                self._by_stem[f"{'/'.join(image.parts[-2:-1]).lower()}/{stem}"].append(image)

    def any_named(self, path: str) -> File | None:
        return next(iter(self._candidates(parts_of(path))), None)

    def find(self, path: str, named_in: File) -> File | None:
        """Of the images of that name, the one whose folders agree best. None if two do equally."""
        parts = parts_of(path)
        if len(found := self._candidates(parts)) == 1:
            return found[0]
        split = split_in(named_in.parts)

        def likeness(image: File) -> tuple[int, ...]:
            folders = image.parts[:-1]
            return (
                shared_length(parts[-2::-1], folders[::-1]),
                split_in(folders) == split,
                shared_length(named_in.parts[:-1], folders),
                shared_length(named_in.parts[-2::-1], folders[::-1]),
                image.parts[-1].lower() == parts[-1],
            )

        ranked = sorted(found, key=likeness, reverse=True)
        is_tie = len(ranked) > 1 and likeness(ranked[0]) == likeness(ranked[1])
        return None if is_tie or not ranked else ranked[0]

    def _candidates(self, parts: tuple[str, ...]) -> list[File]:
        """Those in a folder of the same name come first, as every class may have a 1.jpg."""
        has_suffix = parts[-1].rpartition(".")[2].isalnum()
        for stem in (parts[-1], stem_of(parts[-1]))[: 1 + has_suffix]:
            if stem in self._by_stem:
                in_folder = self._by_stem.get(f"{parts[-2]}/{stem}") if parts[1:] else None
                return in_folder or self._by_stem[stem]
        return []


def _stems(name: str) -> set[str]:
    return {stem_of(name), stem_of(name).removesuffix(".nii")}
