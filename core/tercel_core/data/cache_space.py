"""The cache folder's entries and its size limit, shared by all processes of a machine.

An entry in use is held by a shared lock. Only entries that nobody holds are ever removed.
"""

import fcntl
import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tercel_core.context import Workspace
from tercel_core.errors import Interrupted
from tercel_core.files import visible_files, write_atomically

LOCKS = "locks"
# The file that marks a folder as complete, and holds its size.
SIZE_FILE = ".size"


class Hold:
    """Keeps an entry for as long as this object lives."""

    def __init__(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        os.utime(path)


class CacheSpace:
    def __init__(self, context: Workspace) -> None:
        self._context, self.root = context, context.cache_folder
        (self.root / LOCKS).mkdir(parents=True, exist_ok=True)
        self._counting = FileLock(self.root / LOCKS / "all")

    def hold(self, path: Path, create: Callable[[], object] = lambda: None) -> Hold:
        with self._counting:
            create()
            return Hold(path)

    @contextmanager
    def building(self, name: str) -> Iterator[None]:
        """Whoever comes second waits, and then finds the entry built."""
        lock = FileLock(self.root / LOCKS / name)
        while not lock.is_locked:
            with suppress(Timeout):
                lock.acquire(timeout=1)
            if not lock.is_locked:
                self._context.report(self._context.progress.phase)
                if self._context.interrupt.is_set():
                    raise Interrupted
        try:
            yield
        finally:
            lock.release()

    def make_room(self, wanted: int, then: Callable[[], object] = lambda: None) -> bool:
        """Evict the least recently used until so many more bytes fit, and if they do, take them."""
        with self._counting:
            entries = []
            for path in self.root.iterdir():
                with suppress(FileNotFoundError):
                    if path.name != LOCKS and not path.name.startswith("."):
                        entries.append((path.stat().st_mtime, path, _size(path)))
            excess = wanted + sum(size for _, _, size in entries) - self._context.cache_limit_bytes
            for _, path, size in sorted(entries):
                if (excess > 0 or path.suffix == ".partial") and _removed_if_free(path):
                    excess -= size
            if excess <= 0:
                then()
            return excess <= 0

    def folder(self, name: str, fill: Callable[[Path], object]) -> Path:
        """A folder that `fill` writes once. It is held for the run, even if it passes the limit."""
        path = self.root / f"{name}.files"
        with self.building(name):
            self._context.holds.append(self.hold(path, lambda: path.mkdir(exist_ok=True)))
            if not (path / SIZE_FILE).exists():
                _empty(path)  # A process was killed while filling it.
                try:
                    fill(path)
                except BaseException:
                    _empty(path)
                    raise
                os.sync()
                write_atomically(path / SIZE_FILE, str(_size(path)).encode())
                self.make_room(0)
        return path

    def has_folder(self, name: str) -> bool:
        return (self.root / f"{name}.files" / SIZE_FILE).exists()

    def recall(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            os.utime(self.root / name)
            return (self.root / name).read_bytes()
        return None

    def keep(self, name: str, content: bytes) -> None:
        self.make_room(len(content), lambda: write_atomically(self.root / name, content))


def _size(path: Path) -> int:
    if not path.is_dir():
        return path.stat().st_size
    with suppress(FileNotFoundError, ValueError):
        return int((path / SIZE_FILE).read_text())
    return sum(stat.st_size for stat in visible_files(path).values())


def _removed_if_free(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if path.is_dir():
            (path / SIZE_FILE).unlink(missing_ok=True)
            shutil.rmtree(path)
        else:
            path.unlink()
    except (BlockingIOError, FileNotFoundError):
        return False
    finally:
        os.close(descriptor)
    return True


def _empty(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
