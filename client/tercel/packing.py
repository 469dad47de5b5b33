"""Makes a folder one file to upload."""

import io
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tercel_core.errors import InvalidInput

DATA_SUFFIXES = {
    ".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif",
    ".nii", ".gz", ".npz", ".h5", ".parquet", ".zip", ".tar",
}  # fmt: skip
IMAGE_SUFFIXES = DATA_SUFFIXES - {".parquet", ".zip", ".tar"} | {".dcm", ".nrrd", ".mha", ""}
VIDEO_SUFFIXES = {
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".mpg", ".mpeg", ".mts", ".m2ts",
}  # fmt: skip
LEAST_SHARE = 0.2


class ProgressReader(io.BufferedReader):
    """A file that reports what share of it has been read."""

    def __init__(self, path: Path, on_progress: Callable[[float], object] | None) -> None:
        super().__init__(io.FileIO(path))
        self._size, self._on_progress = max(1, path.stat().st_size), on_progress

    def read(self, size: int | None = -1, /) -> bytes:
        content = super().read(size)
        if self._on_progress:
            self._on_progress(self.tell() / self._size)
        return content


def utf8_name(path: Path) -> str:
    return path.name.encode(errors="replace").decode()


@contextmanager
def packed(
    path: Path, on_progress: Callable[[float], object] | None
) -> Iterator[tuple[str, IO[bytes]]]:
    name = utf8_name(path.resolve())
    with tempfile.TemporaryDirectory(prefix="tercel-upload-") as scratch:
        try:
            if path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES:
                _zip(path, path := Path(scratch, "upload.zip"))
                name += ".zip"
            file = ProgressReader(path, on_progress)
        except (OSError, UnicodeError) as error:
            raise InvalidInput(
                "cannot_upload",
                f"{name} could not be packed: {error}. Check that its files can be read and have "
                "UTF-8 names, and that TMPDIR has room for a copy.",
            ) from None
        with file:
            yield name, file


def _zip(folder: Path, target: Path) -> None:
    """Without compression, as images are compressed already."""
    if folder.is_dir():
        files = list(_files(folder, frozenset({folder.resolve()})))
    else:
        files, folder = [folder], folder.parent
    images = sum(file.suffix.lower() in DATA_SUFFIXES | VIDEO_SUFFIXES for file in files)
    if not images or images < LEAST_SHARE * len(files):  # Do not upload a mistyped path.
        raise InvalidInput(
            "cannot_upload",
            f"Only {images} of the {len(files)} files in {folder} are named as images. If it is "
            "the data set, zip it and give the zip.",
        )
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for file in files:
            archive.write(file, file.relative_to(folder))


def _files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Links are followed, and hidden files are skipped."""
    for entry in sorted(entry for entry in folder.iterdir() if not entry.name.startswith(".")):
        if entry.is_file():
            yield entry
        elif entry.is_dir() and entry.resolve() not in above:
            yield from _files(entry, above | {entry.resolve()})


def images_in(folder: Path) -> list[Path]:
    """At any depth. DICOM files often have no suffix."""
    files = sorted(_files(folder, frozenset({folder.resolve()})))
    if not (images := [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]):
        raise InvalidInput("empty_dataset", f"{folder} holds no images. Check the path.")
    return images
