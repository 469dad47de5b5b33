"""One attempt of one job, as the code for its kind sees it."""

from dataclasses import dataclass

from tercel_core.context import RunContext
from tercel_core.state.jobs.claims import Claim, conclude
from tercel_core.state.service import Service
from tercel_core.state.tables import Job
from tercel_worker.recorder import Recorder
from tercel_worker.retries import RetryingSplits, retry_outages


@dataclass(frozen=True)
class Attempt:
    service: Service
    held: Claim
    context: RunContext
    recorder: Recorder

    @property
    def splits(self) -> RetryingSplits:
        return RetryingSplits(self.service.database)

    def job(self) -> Job:
        return retry_outages(lambda: self.held.renew(self.service.settings.lease_seconds))

    def note(self, is_done: bool = False, **columns: object) -> None:
        def write() -> None:
            with self.held.locked() as (session, job):
                for name, value in columns.items():
                    setattr(job, name, value)
                if is_done:
                    conclude(session, job, "succeeded")

        self.recorder.flush()
        retry_outages(write)
