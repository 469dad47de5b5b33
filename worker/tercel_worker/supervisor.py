"""Runs one job at a time in a subprocess, keeps its lease, and records how it ended."""

import logging
import signal
import subprocess
import threading
import time
from contextlib import suppress

from tercel_core.errors import Unavailable
from tercel_core.lifeline import Child, kill_child, start_child
from tercel_core.state.claims import Claim, ClaimLost, claim_next
from tercel_core.state.service import Service
from tercel_core.state.store import log_key
from tercel_worker.patience import despite_outages

POLL_SECONDS = 0.5
HAND_BACK_SECONDS = 20
LOG_TAIL_BYTES = 1500
STOP_SIGNAL = signal.SIGUSR1

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, service: Service, worker_id: str, closing: threading.Event) -> None:
        self._service, self._closing = service, closing
        self.worker_id = worker_id
        self.job_id: str | None = None
        self._mirrors: list[Child] = []
        # Importing torch takes seconds, so the next job's process does it while it waits.
        self._spare = start_child("tercel_worker.runner")

    def run_next(self) -> None:
        lease = self._service.settings.lease_seconds
        held = claim_next(self._service.database, self.worker_id, lease)
        if held is None:
            return
        self.job_id, ids = held.job_id, {"job_id": held.job_id, "attempt": held.attempt}
        log.info("attempt begins", extra=ids)
        if self._spare.poll() is not None:
            self._spare = start_child("tercel_worker.runner")
        runner = self._spare
        try:
            with suppress(ClaimLost):  # The usual end: the runner has recorded its result.
                self._start(held, runner)
                self._watch(held, runner)
                kill_child(runner)
                despite_outages(lambda: self._settle(held, runner.returncode))
        finally:
            kill_child(runner)
            self.job_id = None
            log.info("attempt ends", extra=ids)
            if not self._closing.is_set():
                self._spare = start_child("tercel_worker.runner")

    def close(self) -> None:
        for child in (self._spare, *self._mirrors):
            if child.returncode is None:
                kill_child(child)

    def _start(self, held: Claim, runner: Child) -> None:
        assert runner.stdin
        with suppress(BrokenPipeError):  # It has died, which watching it will show.
            runner.stdin.write(f"{held.job_id} {held.attempt}\n".encode())
            runner.stdin.flush()
        job = despite_outages(lambda: held.renew(self._service.settings.lease_seconds))
        self._mirrors = [mirror for mirror in self._mirrors if mirror.poll() is None]
        for tracker in job.spec.get("trackers", {}):
            arguments = (tracker, held.job_id, str(held.attempt))
            self._mirrors.append(start_child("tercel_worker.mirrors", *arguments))

    def _watch(self, held: Claim, runner: Child) -> None:
        """Return once the runner has ended, or must."""
        deadline = None
        while not _has_ended(runner):
            if self._closing.is_set() and deadline is None:
                deadline = time.monotonic() + HAND_BACK_SECONDS
                runner.terminate()
            if deadline and time.monotonic() > deadline:
                return
            try:
                job = held.renew(self._service.settings.lease_seconds)
            except Unavailable:
                continue
            if job.status == "cancelling":
                return
            # A runner that is past starting has its signal handlers in place.
            if job.stop_requested and job.progress.get("phase") != "starting":
                runner.send_signal(STOP_SIGNAL)

    def _settle(self, held: Claim, exit_code: int) -> None:
        if self._closing.is_set():
            held.finish("queued")
            return
        how = f"exited with code {exit_code}"
        if exit_code < 0:
            how = f"was ended by a signal ({signal.strsignal(-exit_code)})"
        if exit_code == -signal.SIGKILL:
            how += ", as happens when memory runs out; if so, raise train.accumulation"
        held.crashed(f"The job's process {how}.\nIts log ends:\n{self._log_tail(held)}")

    def _log_tail(self, held: Claim) -> str:
        try:
            with self._service.store.path(log_key(held.job_id)).open("rb") as file:
                file.seek(max(0, file.seek(0, 2) - LOG_TAIL_BYTES))
                return file.read().decode(errors="replace").replace("\0", "")
        except OSError:
            return "(there is none)"


def _has_ended(runner: Child) -> bool:
    try:
        runner.wait(POLL_SECONDS)
    except subprocess.TimeoutExpired:
        return False
    return True
