"""Gives a run the data sets that the service keeps by id."""

import time
from functools import partial
from pathlib import Path

from sqlalchemy import select

from tercel_core.errors import NotFound
from tercel_core.spec.dataset import DatasetSpec
from tercel_core.spec.growth import Growth
from tercel_core.spec.review import Correction
from tercel_core.state.datasets import corrections, datasets
from tercel_core.state.datasets.growth import growth_of
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import upload_key
from tercel_core.state.tables import Job
from tercel_worker.retries import retry_outages

POLL_SECONDS = 0.2


class StoredDatasets:
    def __init__(self, service: Service, job_id: str) -> None:
        self._service, self._job_id = service, job_id

    def source_of(self, dataset_id: str) -> DatasetSpec:
        def look() -> DatasetSpec | None:
            with self._service.database.read() as session:
                return datasets.source_of(session, dataset_id)

        while (source := retry_outages(look)) is None:
            time.sleep(POLL_SECONDS)
        return source

    def copy_upload(self, dataset_id: str, target: Path) -> None:
        try:
            retry_outages(partial(self._service.store.copy_out, upload_key(dataset_id), target))
        except NotFound:
            raise NotFound(
                "dataset_not_found", "The uploaded file is gone from the store. Upload it again."
            ) from None

    def growth(self, dataset_id: str, revision: int | None) -> Growth:
        return retry_outages(partial(growth_of, self._service, dataset_id, revision))

    def corrections(self, dataset_id: str, revision: int) -> list[Correction]:
        def read() -> list[Correction]:
            with self._service.database.read() as session:
                rows = corrections.listed(session, dataset_id, revision)
                # Only jobs from before database revision 0002 have the hash.
                is_old = session.scalar(select(Job.request_hash).filter_by(id=self._job_id))
            fields = Correction.model_fields
            log = [Correction(**{name: getattr(row, name) for name in fields}) for row in rows]
            return as_first_read(log) if is_old else log

        return retry_outages(read)


def as_first_read(log: list[Correction]) -> list[Correction]:
    """A log that folds to the data on which an old job began, so that its checkpoint still fits.

    Such a job took a `confirm` to keep an earlier `relabel`, and a box to end an exclusion.
    """
    labels: dict[tuple[str, str], str | None] = {}
    excluded, rewritten = set[tuple[str, str]](), []
    for correction in log:
        key = (correction.sample, correction.digest)
        if correction.action == "relabel":
            labels[key] = correction.label
        if correction.action == "confirm" or (correction.box and key in excluded):
            rewritten.append(correction.replace(action="confirm", label=labels.get(key), box=None))
        if correction.action != "confirm":
            rewritten.append(correction)
        (excluded.add if correction.action == "exclude" else excluded.discard)(key)
    return rewritten
