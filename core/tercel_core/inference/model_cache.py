"""Loaded models, within a bound on their weights' memory."""

from pathlib import Path

from tercel_core.inference.predictor import Predictor


class ModelCache:
    """A bundle's file never changes, so its path is its key. The latest model always stays."""

    def __init__(self, device: str, limit_bytes: int) -> None:
        self._device, self._limit = device, limit_bytes
        self._by_last_use: dict[Path, Predictor] = {}

    def get(self, bundle: Path) -> Predictor:
        loaded = self._by_last_use
        if bundle in loaded:
            loaded[bundle] = loaded.pop(bundle)
            return loaded[bundle]
        for superseded in [path for path in loaded if not path.exists()]:
            del loaded[superseded]
        loaded[bundle] = Predictor(bundle, self._device)
        while len(loaded) > 1 and sum(p.size_in_bytes for p in loaded.values()) > self._limit:
            del loaded[next(iter(loaded))]
        return loaded[bundle]
