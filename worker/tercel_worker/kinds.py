"""What each kind of job does, from its claim to its success."""

import socket
from collections.abc import Callable
from functools import partial

import torch

from tercel_core.engine.cuda_check import cuda_problem
from tercel_core.errors import RunFailed
from tercel_core.runs.check import dry_run
from tercel_core.runs.evaluate import evaluate
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.spec.results import Notice
from tercel_core.state.datasets import unused_corrections
from tercel_core.state.service import Service
from tercel_core.state.tables import Job
from tercel_worker import predicting, training
from tercel_worker.attempt import Attempt as Attempt
from tercel_worker.checks import check_dataset, store_report
from tercel_worker.dataset_orders import DATASET_ORDERS, DatasetOrder
from tercel_worker.given_models import BORROWED_MODEL, borrowed_model, pin_model
from tercel_worker.labelling import embed_images, rank_queue
from tercel_worker.orders import Order
from tercel_worker.retries import retry_outages


def run_job(attempt: Attempt, order: Order) -> None:
    job = attempt.job()
    if job.stop_requested:  # The supervisor's signal could come after the loop has gone on.
        attempt.context.stop.set()
    if job.kind in DATASET_ORDERS:
        DATASET_ORDERS[job.kind](DatasetOrder(attempt.service, job, attempt.context))
        attempt.note(is_done=True)
        return
    if order.gpus:
        _require_gpus_or_warn(job, attempt)
    if attempt.held.node:
        training.help_node_0(attempt)
        return
    of_jobs: dict[str, Callable[[Job, Attempt], None]] = {
        "train": training.train_and_publish,
        "sweep": training.close_sweep,
        "trial": training.train_trial,
        "fold": training.train_fold,
        "predict": predicting.predict,
        "shard": predicting.predict_part,
    }
    of_specs: dict[str, Callable[[JobSpec, Attempt], None]] = {
        "evaluate": _evaluate,
        "check": check_dataset,
        "refresh": check_dataset,
        "embed": embed_images,
        "rank": rank_queue,
        "dry_run": partial(_dry_run, torch.device("cuda" if order.has_gpus else "cpu")),
    }
    if warning := retry_outages(partial(_ignored_corrections, attempt.service, job)):
        attempt.context.warn(warning.code, warning.detail)
    if job.kind in of_jobs:
        of_jobs[job.kind](job, attempt)
    else:
        of_specs[job.kind](parse_spec(job.spec), attempt)


def _require_gpus_or_warn(job: Job, attempt: Attempt) -> None:
    """Nodes must all compute alike, so one of them cannot fall back alone."""
    if not (problem := cuda_problem()):
        return
    if job.needs_gpu or job.nodes > 1:
        raise RunFailed("gpu_unusable", f"On worker {socket.gethostname()}, {problem}")
    attempt.context.warn("gpu_unusable", f"The job runs on the CPU, as {problem}")
    attempt.context.device = "cpu"


def _ignored_corrections(service: Service, job: Job) -> Notice | None:
    with service.database.read() as session:
        return unused_corrections.warning_for(session, job)


def _evaluate(spec: JobSpec, attempt: Attempt) -> None:
    with borrowed_model(spec, attempt) as bundle:
        evaluate(spec, bundle, attempt.context, attempt.splits)
    attempt.note(is_done=True)


def _dry_run(device: torch.device, spec: JobSpec, attempt: Attempt) -> None:
    reference = spec.model or spec.init_from
    bundle = attempt.context.output / BORROWED_MODEL if reference else None
    if reference and bundle:
        pin_model(attempt.service, reference, bundle)
    spec, report = dry_run(spec, device, attempt.context, attempt.splits, bundle)
    store_report(attempt, report, resolved=spec)
