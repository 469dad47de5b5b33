"""Makes a verified model a version, and later gives that version its ONNX graphs."""

import logging
from contextlib import suppress
from functools import partial

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from tercel_core.context import RunContext
from tercel_core.errors import Interrupted, NotFound
from tercel_core.pipeline.promotion import PromotionDecision, compare_with_champion
from tercel_core.pipeline.publish import Publisher
from tercel_core.pipeline.records import Trained
from tercel_core.spec.results import Promotion
from tercel_core.spec.stages import WITHOUT
from tercel_core.state.jobs.claims import Claim, has_published
from tercel_core.state.models import registry
from tercel_core.state.models.model_files import fetch_bundle
from tercel_core.state.models.storing import store_split
from tercel_core.state.models.versions import VersionFiles
from tercel_core.state.retention import drop_earlier_attempts
from tercel_core.state.service import Service
from tercel_core.state.tables import ModelVersion
from tercel_worker.recorder import Recorder
from tercel_worker.retries import retry_outages

log = logging.getLogger("tercel")


class VersionPublisher(Publisher):
    def __init__(
        self, service: Service, held: Claim, context: RunContext, recorder: Recorder
    ) -> None:
        self._service, self._held, self._context, self._recorder = service, held, context, recorder
        job = retry_outages(partial(held.renew, service.settings.lease_seconds))
        self.has_published, codes = has_published(job), {notice["code"] for notice in job.warnings}
        self.crashed_stages = [stage for stage in WITHOUT if f"{stage}_failed" in codes]

    def publish(self, trained: Trained) -> None:
        service, held = self._service, self._held

        def read_champion() -> ModelVersion | None:
            with service.database.read() as session:
                return registry.champion(session, str(trained.spec.name))

        self._recorder.flush()
        retry_outages(partial(drop_earlier_attempts, service, held.job_id, held.attempt))
        while not self.has_published:
            champion = retry_outages(read_champion)
            decision = retry_outages(partial(_compare, service, trained, champion, self._context))
            promotion = decision.promotion
            log.info(
                "%s: %s", "promoted" if promotion.promoted else "not promoted", promotion.detail
            )
            self._recorder.flush()
            commit = partial(_commit, service, held, trained, champion, decision)
            with suppress(IntegrityError):  # Another job has just made the first version.
                self.has_published = retry_outages(commit)

    def update(self, trained: Trained) -> None:
        def replace_bundle() -> None:
            own = select(ModelVersion).filter_by(job_id=self._held.job_id)
            with self._service.database.read() as session:
                files = VersionFiles.of(session.scalars(own).one())
            assign = store_split(self._service.store, trained.bundle, files.bundle)
            with self._held.locked() as (session, _):
                assign(session, version := session.scalars(own).one())
                version.runtimes = [check.model_dump() for check in trained.release.runtimes]
                version.latency_ms = trained.release.latency_ms
            self._service.store.delete(files.unexported)

        retry_outages(replace_bundle)


def _compare(
    service: Service, trained: Trained, champion: ModelVersion | None, context: RunContext
) -> PromotionDecision:
    if champion is None:
        return PromotionDecision(Promotion(promoted=True, detail="It is the first version."))
    try:
        return compare_with_champion(trained, fetch_bundle(service.store, champion), context)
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
    store.put(trained.bundle, files.unexported)
    store.write(files.results(), trained.results.model_dump_json(exclude_defaults=True).encode())
    if champion and decision.results:
        content = decision.results.model_dump_json(exclude_defaults=True).encode()
        store.write(files.results(champion.version), content)
    spec, classes = trained.spec, trained.manifest.classes
    new = registry.NewVersion(
        str(spec.name),
        held.job_id,
        str(spec.task),
        classes,
        spec,
        trained.release,
        files.unexported,
    )
    with held.locked() as (session, job):
        if has_published(job):  # A commit that seemed to fail did not.
            return True
        current = registry.champion(session, job.name, lock=True)
        if (current and current.version) != (champion and champion.version):
            return False
        if job.status == "cancelling":
            store.remove(files.folder)
            raise Interrupted
        added = registry.add_version(session, new, decision.promotion)
        job.model = {"name": job.name, "version": added.version, "promotion": added.promotion}
    return True
