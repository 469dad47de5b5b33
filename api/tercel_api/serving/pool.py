"""Hands predictions to the inference process, and replaces that process when it dies."""

import asyncio
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tercel_api.serving import process
from tercel_core.errors import Unavailable
from tercel_core.state.settings import Settings

MOST_WAITING = 128
LONGEST_PREDICTION_SECONDS = 1800


class InferencePool:
    def __init__(self, settings: Settings) -> None:
        self._options = (settings.serve_device, int(settings.serve_cache_mb * 2**20))
        self.runtime = f"torch-fp32-{settings.serve_device}"
        self._waiting = 0
        # One request is in the process at a time, so a crash costs only the one that caused it.
        self._turn = asyncio.Lock()
        self._executor = self._start()

    @contextmanager
    def admitted(self) -> Iterator[None]:
        """A place in the queue, taken before the upload is read so that memory stays bounded."""
        if self._waiting >= MOST_WAITING:
            raise Unavailable("overloaded", "Too many predictions are waiting. Try again shortly.")
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1

    async def predict(
        self, bundle: Path, files: list[tuple[str, bytes]], min_score: float | None
    ) -> process.Answers:
        async with self._turn:
            try:
                future = self._executor.submit(process.predict, bundle, files, min_score)
            except BrokenExecutor:  # It died while idle, which is not this request's doing.
                self._restart()
                future = self._executor.submit(process.predict, bundle, files, min_score)
            try:
                return await asyncio.wait_for(
                    asyncio.wrap_future(future), LONGEST_PREDICTION_SECONDS
                )
            except (BrokenExecutor, TimeoutError, MemoryError):
                self._restart()
                raise Unavailable(
                    "predictor_restarted",
                    "The inference process died or hung, and was restarted. Try again, with fewer "
                    "or smaller files; if it repeats, check TERCEL_SERVE_DEVICE and the API's log.",
                ) from None

    def close(self) -> None:
        for child in multiprocessing.active_children():
            child.kill()
        self._executor.shutdown(cancel_futures=True)

    def _restart(self) -> None:
        self.close()
        self._executor = self._start()

    def _start(self) -> ProcessPoolExecutor:
        context = multiprocessing.get_context("spawn")
        executor = ProcessPoolExecutor(1, context, process.start, self._options)
        executor.submit(int)  # Starts the process now, so that no request waits for torch to load.
        return executor
