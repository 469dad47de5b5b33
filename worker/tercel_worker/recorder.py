"""Stores a run's files and events from a thread, so that the loop never waits for either."""

import logging
import queue
import threading
from collections import deque
from collections.abc import Callable
from functools import partial

from tercel_core.errors import Unavailable
from tercel_core.spec import events
from tercel_core.spec.results import Candidate, scalars
from tercel_core.state.jobs.claims import Claim, ClaimLost
from tercel_core.state.jobs.recording import record
from tercel_core.state.storage.store import Store
from tercel_worker.retries import retry_outages

log = logging.getLogger("tercel")


class Recorder:
    def __init__(self, held: Claim, store: Store, on_claim_lost: Callable[[], object]) -> None:
        self._held, self._store, self._on_claim_lost = held, store, on_claim_lost
        self._send_files = store.sender(held.folder)
        self._log_key, self._log_sent = held.log_key, 0
        # None stands for no event: it has only the files sent.
        self._waiting: queue.Queue[events.Event | None] = queue.Queue()
        self._unrecorded: deque[events.Measured] = deque()
        self._failure: Exception | None = None
        self._phase = ""
        self._candidates: dict[int, str] = {}
        threading.Thread(target=self._write_for_ever, name="recorder", daemon=True).start()

    def __call__(self, event: events.Event) -> None:
        if self._failure:
            raise self._failure
        self._log(event)
        if isinstance(event, events.Measured):
            self._unrecorded.append(event)
        self._waiting.put(event)

    def unrecorded(self) -> list[events.Measured]:
        return list(self._unrecorded.copy())

    def flush(self) -> None:
        self._waiting.put(None)
        self._waiting.join()
        if failure := self._failure:
            self._failure = None
            raise failure

    def _write_for_ever(self) -> None:
        while True:
            batch = [self._waiting.get()]
            while not self._waiting.empty():
                batch.append(self._waiting.get())
            try:
                retry_outages(self._send)  # Files go before the rows that name them.
                retry_outages(partial(self._write, [event for event in batch if event]))
            except ClaimLost:  # Its worker may be frozen, and then nobody else ends the run.
                self._on_claim_lost()
            except Exception as error:
                self._failure = error
            for _ in batch:
                self._waiting.task_done()

    def _send(self) -> None:
        path = self._store.path(self._log_key)
        try:
            self._send_files()
            if path.exists() and (size := path.stat().st_size) != self._log_sent:
                self._store.put(path, self._log_key)
                self._log_sent = size
        except Unavailable as error:
            detail = f"The job's results had to wait. {error.detail}"
            self._write([events.Warned.of(error.code, detail)])
            raise

    def _write(self, batch: list[events.Event]) -> None:
        with self._held.locked() as (session, job):
            for event in batch:
                record(session, job, event)
        for _ in (event for event in batch if isinstance(event, events.Measured)):
            self._unrecorded.popleft()

    def _log(self, event: events.Event) -> None:
        match event:
            case events.Progressed(progress=progress) if progress.phase != self._phase:
                self._phase = progress.phase
                log.info("phase: %s", progress.phase)
            case events.Resolved():
                log.info("samples: %s; spec: %s", event.splits, event.spec)
            case events.Resumed():
                log.info("resumed at step %d", max(event.step, 0))
            case events.Measured():
                log.info(
                    "epoch %d step %d %s: %s",
                    event.epoch,
                    event.step,
                    event.split,
                    _line(event.values),
                )
            case events.Improved(best=best):
                log.info("new best %s: %s", best.metric, best.value)
            case events.Compared():
                for number, candidate in enumerate(event.candidates, 1):
                    if self._candidates.get(number) != (line := _candidate_line(candidate)):
                        self._candidates[number] = line
                        log.info("candidate %d, %s", number, line)
            case events.Scored():
                log.info("final %s: %s", event.split, _line(event.scores))
            case events.Verified(verification=verification):
                for check in verification.checks:
                    log.info(
                        "%s %s: %s",
                        "passed" if check.passed else "FAILED",
                        check.name,
                        check.detail,
                    )
            case events.Warned(warning=warning):
                log.warning("%s: %s", warning.code, warning.detail)


def _candidate_line(candidate: Candidate) -> str:
    facts = (
        f"{candidate.name}: {candidate.architecture} on {' + '.join(candidate.backbones)}",
        _line(candidate.val or {}),
        "" if candidate.latency_ms is None else f"{candidate.latency_ms:.1f} ms",
        "too slow" * candidate.is_too_slow,
        "chosen" * candidate.chosen,
    )
    return "; ".join(filter(None, facts))


def _line(scores: dict[str, object]) -> str:
    return " ".join(f"{name}={value:.4g}" for name, value in scalars(scores).items())
