"""Tells, without opening a file, that it is as it was. What was learnt from it then still holds."""

import hashlib
import marshal
import os
import pickle
import time
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from tercel_core.context import Workspace
from tercel_core.data.cache_space import CacheSpace
from tercel_core.data.walk import walk
from tercel_core.files import fingerprint

# Raise this when what a check finds, or the form that it is kept in, changes.
CHECK_VERSION = 7
SECOND = 10**9
# A file's clock moves in ticks, so one that has just changed can change again and look the same.
FINE_TICK, COARSE_TICK = SECOND // 50, 2 * SECOND
Stamp = tuple[int, ...]


def stamp_of(paths: Iterable[Path | str]) -> Stamp | None:
    """None where it cannot be relied on. The change time is one that no program can set back."""
    stamp: Stamp = ()
    for path in paths:
        try:
            stat = os.stat(path)  # noqa: PTH116
        except OSError:
            return None
        changed = stat.st_ctime_ns
        if abs(time.time_ns() - changed) < (FINE_TICK if changed % SECOND else COARSE_TICK):
            return None
        stamp += (stat.st_ino, stat.st_size, stat.st_mtime_ns, changed)
    return stamp


def tree_stamp(path: Path, roots: list[Path] | None) -> str | None:
    """One stamp for a file, or for all in a folder, their names included."""
    entries = [(e.path, stamp_of([e.path])) for e, _ in walk(path, roots)] if path.is_dir() else []
    entries = sorted(entries) or [(str(path), stamp_of([path]))]
    if not all(stamp for _, stamp in entries):
        return None
    return hashlib.sha256(marshal.dumps(entries, 2)).hexdigest()


class Memo:
    """One value in the cache, which only Tercel writes."""

    def __init__(self, key: object, context: Workspace) -> None:
        self._space = CacheSpace(context)
        self._name = f"{fingerprint([CHECK_VERSION, _release(), key])}.memo"

    def read(self) -> Any:
        try:
            return pickle.loads(self._space.recall(self._name) or b"")
        except Exception:  # An absent or damaged value is only computed again.
            return None

    def write(self, value: object) -> None:
        self._space.keep(self._name, pickle.dumps(value, pickle.HIGHEST_PROTOCOL))


def _release() -> str:
    try:
        return version("tercel")
    except PackageNotFoundError:
        return "a checkout"
