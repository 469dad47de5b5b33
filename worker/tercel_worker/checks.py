"""The light job that reads a data set, with all that it has gained, and stores its report."""

from contextlib import suppress
from functools import partial

from sqlalchemy import update

from tercel_core.data.sources.opening import pinned
from tercel_core.errors import InvalidInput, NotFound
from tercel_core.runs.check import check
from tercel_core.spec.dataset import UNLABELLED
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.spec.report import Report
from tercel_core.spec.results import SAMPLES_FILE
from tercel_core.state import queues
from tercel_core.state.jobs import checking_again
from tercel_core.state.jobs.claims import conclude
from tercel_core.state.storage.keys import job_key
from tercel_core.state.tables import StoredAddition
from tercel_worker.attempt import Attempt
from tercel_worker.labelling import embed_while_checking
from tercel_worker.retries import retry_outages


def check_dataset(spec: JobSpec, attempt: Attempt) -> None:
    job = attempt.job()
    _pin_additions(dataset_id := str(job.dataset_id), attempt)
    growth = attempt.context.growth(dataset_id, None)
    report = check(spec, attempt.context, attempt.splits, growth)
    has_queue = job.kind == "check" and bool(report.splits.get(UNLABELLED))
    if has_queue:
        attempt.recorder.flush()  # A remote source has been pinned meanwhile.
        embed_while_checking(parse_spec(attempt.job().spec), growth, attempt)
    store_report(attempt, report, samples=f"{attempt.held.folder}/{SAMPLES_FILE}")
    if has_queue:
        with suppress(NotFound):
            retry_outages(partial(queues.keep_current, attempt.service, dataset_id))


def store_report(
    attempt: Attempt, report: Report, samples: str | None = None, resolved: JobSpec | None = None
) -> None:
    def write() -> list[str]:
        with attempt.held.locked() as (session, job):
            job.spec = resolved.as_json() if resolved else job.spec
            conclude(session, job, "succeeded")
            found = report.model_dump(mode="json")
            return checking_again.adopt(
                session, job, report=found, samples=samples, checked_at=job.finished_at
            )

    attempt.recorder.flush()
    for job_id in retry_outages(write):
        retry_outages(partial(attempt.service.store.remove, job_key(job_id)))


def _pin_additions(dataset_id: str, attempt: Attempt) -> None:
    """One that cannot be found gets its finding when it is read."""

    def store(revision: int, source: dict[str, object]) -> None:
        with attempt.service.database.write() as session:
            row = update(StoredAddition).filter_by(dataset_id=dataset_id, revision=revision)
            session.execute(row.values(source=source))

    for addition in attempt.context.growth(dataset_id, None).additions:
        if addition.source and not addition.source.is_pinned:
            with suppress(InvalidInput, NotFound):
                source = pinned(addition.source, attempt.context).model_dump(exclude_none=True)
                retry_outages(partial(store, addition.revision, source))
