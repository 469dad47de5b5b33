"""Makes a folder one file to upload."""

import io
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tercel_core.errors import InvalidInput


class Counted(io.BufferedReader):
    """A file that tells what share of it has been read."""

    def __init__(self, path: Path, on_progress: Callable[[float], object] | None) -> None:
        super().__init__(io.FileIO(path))
        self._size, self._on_progress = max(1, path.stat().st_size), on_progress

    def read(self, size: int | None = -1, /) -> bytes:
        content = super().read(size)
        if self._on_progress:
            self._on_progress(self.tell() / self._size)
        return content


@contextmanager
def packed(
    path: Path, on_progress: Callable[[float], object] | None
) -> Iterator[tuple[str, IO[bytes]]]:
    name = path.resolve().name.encode(errors="replace").decode()
    with tempfile.TemporaryDirectory(prefix="tercel-upload-") as scratch:
        try:
            if path.is_dir():
                _zip(path, path := Path(scratch, "upload.zip"))
                name += ".zip"
            file = Counted(path, on_progress)
        except (OSError, UnicodeError) as error:
            raise InvalidInput(
                "cannot_upload",
                f"{name} could not be packed: {error}. Check that its files can be read and have "
                "UTF-8 names, and that TMPDIR has room for a copy.",
            ) from None
        with file:
            yield name, file


def _zip(folder: Path, target: Path) -> None:
    """Stored, as images are compressed already. Links are followed; hidden files stay behind."""

    def add(current: Path, above: frozenset[Path]) -> None:
        for entry in sorted(e for e in current.iterdir() if not e.name.startswith(".")):
            if entry.is_file():
                archive.write(entry, entry.relative_to(folder))
            elif entry.is_dir() and entry.resolve() not in above:
                add(entry, above | {entry.resolve()})

    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        add(folder, frozenset({folder.resolve()}))
