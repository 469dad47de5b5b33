"""A data set's samples as they were read, and their pictures."""

from io import BytesIO
from itertools import islice
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Path, Query, Response
from PIL import Image
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from tercel_api.checked import (
    Checked,
    TheChecked,
    TheDataset,
    TheFreshlyChecked,
    once_made,
    require_latest_check,
)
from tercel_api.parameters import Page, Paged, Revision
from tercel_core.analysis.corrected_samples import correct, corrected_samples, varied_samples
from tercel_core.analysis.sample_file import SampleFile, SampleFilter
from tercel_core.errors import InvalidInput, NotFound, did_you_mean, listing
from tercel_core.spec.annotations import mask_of
from tercel_core.spec.samples import SMALL_SIDE, IndexedSample, Layer, PictureOrder
from tercel_core.state.datasets import datasets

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
    row: TheDataset,
    split: Literal["train", "val", "test", "unlabelled", "all"] = "all",
    label: Annotated[str | None, Query(description="A class that they show.")] = None,
    finding: Annotated[str | None, Query(description="The `code` of one about them.")] = None,
    sample: Annotated[str | None, Query(description="One sample's path.")] = None,
    revision: Revision = None,
) -> SampleFilter:
    classes = (row.report or {}).get("classes", [label])
    if label and label not in classes:
        hint = did_you_mean(label, classes) or f" Use {listing(classes)}."
        raise InvalidInput("unknown_classes", f"label: there is no class {label!r}.{hint}")
    wanted = None if split == "all" else split
    return SampleFilter(wanted, label or None, finding or None, sample or None, revision)


Wanted = Annotated[SampleFilter, Depends(_wanted)]


@router.get("", response_model_exclude_unset=True)
def list_dataset_samples(
    checked: TheFreshlyChecked,
    wanted: Wanted,
    paging: Paged,
    varied: Annotated[bool, Query(description="One page, with some of each class.")] = False,
) -> Page[DatasetSample]:
    """What was read, with the revision's corrections applied."""
    states = checked.states(revision := datasets.revision_of(checked.row, wanted.revision))
    with SampleFile.open(checked.index) as file:
        if varied:
            found = varied_samples(file, states, wanted, min(paging.limit, MOST_VARIED))
        else:
            following = corrected_samples(file, states, wanted, paging.position or 0)
            found = list(islice(following, paging.limit + 1))
    batches = batches_of([sample.number for sample in found[: paging.limit]])
    return paging.keyed(
        found, lambda s: s.number, lambda s: _view(checked, s, batches[s.number], revision)
    )


def batches_of(numbers: list[int]) -> dict[int, str]:
    """For each sample, the `batch` of its picture's address."""
    starts = range(0, len(numbers), BATCH)
    texts = [".".join(map(str, numbers[start : start + BATCH])) for start in starts]
    return {number: texts[position // BATCH] for position, number in enumerate(numbers)}


@router.get("/{number}/{layer}", response_class=Response)
async def sample_picture(
    checked: TheChecked,
    number: Annotated[int, Path(ge=1, lt=2**31)],
    layer: Layer,
    small: bool = False,
    slice: Annotated[int | None, Query(ge=0, description="Of a volume, counted from 0.")] = None,
    check: Annotated[str | None, Query(description="The one that gave the numbers.")] = None,
    batch: Annotated[str, Query(pattern=r"^([0-9]{1,9}(\.[0-9]{1,9}){0,23})?$")] = "",
    digest: Annotated[
        str | None, Query(pattern="^[0-9a-f]{32}$", description="Finds it under any later check.")
    ] = None,
    revision: Annotated[int, Query(ge=0, lt=2**31, description="Of a redrawn mask.")] = 0,
) -> Response:
    """What a sample's addresses lead to. A worker draws it when it is first asked for."""
    service, row = checked.service, checked.row
    if check is not None:
        require_latest_check(row, check)
    sample = await run_in_threadpool(_sample, checked, number, digest, revision)
    number, headers = sample.number, PICTURE_HEADERS
    headers = headers | ({} if check or digest else {"Cache-Control": "no-cache"})
    if layer == "mask" and sample.regions is not None:
        mask = await run_in_threadpool(_redrawn, sample, (row.report or {})["classes"], small)
        return Response(mask, media_type="image/png", headers=headers)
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
    return Response(content, media_type=TYPES[content[:2]], headers=headers)


def _sample(checked: Checked, number: int, digest: str | None, revision: int) -> IndexedSample:
    with SampleFile.open(checked.index) as file:
        sample = file.sample(file.number_of(digest, number) if digest else number)
        if state := checked.states(revision).get(sample.number):
            correct(sample, state, file.report())
    return sample


def _redrawn(sample: IndexedSample, classes: list[str], is_small: bool) -> bytes:
    """The correction holds it whole, so no worker is needed."""
    shape = sample.height or 1, sample.width or 1
    mask = Image.fromarray(mask_of(sample.regions or [], shape, classes))
    if is_small:
        mask.thumbnail((SMALL_SIDE, SMALL_SIDE), Image.Resampling.NEAREST, reducing_gap=None)
    mask.save(file := BytesIO(), "PNG", compress_level=3)
    return file.getvalue()


def _view(checked: Checked, sample: IndexedSample, batch: str, revision: int) -> DatasetSample:
    query = urlencode({"check": checked.check_id, "batch": batch})
    has = {"image": True, "mask": sample.has_mask, "volume": sample.slices}
    names = {"image": "image_url", "mask": "mask_url", "volume": "mask_nifti_url"}
    address = f"/datasets/{checked.row.id}/samples/{sample.number}"
    urls = {names[layer]: f"{address}/{layer}?{query}" for layer in names if has[layer]}
    if sample.regions is not None:
        urls["mask_url"] += f"&revision={revision}"
    return DatasetSample(**sample.model_dump(exclude_unset=True), **urls)
