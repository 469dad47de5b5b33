"""Decoded arrays on disk, mapped into memory, so that no epoch decodes a file again."""

import json
import math
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
from filelock import FileLock

from tercel_core.context import RunContext
from tercel_core.files import atomic_path, evict_oldest, fingerprint
from tercel_core.hardware import cpu_count
from tercel_core.parallel import map_ahead

Item = TypeVar("Item")
Record = tuple[np.ndarray, ...]
# Raise this when decoding or the file's layout changes, so that old files are not used.
CACHE_VERSION = 1
ALIGNMENT = 8
INDEX_LENGTH = struct.Struct("<Q")


class ArrayCache:
    """A read-only list of records. The file holds the arrays, a JSON index, and its length."""

    def __init__(self, path: Path) -> None:
        self._bytes = np.asarray(np.memmap(path, np.uint8, "r"))
        (length,) = INDEX_LENGTH.unpack(self._bytes[-INDEX_LENGTH.size :].tobytes())
        index = self._bytes[-INDEX_LENGTH.size - length : -INDEX_LENGTH.size]
        self._index: list[list[tuple[int, str, list[int]]]] = json.loads(index.tobytes())

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, position: int) -> Record:
        return tuple(
            np.frombuffer(self._bytes, dtype, math.prod(shape), offset).reshape(shape)
            for offset, dtype, shape in self._index[position]
        )


def cached(
    items: Sequence[Item],
    decode: Callable[[Item], Record],
    key: object,
    context: RunContext,
    threads: int | None = None,
) -> ArrayCache:
    """The decoded items. `key` must hold their content hashes and every setting of `decode`."""
    path = context.cache_folder / f"{fingerprint([CACHE_VERSION, key])}.arrays"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        with suppress(OSError, ValueError, struct.error):  # Absent or damaged: build it.
            cache = ArrayCache(path)
            path.touch()
            return cache
        for abandoned in path.parent.glob(f".{path.name}.*.tmp"):
            abandoned.unlink()
        records = map_ahead(decode, items, cpu_count() if threads is None else threads)
        _write(path, context.track("caching", records, len(items)))
        cache = ArrayCache(path)
    evict_oldest(path.parent.glob("*.arrays"), path, context.cache_limit_bytes)
    return cache


def _write(path: Path, records: Iterable[Record]) -> None:
    index = []
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        for record in records:
            entries = []
            for array in record:
                file.write(bytes(-file.tell() % ALIGNMENT))
                entries.append((file.tell(), array.dtype.str, array.shape))
                file.write(array.tobytes())
            index.append(entries)
        encoded = json.dumps(index).encode()
        file.write(encoded + INDEX_LENGTH.pack(len(encoded)))
