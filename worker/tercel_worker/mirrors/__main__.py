"""One tracker's process for one attempt. A failure or a hang becomes a warning on the job."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tercel_core import lifeline
from tercel_core.hardware import give_way
from tercel_core.secrecy import without_secrets
from tercel_core.state import history
from tercel_core.state.claims import Claim, ClaimLost
from tercel_core.state.service import Service
from tercel_worker.mirrors.base import Mirror, MirroredJob
from tercel_worker.mirrors.clearml_mirror import ClearMLMirror
from tercel_worker.mirrors.relay import Relay
from tercel_worker.mirrors.tensorboard_mirror import TensorBoardMirror
from tercel_worker.mirrors.wandb_mirror import WandbMirror
from tercel_worker.patience import despite_outages

MIRRORS: dict[str, Callable[[MirroredJob], Mirror]] = {
    "clearml": ClearMLMirror,
    "tensorboard": TensorBoardMirror,
    "wandb": WandbMirror,
}
NICENESS = 10


class WatchedMirror:
    def __init__(self, service: Service, held: Claim, tracker: str) -> None:
        self._service, self._held, self._tracker = service, held, tracker
        self._heard_at = time.monotonic()

    def run(self) -> None:
        thread = threading.Thread(target=self._mirror, daemon=True)
        thread.start()
        timeout = self._service.settings.tracker_timeout_seconds
        while thread.is_alive():
            thread.join(0.5)
            if time.monotonic() - self._heard_at > timeout:
                self._report("failed", f"it did not answer for {timeout:g} seconds")
                return

    def _mirror(self) -> None:
        try:
            with self._held.locked(also_finished=True) as (_, job):
                mirrored = MirroredJob(job.id, job.name, job.attempt, job.spec, self._service.store)
            self._report("starting")
            mirror = MIRRORS[self._tracker](mirrored)
            self._report("running", location=mirror.location)
            Relay(self._held, self._service.store, self._hear).run(mirror)
            self._report("finished", location=mirror.location)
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
                        f"The {self._tracker} mirror stopped: {problem.rstrip('.')}. The job is "
                        "unaffected. Check its key and address in the worker's environment."
                    )
                    history.add_warning(session, job, {"code": "tracker_failed", "detail": detail})

        despite_outages(write)


def main(tracker: str, job_id: str, attempt: str) -> None:
    lifeline.when_orphaned(lifeline.die_with_children)
    give_way(NICENESS)
    service = Service.connect()
    WatchedMirror(service, Claim(service.database, job_id, int(attempt)), tracker).run()
    # A tracker's threads and exit handlers may be just what hangs.
    lifeline.die_with_children()


main(*sys.argv[1:])
