"""The artifact store: checkpoints, pictures, logs and model files, each under a key."""

import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from tercel_core.errors import Unavailable
from tercel_core.files import link_or_copy, visible_files, write_atomically
from tercel_core.state.storage.keys import no_artifact

CHUNK_BYTES = 2**18


@dataclass(frozen=True)
class Content:
    size: int
    chunks: Iterator[bytes]

    def whole(self) -> bytes:
        return b"".join(self.chunks)


class Store(ABC):
    """Work is written to a local folder. A store that lies elsewhere is sent copies of it."""

    root: Path

    def path(self, key: str) -> Path:
        """Where this machine writes the key."""
        return self.root / key

    @abstractmethod
    def location(self, key: str) -> str:
        """Where a user finds the key."""

    @abstractmethod
    def sizes(self, folder: str) -> dict[str, int]:
        """The files under a key, by their names within it."""

    @abstractmethod
    def read(self, key: str) -> Content: ...

    @abstractmethod
    def fetch(self, key: str, beside: Collection[str] = ()) -> Path:
        """A local file to read, for a key whose content never changes.

        The keys `beside` it are made local too, at the same relative places.
        """

    @abstractmethod
    def copy_out(self, key: str, target: Path) -> None: ...

    @abstractmethod
    def put(self, source: Path, key: str) -> None: ...

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def remove(self, folder: str) -> None: ...

    @abstractmethod
    def require_writable(self) -> None: ...

    def write(self, key: str, content: bytes) -> None:
        write_atomically(self.path(key), content)
        self.put(self.path(key), key)
        self.release(key)

    def usage(self, *folders: str) -> Iterator[tuple[str, int]]:
        """Each key under these folders, with the bytes that it adds to those before it."""
        for folder in folders:
            yield from ((f"{folder}/{name}", size) for name, size in self.sizes(folder).items())

    def abort_stale_uploads(self, before: datetime) -> None:  # noqa: B027
        """Of a process that was killed while it sent a large file."""

    def require_reachable(self) -> None:
        self.sizes("none")

    def create(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)

    def sender(self, folder: str) -> Callable[[], None]:
        """A function that brings the store up to date with this machine's copy of a folder."""
        return lambda: None

    def release(self, key: str) -> None:  # noqa: B027
        """Drop this machine's copy, where the store has another."""

    def working_copies(self, pattern: str) -> list[str]:
        """The keys that `release` would free."""
        return []


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root

    def location(self, key: str) -> str:
        return str(self.path(key))

    def sizes(self, folder: str) -> dict[str, int]:
        return {name: stat.st_size for name, stat in visible_files(self.path(folder)).items()}

    def usage(self, *folders: str) -> Iterator[tuple[str, int]]:
        seen = set()
        for folder in folders:
            for name, stat in visible_files(self.path(folder)).items():
                yield f"{folder}/{name}", 0 if stat.st_ino in seen else stat.st_size
                if stat.st_nlink > 1:
                    seen.add(stat.st_ino)

    def read(self, key: str) -> Content:
        try:
            file = self.fetch(key).open("rb")
        except FileNotFoundError:
            raise no_artifact(key) from None
        size = os.fstat(file.fileno()).st_size
        return Content(size, _chunks(file, size))

    def fetch(self, key: str, beside: Collection[str] = ()) -> Path:
        if self.path(key).is_symlink() or not self.path(key).is_file():
            raise no_artifact(key)
        return self.path(key)

    def copy_out(self, key: str, target: Path) -> None:
        try:
            link_or_copy(self.path(key), target)
        except FileNotFoundError:
            raise no_artifact(key) from None

    def put(self, source: Path, key: str) -> None:
        if source != self.path(key):
            link_or_copy(source, self.path(key))

    def delete(self, key: str) -> None:
        self.path(key).unlink(missing_ok=True)

    def remove(self, folder: str) -> None:
        shutil.rmtree(self.path(folder), ignore_errors=True)

    def require_writable(self) -> None:
        try:
            self.create()
            with tempfile.TemporaryFile(dir=self.root, prefix=".", buffering=0) as probe:
                probe.write(b"0")
        except OSError as error:
            raise Unavailable(
                "storage_unavailable",
                f"The artifact store cannot be written ({error.strerror}). Check "
                "TERCEL_STORAGE_URL and its disk.",
            ) from None


def _chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    """No more than `size`, as a log grows while it is read."""
    with file:
        while chunk := file.read(min(CHUNK_BYTES, size - file.tell())):
            yield chunk
