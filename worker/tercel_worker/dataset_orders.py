"""The light jobs that read a checked data set's files for a request that is waiting."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tercel_core.context import RunContext
from tercel_core.files import write_atomically
from tercel_core.runs.contact_sheet import contact_sheet
from tercel_core.runs.dataset_export import export_dataset
from tercel_core.runs.label_import import import_labels
from tercel_core.runs.pictures import draw_pictures
from tercel_core.runs.queue_export import export_queue
from tercel_core.runs.reread import CheckedFiles, index_earlier_check
from tercel_core.spec.job import parse_spec
from tercel_core.spec.labelling import IMPORT_FILE, ImportOrder, QueueExportOrder
from tercel_core.spec.report import Report
from tercel_core.spec.results import SAMPLES_FILE
from tercel_core.spec.samples import (
    EXPORT_FILE,
    INDEX_FILE,
    SHEET_FILE,
    ExportOrder,
    PictureOrder,
    SheetOrder,
)
from tercel_core.state.datasets import datasets
from tercel_core.state.jobs.claims import ClaimLost
from tercel_core.state.jobs.dataset_orders import is_current
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import upload_key
from tercel_core.state.tables import Job
from tercel_worker.labelling import suggester_for
from tercel_worker.library import StoredDatasets
from tercel_worker.retries import retry_outages


@dataclass(frozen=True)
class DatasetOrder:
    service: Service
    job: Job
    context: RunContext

    def key(self, name: str) -> str:
        """In the check's folder, which outlasts this job's."""
        return f"{self.job.request['folder']}/{name}"

    def files(self) -> CheckedFiles:
        index = retry_outages(partial(self.service.store.fetch, key := self.key(INDEX_FILE)))
        growth = partial(self.context.growth, str(self.job.dataset_id), None)
        return CheckedFiles(parse_spec(self.job.spec), index, key, self.context, growth)

    def keep(self, name: str, content: bytes) -> None:
        retry_outages(partial(self.service.store.write, self.key(name), content))
        # Nothing of a data set that was deleted meanwhile may stay behind.
        if not retry_outages(partial(is_current, self.service, self.job)):
            self.service.store.remove(self.job.request["folder"].rpartition("/")[0])
            raise ClaimLost


def _index(given: DatasetOrder) -> None:
    with given.service.database.read() as session:
        report = Report.model_validate(datasets.get(session, str(given.job.dataset_id)).report)
    lines = retry_outages(partial(given.service.store.fetch, given.key(SAMPLES_FILE)))
    made = given.context.output / f".{INDEX_FILE}"
    index_earlier_check(parse_spec(given.job.spec), report, lines, made, given.context)
    given.keep(INDEX_FILE, made.read_bytes())


def _pictures(given: DatasetOrder) -> None:
    order = PictureOrder.model_validate(given.job.request["order"])
    for name, content in draw_pictures(given.files(), order):
        given.keep(name, content)


def _contact_sheet(given: DatasetOrder) -> None:
    order = SheetOrder.model_validate(given.job.request["order"])
    given.context.keep_picture(contact_sheet(given.files(), order.samples), SHEET_FILE)


def _export(given: DatasetOrder) -> None:
    order = ExportOrder.model_validate(given.job.request["order"])
    made = StoredDatasets(given.service, given.job.id).corrections(
        str(given.job.dataset_id), order.revision
    )
    target = given.context.output / EXPORT_FILE
    export_dataset(given.files(), made, order.format, target, order.revision)


def _queue_export(given: DatasetOrder) -> None:
    order = QueueExportOrder.model_validate(given.job.request["order"])
    files = given.files()
    lacking = [item for item in order.items if not item.suggested]
    if lacking and (suggester := suggester_for(given.service, str(given.job.dataset_id), files)):
        suggester.predict(lacking, len(lacking), 0)
        for item in lacking:
            item.suggested = suggester.answer(item)
    export_queue(files, order, given.context.output / EXPORT_FILE)


def _label_import(given: DatasetOrder) -> None:
    order = ImportOrder.model_validate(given.job.request["order"])
    upload = given.context.output / ".upload"
    retry_outages(partial(given.service.store.copy_out, upload_key(order.upload_id), upload))
    found = import_labels(given.files(), upload, order)
    write_atomically(given.context.output / IMPORT_FILE, found.model_dump_json().encode())


DATASET_ORDERS: dict[str, Callable[[DatasetOrder], None]] = {
    "index": _index,
    "pictures": _pictures,
    "contact_sheet": _contact_sheet,
    "export": _export,
    "queue_export": _queue_export,
    "label_import": _label_import,
}
