"""The labelling queue, and its way to CVAT or Label Studio and back."""

import asyncio
import time
import uuid
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from tercel_api import streaming
from tercel_api.checked import POLL_SECONDS, Checked, TheChecked, carried_out, order_refresh
from tercel_api.parameters import Page
from tercel_api.routes.corrections import Revised
from tercel_api.routes.dataset_files import UntilSent, exported
from tercel_api.routes.samples import batches_of
from tercel_api.uploads import BINARY
from tercel_core.errors import Conflict, InvalidInput, NotFound, Unavailable
from tercel_core.spec.dataset import UNLABELLED
from tercel_core.spec.labelling import (
    IMPORT_FILE,
    QUEUE_LENGTH,
    ImportedLabels,
    ImportOrder,
    QueuedImage,
    QueueExportOrder,
    RankedImage,
    Ranking,
    Tool,
    Why,
)
from tercel_core.spec.results import Notice
from tercel_core.state import queues
from tercel_core.state.datasets import corrections, datasets, revising
from tercel_core.state.datasets.known_samples import known_samples
from tercel_core.state.storage.keys import dataset_key, upload_key

# How long a request waits when no image at all is ranked, whatever its `wait`.
FIRST_RANKING_SECONDS = 120
# In seconds. The last ranking will do, unless the next has the first or a new model's answers.
SHORT_WAIT, LONG_WAIT = 0.6, 30
WHOLE_LABELS = ("relabel", "set_value", "add_tag")
NOTHING = Ranking(revision=0, items=[], with_features=0, near_twins=0)
Limit = Annotated[int, Query(ge=1, le=10_000, description=f"{QUEUE_LENGTH} are ranked at a time.")]
LABELS = {
    "content": {
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": BINARY}}}
    }
}

router = APIRouter(prefix="/datasets/{dataset_id}/queue", tags=["labelling"])


class ImageToLabel(BaseModel):
    sample: str = Field(examples=["day-2/7.jpg"])
    image_url: str = Field(description="Upright, in full size. Add `&small=true` for 384 pixels.")
    width: int
    height: int


class QueueItem(ImageToLabel):
    why: Why
    reason: str = Field(examples=["The suggestion is in doubt: 48% rust, 41% miner."])
    suggested: dict[str, Any] | None = Field(description="A prediction, as /predict gives them.")
    similar: list[ImageToLabel] = Field(description="With `similar`: those that look most like it.")


class Queue(Page[QueueItem]):
    revision: int = Field(description="Send it as `expected_revision`.")
    is_current: bool = Field(description="False while the latest labels are being learnt from.")
    suggested_by: str | None = Field(description="A model's version, or `head`.")
    with_features: int = Field(description="How many unlabelled images it chooses from so far.")
    near_twins: int = Field(description="So many are skipped, as copies of others.")
    warnings: list[Notice]


class Imported(Revised):
    warnings: list[Notice] = Field(description="What was left out, and why.")


@dataclass(frozen=True)
class Open:
    """A ranking without the images that have been decided since, or that others hold."""

    ranking: Ranking
    items: list[RankedImage]
    taken: set[str]
    revision: int
    is_current: bool
    failure: dict[str, str] | None = None
    lacks_suggestions: bool = False


@router.get("")
async def get_queue(
    request: Request,
    checked: TheChecked,
    limit: Limit = 24,
    labeller: Annotated[
        str | None,
        Query(pattern=r"^[\w.@ -]{1,64}$", description="Keeps these from others for ten minutes."),
    ] = None,
    similar: bool = False,
    wait: Annotated[
        float | None,
        Query(ge=0, le=120, description="Seconds, for a ranking that has the latest labels."),
    ] = None,
) -> Queue:
    """The unlabelled samples that are most worth a label. Label them in this order."""
    labeller = labeller if request.state.token_scope in (None, "write") else None
    found = await _awaited(checked, labeller, wait)
    items = await run_in_threadpool(_held, checked, found, labeller, limit)
    batches = batches_of([item.number for item in items])

    def view(item: RankedImage) -> QueueItem:
        alike = [each for each in item.similar if similar and each.digest not in found.taken]
        together = batches_of([each.number for each in alike])
        return QueueItem(
            **dict(_image(checked, item, batches)),
            **item.model_dump(include={"why", "reason", "suggested"}),
            similar=[_image(checked, each, together) for each in alike],
        )

    ranking = found.ranking
    return Queue(
        items=list(map(view, items)),
        revision=found.revision,
        is_current=found.is_current,
        warnings=[*ranking.warnings, *([Notice(**found.failure)] if found.failure else [])],
        **ranking.model_dump(include={"suggested_by", "with_features", "near_twins"}),
    )


@router.get("/export", response_class=StreamingResponse)
async def export_queue(
    request: Request, checked: TheChecked, until_sent: UntilSent, format: Tool, limit: Limit = 100
) -> Response:
    """A zip of the next images, upright, with their suggestions in the tool's own format."""
    items = (await _awaited(checked, None, FIRST_RANKING_SECONDS)).items[:limit]
    if not items:
        raise NotFound("sample_not_found", "No image is waiting for a label. Add some.")
    brief = [item.model_copy(update={"similar": []}) for item in items]
    order = QueueExportOrder(tool=format, items=brief)
    return await exported(request, checked, until_sent, "queue_export", order, f"queue-{format}")


@router.post("/import", status_code=201, openapi_extra={"requestBody": LABELS})
async def import_labels(
    request: Request,
    checked: TheChecked,
    afterwards: BackgroundTasks,
    reviewed: Annotated[
        bool, Query(description="CVAT: every image was looked at, also those left unchanged.")
    ] = False,
) -> Imported:
    """Store a CVAT or Label Studio export's labels as one revision. Labelled samples stay."""
    service, row = checked.service, checked.row
    upload_id = f"{row.id}/{uuid.uuid4().hex}"
    try:
        async with streaming.received(request, service.store) as (arriving, upload):
            await run_in_threadpool(service.store.put, arriving, upload_key(upload_id))
        order = ImportOrder(upload_id=upload_id, filename=upload.filenames[0], is_reviewed=reviewed)
        async with carried_out(service, row, "label_import", order, request) as folder:
            content = await run_in_threadpool(service.store.read, f"{folder}/{IMPORT_FILE}")
            labels = ImportedLabels.model_validate_json(await run_in_threadpool(content.whole))
    except Conflict as error:
        raise (error if error.code.startswith("dataset_") else InvalidInput(*error.args)) from None
    finally:
        await asyncio.shield(run_in_threadpool(service.store.remove, dataset_key(upload_id)))
    afterwards.add_task(queues.keep_current, service, row.id)
    return await run_in_threadpool(_stored, checked, labels)


def _stored(checked: Checked, labels: ImportedLabels) -> Imported:
    known = known_samples(checked.service, checked.row.id)
    decisions = [known.checked(decision) for decision in labels.decisions]
    with checked.service.database.write() as session:
        outcome = Revised.model_validate(revising.decide_if_open(session, known, decisions))
    warnings = list(labels.warnings)
    if decided := len(decisions) - len(outcome.corrections):
        detail = f"{decided} images keep the labels that they have been given meanwhile."
        warnings.append(Notice(code="already_labelled", detail=detail))
    return Imported(**dict(outcome), warnings=warnings)


async def _awaited(checked: Checked, labeller: str | None, wait: float | None) -> Open:
    began = time.monotonic()
    await run_in_threadpool(order_refresh, checked.service, checked.row)
    while True:
        found, waited = await run_in_threadpool(_open, checked, labeller), time.monotonic() - began
        seconds = wait if wait is not None else LONG_WAIT if found.lacks_suggestions else SHORT_WAIT
        if found.is_current or (found.items and waited + POLL_SECONDS >= seconds):
            return found
        if found.failure:
            if found.items:
                return found
            raise Conflict(found.failure["code"], found.failure["detail"])
        if waited > FIRST_RANKING_SECONDS:
            raise Unavailable("no_worker", "No worker has ranked the images yet. Try again later.")
        await asyncio.sleep(POLL_SECONDS)


def _open(checked: Checked, labeller: str | None) -> Open:
    service, dataset_id = checked.service, checked.row.id
    if not (checked.row.report or {})["splits"].get(UNLABELLED):
        return Open(NOTHING, [], set(), checked.row.revision, True)
    queues.keep_current(service, dataset_id)
    with service.database.read() as session:
        row, queue = datasets.get(session, dataset_id), queues.queue_of(session, dataset_id)
        try:
            ranking = _ranking_in(service.store.fetch(queue.ranking)) if queue.ranking else NOTHING
        except NotFound:  # It has just been replaced.
            return Open(NOTHING, [], set(), row.revision, False)
        changed = corrections.changed_since(session, dataset_id, ranking.revision)
        taken = {correction.digest for correction in changed if correction.undone_in is None}
        taken |= queues.held_by_others(session, dataset_id, labeller)
        then, state = queue.ranked_state or {}, queues.state_of(session, row, queue)
        failure = queues.failure(session, dataset_id)
    # A later check may have taken images away.
    is_listed = then.get("check") == state["check"]
    items = [item for item in ranking.items if is_listed and item.digest not in taken]
    is_whole_label = any(c.action in WHOLE_LABELS for c in changed) and not ranking.suggested_by
    lacks_suggestions = is_whole_label or then.get("model") != state["model"]
    return Open(ranking, items, taken, row.revision, then == state, failure, lacks_suggestions)


def _held(checked: Checked, found: Open, labeller: str | None, limit: int) -> list[RankedImage]:
    if not labeller:
        return found.items[:limit]
    with checked.service.database.write() as session:
        row = datasets.get(session, checked.row.id, lock=True)
        taken = queues.held_by_others(session, row.id, labeller)
        items = [item for item in found.items if item.digest not in taken][:limit]
        queues.hold(session, row.id, labeller, (item.digest for item in items))
    return items


def _image(checked: Checked, image: QueuedImage, batches: dict[int, str]) -> ImageToLabel:
    address = f"/datasets/{checked.row.id}/samples/{image.number}/image"
    url = f"{address}?digest={image.digest}&batch={batches[image.number]}"
    return ImageToLabel(sample=image.sample, image_url=url, width=image.width, height=image.height)


@lru_cache(maxsize=4)
def _ranking_in(path: Path) -> Ranking:
    return Ranking.model_validate_json(path.read_bytes())
