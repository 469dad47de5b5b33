"""What each kind of job does, from its claim to its success."""

import logging
from functools import partial

from sqlalchemy.exc import IntegrityError

from tercel_core.context import RunContext
from tercel_core.files import link_or_copy
from tercel_core.runs.challenge import challenge
from tercel_core.runs.evaluate import evaluate
from tercel_core.runs.train import Trained, train
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.spec.results import SAMPLES_FILE, Promotion
from tercel_core.state import registry
from tercel_core.state.claims import Claim, conclude
from tercel_core.state.service import Service
from tercel_core.state.splits import StoredSplits
from tercel_core.state.store import attempt_key
from tercel_worker.patience import despite_outages
from tercel_worker.recorder import Recorder

BUNDLE_FILE = "model.safetensors"

log = logging.getLogger("tercel")


def run_job(service: Service, held: Claim, context: RunContext, recorder: Recorder) -> None:
    spec = parse_spec(despite_outages(lambda: held.renew(service.settings.lease_seconds)).spec)
    memory = StoredSplits(service.database)
    if spec.kind == "evaluate":
        despite_outages(partial(_pin_model, service, held, spec))
        evaluate(spec, context.output / BUNDLE_FILE, context, memory)
        (context.output / BUNDLE_FILE).unlink()
        recorder.flush()
        despite_outages(lambda: held.finish("succeeded"))
        return
    trained = train(spec, context, memory)
    recorder.flush()
    for earlier in range(1, held.attempt):
        service.store.remove(attempt_key(held.job_id, earlier))
    while not despite_outages(partial(_register, service, held, trained, context)):
        log.info("the champion changed meanwhile; comparing again")


def _pin_model(service: Service, held: Claim, spec: JobSpec) -> None:
    """Take a copy, as a running job's best checkpoint is soon replaced."""
    assert spec.model
    with held.locked() as (session, job):
        source = registry.resolve(session, spec.model)
        job.model = {"name": source.name, "version": source.version, "job_id": source.job_id}
        pinned = service.store.path(held.folder) / BUNDLE_FILE
        link_or_copy(service.store.path(source.bundle), pinned)


def _register(service: Service, held: Claim, trained: Trained, context: RunContext) -> bool:
    """Add the version and succeed, in one transaction. False if the champion changed meanwhile."""
    store, name = service.store, str(trained.spec.name)
    with service.database.read() as session:
        champion = registry.champion(session, name)
    promotion = Promotion(promoted=True, detail="It is the first version.")
    if champion:
        files = store.path(champion.bundle), store.path(champion.samples)
        promotion = challenge(trained, *files, context)
    # A version has its own names for its files, so that deleting the job leaves it whole.
    folder = f"models/{held.job_id}-{held.attempt}"
    bundle, samples = f"{folder}/{BUNDLE_FILE}", f"{folder}/{SAMPLES_FILE}"
    link_or_copy(trained.bundle, store.path(bundle))
    link_or_copy(context.output / SAMPLES_FILE, store.path(samples))
    log.info("%s: %s", "promoted" if promotion.promoted else "not promoted", promotion.detail)
    try:
        with held.locked() as (session, job):
            current = registry.champion(session, name, lock=True)
            if (current and current.version) != (champion and champion.version):
                return False
            if job.status == "cancelling":
                store.remove(folder)
            else:
                registry.add_version(session, job, bundle, samples, promotion)
            conclude(session, job, "succeeded")
    except IntegrityError:  # Another job has just made the first version.
        return False
    return True
