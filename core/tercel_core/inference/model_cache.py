"""Loaded models, within a bound on their weights' memory."""

import threading
from pathlib import Path

from tercel_core.inference.predictor import Predictor
from tercel_core.inference.runtimes import ActiveCalls


class ModelCache:
    """A bundle's file never changes, so its path is its key. The latest model always stays."""

    def __init__(self, device: str, limit_bytes: int) -> None:
        self._device, self._limit, self.calls = device, limit_bytes, ActiveCalls()
        self._by_last_use: dict[Path, Predictor] = {}
        self._ordering, self._loading = threading.Lock(), threading.Lock()

    def get(self, bundle: Path) -> Predictor:
        """While one thread loads a model, others go on using those that are loaded."""
        if found := self._touched(bundle):
            return found
        with self._loading:
            if found := self._touched(bundle):
                return found
            fresh = Predictor(bundle, self._device, self.calls)
            with self._ordering:
                loaded = {path: p for path, p in self._by_last_use.items() if path.exists()}
                self._by_last_use = loaded | {bundle: fresh}
        self.trim()
        return fresh

    def trim(self) -> None:
        with self._ordering:
            loaded = self._by_last_use
            while len(loaded) > 1 and sum(p.size_in_bytes for p in loaded.values()) > self._limit:
                del loaded[next(iter(loaded))]

    def _touched(self, bundle: Path) -> Predictor | None:
        with self._ordering:
            if found := self._by_last_use.pop(bundle, None):
                self._by_last_use[bundle] = found
            return found
