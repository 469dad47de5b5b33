"""What each kind of job does, from its claim to its success."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch

from tercel_core.engine.checkpoints import Checkpoints
from tercel_core.pipeline.unlabelled import pin_unlabelled
from tercel_core.runs.batch import predict_all
from tercel_core.runs.check import dry_run
from tercel_core.runs.evaluate import evaluate
from tercel_core.runs.train import train
from tercel_core.spec.events import Resumed
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.spec.results import Notice
from tercel_core.state.datasets import unused_corrections
from tercel_core.state.jobs.recording import artifact_url
from tercel_core.state.models import registry
from tercel_core.state.models.model_files import fetch_model
from tercel_core.state.service import Service
from tercel_core.state.tables import Job
from tercel_worker.attempt import Attempt as Attempt
from tercel_worker.checks import check_dataset, store_report
from tercel_worker.dataset_orders import DATASET_ORDERS, DatasetOrder
from tercel_worker.labelling import embed_images, rank_queue
from tercel_worker.registration import VersionPublisher
from tercel_worker.retries import retry_outages

# Hidden, so that it is neither listed nor sent to the store.
BORROWED_MODEL = ".model.safetensors"


def run_job(attempt: Attempt, has_gpus: bool) -> None:
    job = attempt.job()
    if job.stop_requested:  # The supervisor's signal could come after the loop has gone on.
        attempt.context.stop.set()
    if job.kind in DATASET_ORDERS:
        DATASET_ORDERS[job.kind](DatasetOrder(attempt.service, job, attempt.context))
        attempt.note(is_done=True)
        return
    kinds: dict[str, Callable[[JobSpec, Attempt], None]] = {
        "train": _train,
        "evaluate": _evaluate,
        "predict": _predict,
        "check": check_dataset,
        "refresh": check_dataset,
        "embed": embed_images,
        "rank": rank_queue,
        "dry_run": partial(_dry_run, torch.device("cuda" if has_gpus else "cpu")),
    }
    if warning := retry_outages(partial(_ignored_corrections, attempt.service, job)):
        attempt.context.warn(warning.code, warning.detail)
    kinds[job.kind](_spec_to_run(job), attempt)


def _spec_to_run(job: Job) -> JobSpec:
    """Where candidates compete, the job's spec holds only the leader's network and training."""
    spec = parse_spec(job.spec)
    if job.kind != "train" or not (asked := parse_spec(job.request)).leaves_network_open:
        return spec
    train = asked.train.replace(accumulation=spec.train.accumulation)
    return spec.replace(network=asked.network, train=train)


def _ignored_corrections(service: Service, job: Job) -> Notice | None:
    with service.database.read() as session:
        return unused_corrections.warning_for(session, job)


def _train(spec: JobSpec, attempt: Attempt) -> None:
    context = attempt.context
    earlier, teacher = (_kept_model(spec, field, attempt) for field in ("init_from", "teacher"))
    if spec.unlabelled and not spec.unlabelled.is_pinned:  # So that a resume reads the same files.
        spec = spec.replace(unlabelled=pin_unlabelled(spec.unlabelled, context))
        attempt.note(spec=spec.as_json())
    if attempt.held.attempt > 1 and not Checkpoints(context.output).folder.exists():
        context.emit(Resumed(step=-1))
    publisher = VersionPublisher(attempt.service, attempt.held, context, attempt.recorder)
    train(spec, context, attempt.splits, earlier, publisher, teacher)
    attempt.note(is_done=True)


def _kept_model(spec: JobSpec, field: str, attempt: Attempt) -> Path | None:
    """The bundle that this field names. It stays among the job's files, for later attempts."""
    if not (reference := getattr(spec, field)):
        return None
    if not (bundle := attempt.context.output / f"{field}.safetensors").exists():
        _pin_model(attempt.service, reference, bundle)
    return bundle


def _evaluate(spec: JobSpec, attempt: Attempt) -> None:
    with _borrowed_model(spec, attempt) as bundle:
        evaluate(spec, bundle, attempt.context, attempt.splits)
    attempt.note(is_done=True)


def _predict(spec: JobSpec, attempt: Attempt) -> None:
    with _borrowed_model(spec, attempt) as bundle:
        output = predict_all(spec, bundle, attempt.context)
    held = attempt.held
    output.files = [artifact_url(held.job_id, f"attempt-{held.attempt}/{n}") for n in output.files]
    attempt.note(is_done=True, output=output.model_dump())


@contextmanager
def _borrowed_model(spec: JobSpec, attempt: Attempt) -> Iterator[Path]:
    bundle = attempt.context.output / BORROWED_MODEL
    source = _pin_model(attempt.service, str(spec.model), bundle)
    try:
        attempt.note(
            model={"name": source.name, "version": source.version, "job_id": source.job_id}
        )
        yield bundle
    finally:
        bundle.unlink()


def _dry_run(device: torch.device, spec: JobSpec, attempt: Attempt) -> None:
    reference = spec.model or spec.init_from
    bundle = attempt.context.output / BORROWED_MODEL if reference else None
    if reference and bundle:
        _pin_model(attempt.service, reference, bundle)
    spec, report = dry_run(spec, device, attempt.context, attempt.splits, bundle)
    store_report(attempt, report, resolved=spec)


def _pin_model(service: Service, reference: str, target: Path) -> registry.ModelSource:
    """Take a copy, as a running job's best checkpoint is soon replaced."""
    copy = partial(service.store.copy_out, target=target)
    return retry_outages(lambda: fetch_model(service, reference, copy))[0]
