"""Gathers served images' signatures in memory, and stores them apart from any request."""

import threading
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from tercel_api.serving.messages import Answers
from tercel_core.analysis.drift import REFERENCE, WINDOW
from tercel_core.errors import NotFound
from tercel_core.inference.bundle_file import OF_THE_TASK, BundleFile
from tercel_core.state import drift_windows
from tercel_core.state.models.registry import ModelSource
from tercel_core.state.service import Service

SECONDS_BETWEEN_WRITES = 3


class DriftMonitor:
    def __init__(self, service: Service) -> None:
        self._service, self._due = service, 0.0
        self._waiting: dict[ModelSource, deque[bytes]] = {}
        self._noting, self._storing = threading.Lock(), threading.Lock()

    def note(self, source: ModelSource, answers: Answers) -> None:
        if source.version:
            with self._noting:
                recent = self._waiting.setdefault(source, deque(maxlen=WINDOW))
                recent.extend(each.signature for each in answers.observations.values())

    def __call__(self) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + SECONDS_BETWEEN_WRITES
            self.store()

    def store(self) -> None:
        """Signatures that cannot be stored are dropped, as the next requests replace them."""
        with self._storing:
            with self._noting:
                waiting, self._waiting = self._waiting, {}
            for source, signatures in waiting.items():
                if (reference := self.reference(source.bundle)) is not None:
                    with self._service.database.write() as session:
                        drift_windows.extend(session, source.job_id, signatures, reference)

    def reference(self, bundle: str) -> np.ndarray | None:
        with suppress(NotFound):  # The version has been deleted, or its file replaced.
            return _reference_in(self._service.store.fetch(bundle))
        return None


@lru_cache(maxsize=64)
def _reference_in(bundle: Path) -> np.ndarray | None:
    file, name = BundleFile(bundle), OF_THE_TASK + REFERENCE
    return file.attached(name) if name in file.attached_names() else None
