"""The vectors of a data set's images, by digest, in one file that is read only where it is used."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from tercel_core.files import atomic_path

ROWS_AT_A_TIME = 8192


class VectorFile:
    """A NumPy array of records, ordered by digest. The vectors' field is named for their maker."""

    def __init__(self, path: Path | None) -> None:
        self._rows = np.load(path, mmap_mode="r") if path else np.zeros(0, _record("none", 1))
        self.maker: str = (self._rows.dtype.names or ())[1]
        self._digests = np.array(self._rows["digest"])

    def has(self, digests: Sequence[str]) -> np.ndarray:
        return np.isin(np.array(digests, "S32"), self._digests)

    def vectors(self, digests: Sequence[str]) -> np.ndarray:
        """It must have them all."""
        positions = self._digests.searchsorted(np.array(digests, "S32"))
        return np.asarray(self._rows[self.maker][positions], np.float32)

    def write_with(
        self, new: dict[str, np.ndarray], maker: str, width: int, kept: Collection[str], path: Path
    ) -> None:
        """A new file with these, and those of its own that are to be `kept`."""
        own = np.flatnonzero(np.isin(self._digests, np.array([*kept], "S32")))
        digests = np.r_[self._digests[own], np.array([*new], "S32")]
        places = digests.argsort().argsort()
        with atomic_path(path) as partial:
            rows = np.lib.format.open_memmap(partial, "w+", _record(maker, width), (len(digests),))
            for start in range(0, len(own), ROWS_AT_A_TIME):
                part = slice(start, min(len(own), start + ROWS_AT_A_TIME))
                rows[places[part]] = self._rows[own[part]]
            for place, record in zip(places[len(own) :], new.items(), strict=True):
                rows[place] = record
            rows.flush()


def _record(maker: str, width: int) -> np.dtype[np.void]:
    return np.dtype([("digest", "S32"), (maker, "f2", (width,))])
