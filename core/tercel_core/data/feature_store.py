"""A frozen backbone's output for each image, kept in the cache for every later job."""

import os
import threading
from collections.abc import Callable

import numpy as np

from tercel_core.context import Workspace
from tercel_core.data.cache import ROOM_STEP
from tercel_core.data.cache_space import CacheSpace
from tercel_core.files import fingerprint

# Raise this when decoding or a backbone's pass changes, so that old features are not used.
FEATURES_VERSION = 1


class FeatureStore:
    """One file for each name, which is a sample's digest and a view. Threads may share it.

    `key` must hold the weights' digest and every setting that shapes the features.
    """

    def __init__(self, key: object, context: Workspace) -> None:
        self._context, self._space = context, CacheSpace(context)
        self._folder = self._space.root / f"{fingerprint([FEATURES_VERSION, key])}.features"
        context.holds.append(
            self._space.hold(self._folder, lambda: self._folder.mkdir(exist_ok=True))
        )
        self._room, self._is_full, self._counting = 0, False, threading.Lock()

    def __contains__(self, name: str) -> bool:
        return (self._folder / f"{name}.npy").exists()

    def get(self, name: str, is_mapped: bool = False) -> np.ndarray | None:
        """Files are not synced, so a power cut may leave one short. It is then made again.

        A mapped array is read only where it is used, but keeps its file open.
        """
        path = self._folder / f"{name}.npy"
        try:
            return np.asarray(np.load(path, mmap_mode="r" if is_mapped else None))
        except (ValueError, EOFError):
            path.unlink(missing_ok=True)
        except FileNotFoundError:
            pass
        return None

    def put(self, name: str, array: np.ndarray) -> None:
        if not self._take_room(array.nbytes):
            return
        temporary = self._folder / f".{os.getpid()}-{threading.get_ident()}.npy"
        try:
            np.save(temporary, array)
            temporary.replace(self._folder / f"{name}.npy")
        finally:
            temporary.unlink(missing_ok=True)

    def _take_room(self, wanted: int) -> bool:
        with self._counting:
            if wanted > self._room and not self._is_full:
                step = min(self._context.cache_limit_bytes * ROOM_STEP[0], ROOM_STEP[1])
                self._room = max(wanted, int(step))
                if not self._space.make_room(self._room):
                    self._is_full = True
                    self._context.warn(
                        "cache_too_small",
                        "The cache has no room for all features. The others are computed each "
                        "time, which is slower. Raise TERCEL_CACHE_GB.",
                    )
            self._room -= wanted
            return not self._is_full

    def kept(self, name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        if (array := self.get(name, is_mapped=True)) is None:
            self.put(name, array := np.ascontiguousarray(make()))
        return array
