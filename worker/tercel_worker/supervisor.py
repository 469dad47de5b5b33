"""Watches one attempt's process, keeps its lease, and records how it ended."""

import logging
import threading
import time
from collections import deque
from contextlib import suppress
from functools import partial

from tercel_core.errors import TercelError, Unavailable
from tercel_core.hardware import memory_kills
from tercel_core.state.jobs.claims import Claim, ClaimLost
from tercel_core.state.service import Service
from tercel_worker.endings import Ending, log_tail
from tercel_worker.orders import HAND_BACK_SIGNAL, STOP_SIGNAL
from tercel_worker.processes import JobProcess
from tercel_worker.retries import retry_outages

POLL_SECONDS = 0.5
HAND_BACK_SECONDS = 20
# The kernel's count covers the whole machine, so only a rise just before the end is blamed.
POLLS_BLAMED_ON_MEMORY = 6

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(
        self, service: Service, held: Claim, process: JobProcess, closing: threading.Event
    ) -> None:
        self._service, self._held, self._process, self._closing = service, held, process, closing
        self._log_key = held.log_key

    def run(self) -> None:
        store, ids = (
            self._service.store,
            {"job_id": self._held.job_id, "attempt": self._held.attempt},
        )
        log.info("attempt begins", extra=ids)
        try:
            with suppress(ClaimLost):  # The usual end: the process has recorded its result.
                ending = self._watch()
                self._process.kill()
                retry_outages(partial(self._settle, ending), until=self._closing)
                store.put(store.path(self._log_key), self._log_key)
        except (TercelError, OSError) as error:
            log.info("tidying up failed: %s", error, extra=ids)
        finally:
            self._process.kill()
            self._process.wait_until_gone()
            store.release(self._held.folder)
            store.release(self._log_key)
            log.info("attempt ends", extra=ids)

    def _watch(self) -> Ending | None:
        """Return once the process has ended, or must. None means that it is not to blame."""
        settings, process = self._service.settings, self._process
        kills = deque([memory_kills()], maxlen=POLLS_BLAMED_ON_MEMORY)
        events, heard_at, deadline = 0, time.monotonic(), None
        while not process.has_ended_within(POLL_SECONDS):
            kills.append(memory_kills())
            if self._closing.is_set():
                deadline = deadline or time.monotonic() + HAND_BACK_SECONDS
                process.send_signal(HAND_BACK_SIGNAL)
                if process.pid is None or time.monotonic() > deadline:
                    return None
            if process.is_frozen_for(settings.lease_seconds):
                return Ending(f"The job's process was frozen for {settings.lease_seconds:g} s.")
            try:
                job = self._held.renew(settings.lease_seconds)
            except Unavailable:
                heard_at = time.monotonic()
                continue
            if job.status == "cancelling":
                return None
            if job.stop_requested:
                process.send_signal(STOP_SIGNAL)
            if job.event_count != events:
                events, heard_at = job.event_count, time.monotonic()
            if time.monotonic() - heard_at > 60 * settings.stall_minutes:
                return Ending(
                    f"The job reported nothing for {settings.stall_minutes:g} minutes "
                    "(TERCEL_STALL_MINUTES)."
                )
        assert process.exit_code is not None
        return Ending.of(process.exit_code, kernel_killed=memory_kills() > kills[0])

    def _settle(self, ending: Ending | None) -> None:
        if ending is None or self._closing.is_set():
            self._held.finish("queued")
            return
        tail = log_tail(self._service.store.path(self._log_key))
        self._held.crashed(f"{ending.reason}\nIts log ends:\n{tail}", ending.is_out_of_memory)
