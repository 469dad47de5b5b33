"""How the nodes of one job hear of each other: through the job's row."""

import time
from functools import partial

from tercel_core.context import Rendezvous
from tercel_core.errors import Interrupted
from tercel_core.state.jobs import nodes
from tercel_core.state.jobs.claims import Claim
from tercel_core.state.tables import Job
from tercel_worker.attempt import Attempt
from tercel_worker.recorder import Recorder
from tercel_worker.retries import retry_outages

POLL_SECONDS = 0.2


class StoredNodes:
    def __init__(self, held: Claim, recorder: Recorder, interface: str) -> None:
        self._held, self._recorder = held, recorder
        self.number, self.interface = held.node, interface

    def invite(self, rendezvous: Rendezvous) -> None:
        def write() -> None:
            with self._held.locked() as (_, job):
                job.rendezvous = rendezvous._asdict()

        self._recorder.flush()  # The others read the resolved spec from the same row.
        retry_outages(write)

    def dismiss(self) -> None:
        retry_outages(partial(nodes.dismiss, self._held))


def await_invitation(attempt: Attempt) -> tuple[Job, Rendezvous]:
    while not (job := attempt.job()).rendezvous:
        if attempt.context.interrupt.is_set():
            raise Interrupted
        time.sleep(POLL_SECONDS)
    return job, Rendezvous(**job.rendezvous)
