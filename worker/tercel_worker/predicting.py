"""Prediction jobs. A large one is split into shards, where several workers could take them."""

import math
from functools import partial

from tercel_core.runs.batch import files_to_predict, is_video, predict_all
from tercel_core.runs.shards import SHARD_FILE, join_shards, predict_shard
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.state.jobs import children, workers
from tercel_core.state.jobs.recording import artifact_url
from tercel_core.state.storage.keys import attempt_key
from tercel_core.state.tables import Job
from tercel_worker.attempt import Attempt
from tercel_worker.given_models import borrowed_model
from tercel_worker.retries import retry_outages

MOST_SHARDS = 200


def predict(job: Job, attempt: Attempt) -> None:
    context, held, store = attempt.context, attempt.held, attempt.service.store
    if shards := retry_outages(partial(_shard_keys, attempt)):
        output = join_shards([retry_outages(partial(store.fetch, key)) for key in shards], context)
    else:
        with borrowed_model(spec := parse_spec(job.spec), attempt) as bundle:
            if (count := _shard_count(spec, attempt)) == 1:
                output = predict_all(spec, bundle, context)
        if count > 1:
            attempt.recorder.flush()
            retry_outages(partial(_split, attempt, count))
            return
    output.files = [artifact_url(held.job_id, f"attempt-{held.attempt}/{n}") for n in output.files]
    attempt.note(is_done=True, output=output.model_dump())


def predict_part(job: Job, attempt: Attempt) -> None:
    number, count = children.fact(job, "number"), children.fact(job, "count")
    with borrowed_model(spec := parse_spec(job.spec), attempt) as bundle:
        predict_shard(spec, bundle, attempt.context, number, count)
    attempt.note(is_done=True)


def _shard_keys(attempt: Attempt) -> list[str]:
    with attempt.service.database.read() as session:
        shards = children.of(session, attempt.held.job_id)
        return [f"{attempt_key(shard.id, shard.attempt)}/{SHARD_FILE}" for shard in shards]


def _shard_count(spec: JobSpec, attempt: Attempt) -> int:
    """A running job's checkpoint may change between two shards, so only a version is shared out."""

    def places() -> int:
        with attempt.service.database.read() as session:
            return workers.places_for(job, workers.alive(session, 0))

    job, size = attempt.job(), attempt.service.settings.shard_images
    if not (job.model or {}).get("version") or retry_outages(places) < 2:
        return 1
    files = files_to_predict(spec, attempt.context)
    if len(files) < 2 * size or any(map(is_video, files)):
        return 1
    return min(MOST_SHARDS, math.ceil(len(files) / size))


def _split(attempt: Attempt, count: int) -> None:
    """This ends the attempt. The job is handed back once its shards have succeeded."""
    with attempt.held.locked() as (session, job):
        assert job.model
        spec = parse_spec(job.spec).replace(model=f"{job.model['name']}@{job.model['version']}")
        for number in range(count):
            children.add(
                session, job, "shard", spec.replace(trackers={}), number=number, count=count
            )
