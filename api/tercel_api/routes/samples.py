"""A data set's samples as they were read, and their pictures."""

from itertools import islice
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Path, Query, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from tercel_api.checked import Checked, TheChecked, once_made, require_latest_check
from tercel_api.parameters import Page, Paged, Revision
from tercel_core.analysis.corrected_samples import corrected_samples, varied_samples
from tercel_core.analysis.sample_file import SampleFile, SampleFilter
from tercel_core.errors import InvalidInput, NotFound, did_you_mean, listing
from tercel_core.spec.samples import IndexedSample, Layer, PictureOrder

# So many neighbours in a list are drawn by one job.
BATCH = 24
MOST_VARIED = 100
TYPES = {b"\x89P": "image/png", b"\xff\xd8": "image/jpeg", b"\x1f\x8b": "application/gzip"}
PICTURE_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "private, max-age=3600"}

router = APIRouter(prefix="/datasets/{dataset_id}/samples", tags=["data sets"])


class DatasetSample(IndexedSample):
    image_url: str = Field(description="Upright, in full size. Add `&small=true` for 384 pixels.")
    mask_url: str | None = Field(None, description="A PNG of class indices; 255 is ignored.")
    mask_nifti_url: str | None = Field(None, description="A volume's whole mask.")


def _wanted(
    checked: TheChecked,
    split: Literal["train", "val", "test", "all"] = "all",
    label: Annotated[str | None, Query(description="A class that they show.")] = None,
    finding: Annotated[str | None, Query(description="The `code` of one about them.")] = None,
) -> SampleFilter:
    classes = (checked.row.report or {})["classes"]
    if label and label not in classes:
        hint = did_you_mean(label, classes) or f" Use {listing(classes)}."
        raise InvalidInput("unknown_classes", f"label: there is no class {label!r}.{hint}")
    return SampleFilter(None if split == "all" else split, label or None, finding or None)


Wanted = Annotated[SampleFilter, Depends(_wanted)]


@router.get("", response_model_exclude_unset=True)
def list_dataset_samples(
    checked: TheChecked,
    wanted: Wanted,
    paging: Paged,
    revision: Revision = None,
    varied: Annotated[bool, Query(description="One page, with some of each class.")] = False,
) -> Page[DatasetSample]:
    """What was read, with the revision's corrections applied."""
    states = checked.states(revision)
    with SampleFile.open(checked.index) as file:
        if varied:
            found = varied_samples(file, states, wanted, min(paging.limit, MOST_VARIED))
        else:
            following = corrected_samples(file, states, wanted, paging.position or 0)
            found = list(islice(following, paging.limit + 1))
    numbers = [sample.number for sample in found[: paging.limit]]
    batches = [numbers[start : start + BATCH] for start in range(0, len(numbers), BATCH)]
    texts = [".".join(map(str, batch)) for batch in batches]
    batch_of = {number: texts[position // BATCH] for position, number in enumerate(numbers)}
    return paging.keyed(found, lambda s: s.number, lambda s: _view(checked, s, batch_of[s.number]))


@router.get("/{number}/{layer}", response_class=Response)
async def sample_picture(
    checked: TheChecked,
    number: Annotated[int, Path(ge=1, lt=2**31)],
    layer: Layer,
    small: bool = False,
    slice: Annotated[int | None, Query(ge=0, description="Of a volume, counted from 0.")] = None,
    check: Annotated[str | None, Query(description="The one that gave the numbers.")] = None,
    batch: Annotated[str, Query(pattern=r"^([0-9]{1,9}(\.[0-9]{1,9}){0,23})?$")] = "",
) -> Response:
    """What a sample's addresses lead to. A worker draws it when it is first asked for."""
    service, row = checked.service, checked.row
    if check is not None:
        require_latest_check(row, check)
    sample = await run_in_threadpool(_sample, checked, number)
    if layer != "image" and not (sample.slices if layer == "volume" else sample.has_mask):
        raise NotFound("artifact_not_found", f"{sample.sample} has no {layer}.")
    if slice is not None and slice >= (sample.slices or 0):
        raise InvalidInput("invalid_request", f"slice: the sample has {sample.slices or 'none'}.")
    is_whole = layer == "volume"
    slice = None if is_whole else sample.slice if slice is None else slice
    order = PictureOrder(numbers=[number], is_small=small, is_whole_volume=is_whole)
    if slice not in (None, sample.slice):
        order.slice = slice
    elif str(number) in (others := batch.split(".")):
        position = others.index(str(number))
        order.numbers += map(int, others[position + 1 :] + others[:position])
    key = f"{checked.folder}/{order.name_of(layer, number, slice)}"
    shared_as = (checked.folder, frozenset(order.numbers), small, is_whole, order.slice is None)
    content = await once_made(
        lambda: service.store.read(key).whole(), shared_as, service, row, "pictures", order
    )
    headers = PICTURE_HEADERS | ({} if check else {"Cache-Control": "no-cache"})
    return Response(content, media_type=TYPES[content[:2]], headers=headers)


def _sample(checked: Checked, number: int) -> IndexedSample:
    with SampleFile.open(checked.index) as file:
        return file.sample(number)


def _view(checked: Checked, sample: IndexedSample, batch: str) -> DatasetSample:
    query = urlencode({"check": checked.row.check_id, "batch": batch})
    has = {"image": True, "mask": sample.has_mask, "volume": sample.slices}
    names = {"image": "image_url", "mask": "mask_url", "volume": "mask_nifti_url"}
    address = f"/datasets/{checked.row.id}/samples/{sample.number}"
    urls = {names[layer]: f"{address}/{layer}?{query}" for layer in names if has[layer]}
    return DatasetSample(**sample.model_dump(exclude_unset=True), **urls)
