"""Features by their samples' digests, on disk, so that memory does not grow with a data set."""

import os
import tempfile
import weakref
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import torch
from torch import Tensor

MOST_BYTES = 2**28


class FeatureFile:
    """An unlinked temporary file, so that it is freed however the process ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[str, int] = {}
        self._row_bytes = 0

    def __contains__(self, digest: str) -> bool:
        return digest in self._offsets

    def __getitem__(self, digest: str) -> Tensor:
        row = os.pread(self._file.fileno(), self._row_bytes, self._offsets[digest])
        return torch.frombuffer(bytearray(row), dtype=torch.float32)

    def add(self, digests: Sequence[str], features: Tensor) -> None:
        """Keep those that there is room for."""
        for digest, row in zip(digests, features.float().cpu().numpy(), strict=True):
            if digest not in self and (end := self._file.tell()) + row.nbytes <= MOST_BYTES:
                self._row_bytes = self._file.write(row.tobytes())
                self._offsets[digest] = end
        self._file.flush()

    @cached_property
    def _file(self) -> BinaryIO:
        self._folder.mkdir(parents=True, exist_ok=True)
        file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
