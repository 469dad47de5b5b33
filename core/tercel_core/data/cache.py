"""Decoded arrays on disk, mapped into memory, so that no epoch decodes a file again."""

import json
import math
import os
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tercel_core.context import Workspace
from tercel_core.data.cache_space import CacheSpace, Hold
from tercel_core.files import fingerprint
from tercel_core.hardware import cpu_count
from tercel_core.parallel import map_ahead

Item = TypeVar("Item")
Record = tuple[np.ndarray, ...]
# Raise this when decoding or the file's layout changes, so that old files are not used.
CACHE_VERSION = 3
ALIGNMENT = 8
INDEX_LENGTH = struct.Struct("<Q")
INDEX_BYTES_PER_ARRAY = 64
# Room is asked for in steps of this share of the limit, and at most this many bytes.
ROOM_STEP = (1 / 32, 2**28)


class ArrayCache:
    """A read-only list of records. The file holds the arrays, a JSON index, and its length.

    Those for which the cache had no room are decoded whenever they are asked for.
    """

    def __init__(
        self, path: Path, hold: Hold, items: Sequence[Any], decode: Callable[[Any], Record]
    ) -> None:
        self._hold, self._items, self._decode = hold, items, decode
        self._bytes = np.asarray(np.memmap(path, np.uint8, "r"))
        (length,) = INDEX_LENGTH.unpack(self._bytes[-INDEX_LENGTH.size :].tobytes())
        index = self._bytes[-INDEX_LENGTH.size - length : -INDEX_LENGTH.size]
        content = json.loads(index.tobytes())
        self._index: list[list[tuple[int, str, list[int]]]] = content["records"]
        self.stored, self.built_within = len(self._index), content["limit"]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, position: int) -> Record:
        if position >= self.stored:
            return self._decode(self._items[position])
        return tuple(
            np.frombuffer(self._bytes, dtype, math.prod(shape), offset).reshape(shape)
            for offset, dtype, shape in self._index[position]
        )


def cached(
    items: Sequence[Item],
    decode: Callable[[Item], Record],
    key: object,
    context: Workspace,
    threads: int | None = None,
) -> ArrayCache:
    """The decoded items. `key` must hold their content hashes and every setting of `decode`."""
    space, name = CacheSpace(context), fingerprint([CACHE_VERSION, key])
    path, limit, cache = space.root / f"{name}.arrays", context.cache_limit_bytes, None
    with space.building(name):
        with suppress(OSError, ValueError, KeyError, TypeError, struct.error):  # Absent or damaged.
            cache = ArrayCache(path, space.hold(path), items, decode)
        if cache is None or (cache.stored < len(items) and cache.built_within < limit):
            cache, partial_file = None, path.with_suffix(".partial")
            hold = space.hold(partial_file, partial_file.touch)
            threads = cpu_count() if threads is None else threads
            try:
                with closing(map_ahead(decode, items, threads)) as records:
                    tracked = context.track("caching", records, len(items))
                    _write(partial_file, tracked, space, limit)
                partial_file.replace(path)
            finally:
                partial_file.unlink(missing_ok=True)
            cache = ArrayCache(path, hold, items, decode)
    if cache.stored < len(items):
        context.warn(
            "cache_too_small",
            f"The cache has room for {cache.stored} of {len(items)} samples. The others are "
            "decoded each time, which is slower. Raise TERCEL_CACHE_GB.",
        )
    return cache


def _write(path: Path, records: Iterable[Record], space: CacheSpace, limit: int) -> None:
    """The file is made as long as the room that it was given, so that others count that too."""
    index, room, needed = [], 0, INDEX_BYTES_PER_ARRAY
    step = int(min(limit * ROOM_STEP[0], ROOM_STEP[1]))
    with path.open("wb") as file:
        for record in records:
            needed += sum(array.nbytes + ALIGNMENT + INDEX_BYTES_PER_ARRAY for array in record)
            if needed > room:
                more = max(step, needed - room)
                if not space.make_room(more, partial(file.truncate, room + more)):
                    break
                room += more
            entries = []
            for array in record:
                file.write(bytes(-file.tell() % ALIGNMENT))
                entries.append((file.tell(), array.dtype.str, array.shape))
                file.write(array.tobytes())
            index.append(entries)
        encoded = json.dumps({"records": index, "limit": limit}).encode()
        file.write(encoded + INDEX_LENGTH.pack(len(encoded)))
        file.truncate()
        os.fsync(file.fileno())
