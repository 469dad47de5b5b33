"""Makes a trained model a version, and its job a success, in one transaction."""

import logging
from contextlib import suppress
from functools import partial

from sqlalchemy.exc import IntegrityError

from tercel_core.context import RunContext
from tercel_core.errors import NotFound
from tercel_core.runs.challenge import challenge
from tercel_core.runs.fit import Trained
from tercel_core.spec.results import SAMPLES_FILE, Promotion
from tercel_core.state import registry
from tercel_core.state.claims import Claim, conclude
from tercel_core.state.retention import drop_earlier_attempts
from tercel_core.state.service import Service
from tercel_core.state.tables import ModelVersion
from tercel_worker.patience import despite_outages
from tercel_worker.recorder import Recorder

BUNDLE_FILE = "model.safetensors"

log = logging.getLogger("tercel")


def register(
    service: Service, held: Claim, trained: Trained, context: RunContext, recorder: Recorder
) -> None:
    def read_champion() -> ModelVersion | None:
        with service.database.read() as session:
            return registry.champion(session, str(trained.spec.name))

    recorder.flush()
    despite_outages(partial(drop_earlier_attempts, service, held.job_id, held.attempt))
    while True:
        champion = despite_outages(read_champion)
        promotion = despite_outages(partial(_compare, service, trained, champion, context))
        log.info("%s: %s", "promoted" if promotion.promoted else "not promoted", promotion.detail)
        recorder.flush()
        commit = partial(_commit, service, held, trained, champion, promotion)
        with suppress(IntegrityError):  # Another job has just made the first version.
            if despite_outages(commit):
                return
        log.info("the champion changed meanwhile; comparing again")


def _compare(
    service: Service, trained: Trained, champion: ModelVersion | None, context: RunContext
) -> Promotion:
    if champion is None:
        return Promotion(promoted=True, detail="It is the first version.")
    try:
        files = service.store.fetch(champion.bundle), service.store.fetch(champion.samples)
    except NotFound:
        return Promotion(promoted=False, detail="The champion's files are gone from the store.")
    return challenge(trained, *files, context)


def _commit(
    service: Service,
    held: Claim,
    trained: Trained,
    champion: ModelVersion | None,
    promotion: Promotion,
) -> bool:
    """False if the champion is no longer the one that was compared with."""
    # A version has its own names for its files, so that deleting the job leaves it whole.
    store, folder = service.store, f"models/{held.job_id}-{held.attempt}"
    bundle, samples = f"{folder}/{BUNDLE_FILE}", f"{folder}/{SAMPLES_FILE}"
    store.put(trained.bundle, bundle)
    store.put(store.path(held.folder) / SAMPLES_FILE, samples)
    with held.locked() as (session, job):
        current = registry.champion(session, job.name, lock=True)
        if (current and current.version) != (champion and champion.version):
            return False
        if job.status == "cancelling":
            store.remove(folder)
        else:
            registry.add_version(session, job, bundle, samples, promotion)
        conclude(session, job, "succeeded")
    return True
