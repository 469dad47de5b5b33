"""Queues predictions, and hands them to the inference process in batches, one for each core."""

import asyncio
import math
import time
from collections import deque
from dataclasses import dataclass, field, replace

from tercel_api.serving.admission import Admission
from tercel_api.serving.handle import Handle, ProcessLost
from tercel_api.serving.messages import Answers, Files, Wanted
from tercel_core.errors import TercelError, Unavailable
from tercel_core.hardware import cpu_count
from tercel_core.state.settings import Settings

# A GPU needs few threads to keep it busy, and gains more from large batches.
LANES_ON_A_GPU = 2
MOST_LANES = 32
BATCH_FILES = {"cpu": 4, "gpu": 32}
# Requests slower than this are not batched, as each would then wait for the others.
QUICK_SECONDS = 0.08
MOST_REMEMBERED = 256
RESTARTED = Unavailable(
    "predictor_restarted",
    "The inference process died or hung, and was restarted. Try again, with fewer or smaller "
    "files; if it repeats, check TERCEL_SERVE_DEVICE and the API's log.",
)


@dataclass(eq=False)
class Call:
    wanted: Wanted
    files: Files
    result: asyncio.Future[Answers] = field(default_factory=asyncio.Future)
    is_retry: bool = False


class InferencePool:
    def __init__(self, settings: Settings) -> None:
        self._settings, on_cpu = settings, settings.serve_device == "cpu"
        self._lanes = min(MOST_LANES, cpu_count()) if on_cpu else LANES_ON_A_GPU
        self._batch_files = BATCH_FILES["cpu" if on_cpu else "gpu"]
        self.admission = Admission(self._lanes, int(2 * settings.max_upload_mb * 2**20))
        self._waiting: deque[Call] = deque()
        self._arrival, self._loading = asyncio.Event(), asyncio.Lock()
        self._seconds_per_file: dict[Wanted, float] = {}
        self._warmed: dict[Wanted, asyncio.Task[None]] = {}
        self._handle: Handle | None = None
        if settings.serve_preload:
            self._process()
        self._tasks = [asyncio.create_task(self._work(lane)) for lane in range(self._lanes)]

    async def warm(self, wanted: Wanted) -> None:
        """Load a model on a spare lane, so that loaded models go on answering meanwhile."""
        wanted = replace(wanted, min_score=None, joins_files=False, previews=0, is_observed=True)
        self._process()
        if wanted not in self._warmed:
            if len(self._warmed) >= MOST_REMEMBERED:
                self._warmed, self._seconds_per_file = {}, {}
            self._warmed[wanted] = asyncio.create_task(self._load(wanted))
        try:
            await asyncio.shield(self._warmed[wanted])
        except TercelError:
            self._warmed.pop(wanted, None)
            raise

    async def predict(self, wanted: Wanted, files: Files) -> Answers:
        """If this is cancelled while it waits, its files are never looked at."""
        await self.warm(wanted)
        self._waiting.append(call := Call(wanted, files))
        self._arrival.set()
        try:
            return await call.result
        except asyncio.CancelledError:
            if call in self._waiting:
                self._waiting.remove(call)
            raise

    def end_if_frozen(self) -> None:
        if (handle := self._handle) and handle.watchdog.is_frozen_for(self._settings.lease_seconds):
            handle.kill()

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._handle:
            self._handle.close()

    def _process(self) -> Handle:
        if self._handle is None or not self._handle.is_alive:
            if self._handle:
                self._handle.close()
            self._handle, self._warmed = Handle(self._settings, self._lanes + 1), {}
        return self._handle

    async def _load(self, wanted: Wanted) -> None:
        async with self._loading:
            for _ in range(2):
                try:
                    await self._process().ask(self._lanes, wanted, [])
                    return
                except ProcessLost:
                    continue
        raise Unavailable(*RESTARTED.args)

    async def _work(self, lane: int) -> None:
        while True:
            while not self._waiting:
                self._arrival.clear()
                await self._arrival.wait()
            await self._serve(lane, self._next_batch())

    def _next_batch(self) -> list[Call]:
        """Batch only requests that are already waiting, and at most this lane's share of them."""
        batch = [first := self._waiting.popleft()]
        is_slow = self._seconds_per_file.get(first.wanted, 1) > QUICK_SECONDS
        if first.is_retry or first.wanted.joins_files or first.wanted.previews or is_slow:
            return batch
        room = min(self._batch_files, math.ceil((1 + len(self._waiting)) / self._lanes))
        room -= len(first.files)
        for call in [c for c in self._waiting if c.wanted == first.wanted and not c.is_retry]:
            if (room := room - len(call.files)) < 0:
                break
            self._waiting.remove(call)
            batch.append(call)
        return batch

    async def _serve(self, lane: int, batch: list[Call]) -> None:
        wanted, began = batch[0].wanted, time.monotonic()
        files = [file for call in batch for file in call.files]
        try:
            answers = await self._process().ask(lane, wanted, files)
        except Exception as error:
            self._fail(batch, error)
            return
        seconds = time.monotonic() - began
        self.admission.note(seconds / len(batch))
        if len(self._seconds_per_file) < MOST_REMEMBERED or wanted in self._seconds_per_file:
            self._seconds_per_file[wanted] = seconds / len(files)
        end = 0
        for call in batch:
            start, end = end, end + len(call.files)
            seen = {
                at - start: each for at, each in answers.observations.items() if start <= at < end
            }
            if not call.result.done():
                call.result.set_result(Answers(answers.runtime, answers.items[start:end], seen))

    def _fail(self, batch: list[Call], error: Exception) -> None:
        """One request may have been the cause, so the others get another try, each alone."""
        is_lost = isinstance(error, ProcessLost)
        for call in (call for call in batch if not call.result.done()):
            if not call.is_retry and (is_lost or len(batch) > 1):
                call.is_retry = True
                self._waiting.appendleft(call)
                self._arrival.set()
            else:
                call.result.set_exception(Unavailable(*RESTARTED.args) if is_lost else error)
