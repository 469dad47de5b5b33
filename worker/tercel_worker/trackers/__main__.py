"""One tracker's process for one attempt. A failure or a hang becomes a warning on the job."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tercel_core import subprocesses
from tercel_core.hardware import lower_priority
from tercel_core.secrecy import without_secrets
from tercel_core.state.jobs import history
from tercel_core.state.jobs.claims import Claim, ClaimLost
from tercel_core.state.service import Service
from tercel_worker.retries import retry_outages
from tercel_worker.trackers.base import TrackedJob, Tracker
from tercel_worker.trackers.clearml_tracker import ClearMLTracker
from tercel_worker.trackers.relay import Relay
from tercel_worker.trackers.tensorboard_tracker import TensorBoardTracker
from tercel_worker.trackers.wandb_tracker import WandbTracker

TRACKERS: dict[str, Callable[[TrackedJob], Tracker]] = {
    "clearml": ClearMLTracker,
    "tensorboard": TensorBoardTracker,
    "wandb": WandbTracker,
}
NICENESS = 10


class WatchedTracker:
    def __init__(self, service: Service, held: Claim, tracker: str) -> None:
        self._service, self._held, self._tracker = service, held, tracker
        self._heard_at = time.monotonic()

    def run(self) -> None:
        thread = threading.Thread(target=self._relay, daemon=True)
        thread.start()
        timeout = self._service.settings.tracker_timeout_seconds
        while thread.is_alive():
            thread.join(0.5)
            if time.monotonic() - self._heard_at > timeout:
                self._report("failed", f"it did not answer for {timeout:g} seconds")
                return

    def _relay(self) -> None:
        try:
            with self._held.locked(also_finished=True) as (_, job):
                tracked = TrackedJob(job.id, job.name, job.attempt, job.spec, self._service.store)
            self._report("starting")
            tracker = TRACKERS[self._tracker](tracked)
            self._report("running", location=tracker.location)
            Relay(self._held, self._service.store, self._hear).run(tracker)
            self._report("finished", location=tracker.location)
        except Exception as error:
            self._report("failed", without_secrets(str(error))[:300] or type(error).__name__)

    def _hear(self) -> None:
        self._heard_at = time.monotonic()

    def _report(self, state: str, problem: str = "", location: str | None = None) -> None:
        def write() -> None:
            with suppress(ClaimLost), self._held.locked(also_finished=True) as (session, job):
                status = {"state": state, "location": location}
                job.trackers = {**job.trackers, self._tracker: status}
                if problem:
                    detail = (
                        f"The {self._tracker} tracker stopped: {problem.rstrip('.')}. The job is "
                        "unaffected. Check its key and address in the worker's environment."
                    )
                    history.add_warning(session, job, {"code": "tracker_failed", "detail": detail})

        retry_outages(write)


def main(tracker: str, job_id: str, attempt: str) -> None:
    subprocesses.when_orphaned(subprocesses.die_with_children)
    lower_priority(NICENESS)
    service = Service.connect()
    WatchedTracker(service, Claim(service.database, job_id, int(attempt)), tracker).run()
    # A tracker's threads and exit handlers may be just what hangs.
    subprocesses.die_with_children()


main(*sys.argv[1:])
