"""Makes a trained model a version, and its job a success, in one transaction."""

import logging
from contextlib import suppress
from functools import partial

from sqlalchemy.exc import IntegrityError

from tercel_core.context import RunContext
from tercel_core.errors import NotFound
from tercel_core.pipeline.fit import Trained
from tercel_core.pipeline.promotion import PromotionDecision, compare_with_champion
from tercel_core.spec.results import Promotion
from tercel_core.state.jobs.claims import Claim, conclude
from tercel_core.state.models import registry
from tercel_core.state.models.versions import VersionFiles
from tercel_core.state.retention import drop_earlier_attempts
from tercel_core.state.service import Service
from tercel_core.state.tables import ModelVersion
from tercel_worker.recorder import Recorder
from tercel_worker.retries import retry_outages

log = logging.getLogger("tercel")


def register(
    service: Service, held: Claim, trained: Trained, context: RunContext, recorder: Recorder
) -> None:
    def read_champion() -> ModelVersion | None:
        with service.database.read() as session:
            return registry.champion(session, str(trained.spec.name))

    recorder.flush()
    retry_outages(partial(drop_earlier_attempts, service, held.job_id, held.attempt))
    while True:
        champion = retry_outages(read_champion)
        decision = retry_outages(partial(_compare, service, trained, champion, context))
        promotion = decision.promotion
        log.info("%s: %s", "promoted" if promotion.promoted else "not promoted", promotion.detail)
        recorder.flush()
        commit = partial(_commit, service, held, trained, champion, decision)
        with suppress(IntegrityError):  # Another job has just made the first version.
            if retry_outages(commit):
                return
        log.info("the champion changed meanwhile; comparing again")


def _compare(
    service: Service, trained: Trained, champion: ModelVersion | None, context: RunContext
) -> PromotionDecision:
    if champion is None:
        return PromotionDecision(Promotion(promoted=True, detail="It is the first version."))
    try:
        return compare_with_champion(trained, service.store.fetch(champion.bundle), context)
    except NotFound:
        return PromotionDecision(
            Promotion(promoted=False, detail="The champion's file is gone from the store.")
        )


def _commit(
    service: Service,
    held: Claim,
    trained: Trained,
    champion: ModelVersion | None,
    decision: PromotionDecision,
) -> bool:
    """False if the champion is no longer the one that was compared with."""
    store, files = service.store, VersionFiles(f"models/{held.job_id}-{held.attempt}")
    store.put(trained.bundle, files.bundle)
    store.write(files.results(), trained.results.model_dump_json(exclude_defaults=True).encode())
    if champion and decision.results:
        content = decision.results.model_dump_json(exclude_defaults=True).encode()
        store.write(files.results(champion.version), content)
    spec, classes = trained.spec, trained.manifest.classes
    new = registry.NewVersion(
        str(spec.name), held.job_id, str(spec.task), classes, spec, trained.release, files.bundle
    )
    with held.locked() as (session, job):
        current = registry.champion(session, job.name, lock=True)
        if (current and current.version) != (champion and champion.version):
            return False
        if job.status == "cancelling":
            store.remove(files.folder)
        else:
            added = registry.add_version(session, new, decision.promotion)
            job.model = {"name": job.name, "version": added.version, "promotion": added.promotion}
        conclude(session, job, "succeeded")
    return True
