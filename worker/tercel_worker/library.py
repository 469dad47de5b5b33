"""Gives a run the data sets that the service keeps by id."""

import time
from functools import partial
from pathlib import Path

from tercel_core.errors import NotFound
from tercel_core.spec.dataset import DatasetSpec
from tercel_core.spec.review import Correction
from tercel_core.state.datasets import corrections, datasets
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import upload_key
from tercel_worker.retries import retry_outages

POLL_SECONDS = 0.2


class StoredDatasets:
    def __init__(self, service: Service) -> None:
        self._service = service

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

    def corrections(self, dataset_id: str, revision: int) -> list[Correction]:
        def read() -> list[Correction]:
            with self._service.database.read() as session:
                rows = corrections.listed(session, dataset_id, revision)
            fields = Correction.model_fields
            return [Correction(**{name: getattr(row, name) for name in fields}) for row in rows]

        return retry_outages(read)
