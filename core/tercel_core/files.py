"""Files that several processes share, written so that a crash leaves none half done."""

import hashlib
import json
import os
import shutil
import stat
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and put it in place of `path` once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        _sync(temporary)
        temporary.replace(path)
        _sync(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def link_or_copy(source: Path, target: Path) -> None:
    """Give a file a second name that outlives the first. Safe as files are replaced, not edited."""
    with atomic_path(target) as temporary:
        try:
            os.link(source, temporary)
        except OSError:
            shutil.copyfile(source, temporary)


def visible_files(folder: Path) -> dict[str, os.stat_result]:
    """The folder's files by relative name, but for hidden ones, which are temporary."""
    found = {}
    for parent, inner, names in os.walk(folder):
        inner[:] = [name for name in inner if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            with suppress(FileNotFoundError):
                if stat.S_ISREG((facts := path.lstat()).st_mode):
                    found[path.relative_to(folder).as_posix()] = facts
    return dict(sorted(found.items()))


def evict_oldest(files: Iterable[Path], spared: Collection[Path], limit_bytes: int) -> None:
    """Remove the least recently used. A process that has one open or mapped goes on reading it."""
    with suppress(FileNotFoundError):  # Another process is evicting too.
        used = 0
        for path in sorted(files, key=lambda path: -path.stat().st_mtime):
            used += path.stat().st_size
            if used > limit_bytes and path not in spared:
                path.unlink()


def fingerprint(value: object) -> str:
    """A stable key for any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
