"""The files of a data set, without the litter that operating systems leave."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from tercel_core.errors import InvalidInput
from tercel_core.roots import is_inside
from tercel_core.spec.dataset import Split

LITTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin"}
NOT_IMAGES = {
    ".txt", ".md", ".rst", ".pdf", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml",
    ".html", ".py", ".ipynb", ".zip", ".tar", ".xlsx", ".docx", ".xmp", ".log", ".cache", ".names",
    ".data", ".parquet", ".ndjson", ".tgz", ".sh", ".toml", ".ini", ".cfg", ".cff", ".bib",
    ".geojson", ".xls", ".mat", ".pkl", ".pbtxt", ".tfrecord",
}  # fmt: skip
SPLIT_NAMES: dict[str, Split] = {
    "train": "train", "training": "train",
    "val": "val", "valid": "val", "validation": "val", "dev": "val",
    "test": "test", "testing": "test",
}  # fmt: skip


@dataclass(frozen=True)
class File:
    path: Path
    parts: tuple[str, ...]

    @property
    def name(self) -> str:
        """The path inside the data set."""
        return "/".join(self.parts)

    @cached_property
    def suffix(self) -> str:
        stem, dot, suffix = self.parts[-1].rpartition(".")
        return f".{suffix.lower()}" if dot and stem else ""

    @cached_property
    def is_document(self) -> bool:
        """Images are known by content, so only what is plainly something else is ruled out."""
        suffix = self.suffix
        stem = self.parts[-1].lower().removesuffix(suffix)
        return (
            suffix in NOT_IMAGES
            or stem.endswith(".tar")
            or (not suffix and stem in ("license", "licence", "readme"))
        )


def list_files(folder: Path, roots: list[Path] | None) -> list[File]:
    found = (File(Path(e.path), (*above, _printable(e.name))) for e, above in walk(folder, roots))
    return sorted(found, key=lambda file: file.parts)


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in LITTER


@lru_cache(maxsize=4096)
def split_named(folder: str) -> Split | None:
    return SPLIT_NAMES.get(re.sub(r"[-_ ]?(set|data)$", "", folder.lower()))


def split_in(names: Iterable[str]) -> Split | None:
    """The split that the last of these names to mention one does, as "instances_val2017" does."""
    words = [word for name in names for word in re.findall("[a-z]+", name.lower())]
    return next((SPLIT_NAMES[word] for word in reversed(words) if word in SPLIT_NAMES), None)


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts 2 before 10."""
    pieces = re.split(r"([0-9]{1,18})", name)
    return [(int(piece), piece) if i % 2 else (0, piece) for i, piece in enumerate(pieces)]


def walk(
    folder: Path, roots: list[Path] | None
) -> Iterator[tuple[os.DirEntry[str], tuple[str, ...]]]:
    """Each file, with the names of the folders above it. A link that loops is not followed."""
    waiting: list[tuple[Path, tuple[str, ...], set[Path]]] = [(folder, (), {folder.resolve()})]
    while waiting:
        folder, parts, above = waiting.pop()
        for entry in _entries(folder):
            if is_litter(entry.name):
                continue
            if entry.is_symlink() and not is_inside(Path(os.path.realpath(entry)), roots):
                raise InvalidInput(
                    "path_outside_data_roots",
                    f"{'/'.join((*parts, _printable(entry.name)))} is a link that leaves the data "
                    "roots. Copy the files in, or add its target with --data-root.",
                )
            if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):  # noqa: PTH112
                yield entry, parts
            elif (real := Path(entry.path).resolve()) not in above:
                waiting.append((Path(entry.path), (*parts, _printable(entry.name)), above | {real}))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError as error:
        raise InvalidInput(
            "unreadable_folder",
            f"{_printable(str(folder))} cannot be listed ({error.strerror}). Let the worker's "
            "user read it.",
        ) from None


def _printable(name: str) -> str:
    """One spelling for accents, and escapes for bytes that JSON and SQL cannot hold."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
