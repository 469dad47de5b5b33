"""The light jobs behind a labelling queue: one computes features, and one ranks the images."""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from sqlalchemy import select

from tercel_core.analysis.answers import Answer
from tercel_core.analysis.corrections import SampleState
from tercel_core.analysis.sample_file import SampleFile
from tercel_core.errors import NotFound
from tercel_core.runs.queue_features import embed
from tercel_core.runs.queue_ranking import Captured, Ranker
from tercel_core.runs.queue_suggestions import Suggester
from tercel_core.runs.reread import CheckedFiles
from tercel_core.spec.dataset import SplitSpec
from tercel_core.spec.growth import Growth
from tercel_core.spec.job import JobSpec
from tercel_core.spec.samples import INDEX_FILE
from tercel_core.state import queues
from tercel_core.state.datasets import corrections, datasets
from tercel_core.state.jobs.dataset_orders import check_folder, index_key, listing_check
from tercel_core.state.models.parts import part_keys
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import captured_answer_key, queue_key
from tercel_core.state.tables import CapturedImage, Dataset, LabellingQueue, StoredCorrection
from tercel_worker.attempt import Attempt
from tercel_worker.retries import retry_outages

# A check waits this long for features. The rest follow in turns, so that other data sets get some.
CHECK_SECONDS, FIRST_TURN_SECONDS, TURN_SECONDS = 180, 10, 60


def embed_while_checking(spec: JobSpec, growth: Growth, attempt: Attempt) -> None:
    """So that the queue of a data set of usual size is whole once that is ready."""
    context, held = attempt.context, attempt.held
    key = index_key(held.folder)
    files = CheckedFiles(spec, context.output / INDEX_FILE, key, context, lambda: growth)
    _embed(files, held.job_id, CHECK_SECONDS, attempt)


def embed_images(spec: JobSpec, attempt: Attempt) -> None:
    row, queue = retry_outages(partial(_read, attempt))
    seconds = TURN_SECONDS if queue.features else FIRST_TURN_SECONDS
    _embed(_files(spec, row, attempt), str(listing_check(row)), seconds, attempt)
    _finish(attempt, row.id)


def rank_queue(spec: JobSpec, attempt: Attempt) -> None:
    service, dataset_id = attempt.service, str(attempt.job().dataset_id)
    states: dict[str, SampleState[StoredCorrection]] = defaultdict(SampleState)
    with service.database.read() as session:
        row, queue = datasets.get(session, dataset_id), queues.queue_of(session, dataset_id)
        state = queues.state_of(session, row, queue)
        for correction in corrections.listed(session, row.id, row.revision):
            states[correction.digest].apply(correction)
        images = session.scalars(select(CapturedImage).filter_by(dataset_id=row.id))
        captured = {image.digest: Captured(image.reason, image.doubt) for image in images}
    files = _files(spec, row, attempt)
    with SampleFile.open(files.index) as index:
        ranker = Ranker(index, _fetch(service, queue.features), states, captured, row.revision)
        ranking = ranker.rank(
            spec.dataset.split or SplitSpec(), suggester_for(service, row.id, files)
        )
    key = queue_key(row.id, f"ranking-{uuid.uuid4().hex}.json")
    retry_outages(partial(service.store.write, key, ranking.model_dump_json().encode()))
    _replace(attempt, "ranking", key, ranked_state=state)
    _finish(attempt, row.id)


def suggester_for(service: Service, dataset_id: str, files: CheckedFiles) -> Suggester | None:
    with service.database.read() as session:
        if not (version := queues.suggesting_version(session, datasets.get(session, dataset_id))):
            return None
        its = select(CapturedImage.digest).filter_by(dataset_id=dataset_id, job_id=version.job_id)
        answered = set(session.scalars(its))

    def stored(digest: str) -> Answer | None:
        path = (
            _fetch(service, captured_answer_key(dataset_id, digest)) if digest in answered else None
        )
        return json.loads(path.read_bytes()) if path else None

    name = f"{version.name}@{version.version}"
    bundle = _fetch(service, version.bundle, part_keys(version.parts))
    return Suggester(name, bundle, files, [dataset_id, version.job_id], stored) if bundle else None


def _read(attempt: Attempt) -> tuple[Dataset, LabellingQueue]:
    dataset_id = str(attempt.job().dataset_id)
    with attempt.service.database.read() as session:
        return datasets.get(session, dataset_id), queues.queue_of(session, dataset_id)


def _files(spec: JobSpec, row: Dataset, attempt: Attempt) -> CheckedFiles:
    index = retry_outages(partial(attempt.service.store.fetch, key := index_key(check_folder(row))))
    growth = partial(attempt.context.growth, row.id, None)
    return CheckedFiles(spec, index, key, attempt.context, growth)


def _embed(files: CheckedFiles, check_id: str, seconds: float, attempt: Attempt) -> None:
    service, (row, queue) = attempt.service, retry_outages(partial(_read, attempt))
    made = attempt.context.output / ".features"
    is_whole = embed(files, _fetch(service, queue.features), made, seconds)
    key = queue_key(row.id, f"features-{uuid.uuid4().hex}.npy")
    retry_outages(partial(service.store.put, made, key))
    made.unlink()
    _replace(attempt, "features", key, embedded_check=check_id if is_whole else None)


def _replace(attempt: Attempt, column: str, key: str, **others: object) -> None:
    """The file of a job that has lost its claim is removed, as its data set may be gone."""

    def write() -> str | None:
        with attempt.held.locked() as (session, job):
            datasets.get(session, str(job.dataset_id), lock=True)
            session.add(queue := queues.queue_of(session, str(job.dataset_id)))
            old: str | None = getattr(queue, column)
            for name, value in ({column: key} | others).items():
                setattr(queue, name, value)
            return old

    unused: str | None = key
    try:
        old = retry_outages(write)
        unused = None if old == key else old
    finally:
        if unused:
            attempt.service.store.delete(unused)


def _finish(attempt: Attempt, dataset_id: str) -> None:
    attempt.note(is_done=True)
    with suppress(NotFound):
        retry_outages(partial(queues.keep_current, attempt.service, dataset_id))


def _fetch(service: Service, key: str | None, beside: Collection[str] = ()) -> Path | None:
    """None also for a file that has just been replaced. The job that did so orders another."""
    with suppress(NotFound):
        return retry_outages(partial(service.store.fetch, key, beside)) if key else None
    return None
