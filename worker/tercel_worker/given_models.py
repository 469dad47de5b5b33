"""Copies of the models that a job names."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tercel_core.spec.job import JobSpec
from tercel_core.state.models import registry
from tercel_core.state.models.model_files import copy_whole, fetch_model
from tercel_core.state.service import Service
from tercel_worker.attempt import Attempt
from tercel_worker.retries import retry_outages

# Hidden, so that it is neither listed nor sent to the store.
BORROWED_MODEL = ".model.safetensors"


def kept_model(spec: JobSpec, field: str, attempt: Attempt) -> Path | None:
    """The bundle that this field names. It stays among the job's files, for later attempts."""
    if not (reference := getattr(spec, field)):
        return None
    if not (bundle := attempt.context.output / f"{field}.safetensors").exists():
        pin_model(attempt.service, reference, bundle)
    return bundle


@contextmanager
def borrowed_model(spec: JobSpec, attempt: Attempt) -> Iterator[Path]:
    bundle = attempt.context.output / BORROWED_MODEL
    source = pin_model(attempt.service, str(spec.model), bundle)
    try:
        attempt.note(
            model={"name": source.name, "version": source.version, "job_id": source.job_id}
        )
        yield bundle
    finally:
        bundle.unlink()


def pin_model(service: Service, reference: str, target: Path) -> registry.ModelSource:
    """Take a copy, as a running job's best checkpoint is soon replaced."""
    copy = partial(copy_whole, target=target)
    return retry_outages(lambda: fetch_model(service, reference, copy))[0]
