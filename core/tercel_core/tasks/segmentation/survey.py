"""Opens every image and mask once, and keeps the facts that defaults are chosen from."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tercel_core.context import Workspace
from tercel_core.data.check import (
    Inspected,
    PictureFacts,
    digest_of,
    inspect_all,
    note_leaks,
    with_picture_facts,
)
from tercel_core.data.decoding.cases import Stack
from tercel_core.data.decoding.intensity import Range
from tercel_core.data.decoding.masks import RawMask, read_mask
from tercel_core.data.decoding.regions import Drawing
from tercel_core.data.decoding.scans import Scan, paths_of, read_scan
from tercel_core.data.decoding.signatures import format_of
from tercel_core.data.decoding.volumes import SOMETIMES_VOLUMES, is_volume
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.mask_coding import Census, MaskCoding
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.related.thumbnails import thumbnail_of_plane
from tercel_core.errors import InvalidInput, TercelError, listing
from tercel_core.files import fingerprint
from tercel_core.tasks.segmentation.preprocess import thinned

# Air is -1000 Hounsfield units, and no MRI has values near it.
AIR = -800
MOST_TRACKED_CODES = 64


@dataclass(frozen=True)
class Facts:
    is_volume: bool
    channels: int
    spacing: tuple[float, ...] | None
    picture: PictureFacts
    has_air: bool
    foreground_range: Range | None
    census: Census
    # For each code, how far right of the middle its pixels lie on average, as a share of the width.
    sides: dict[int, float]
    is_aligned: bool
    # The one with the least background, as its file counts it.
    fullest_slice: int = 0


@dataclass(frozen=True)
class Truth:
    """A segmentation sample's target."""

    pair: Pair
    facts: Facts
    coding: MaskCoding = MaskCoding(())  # noqa: RUF009


def survey(manifest: Manifest[Pair], context: Workspace) -> Manifest[Truth]:
    # The same files give other masks in another format, or once the classes are numbered anew.
    reading = [manifest.format, manifest.classes]
    checked, facts = inspect_all(manifest, _inspect, _paths, context, reading)
    samples = [
        Sample(**{**vars(sample), "target": Truth(sample.target, found)})
        for sample, found in zip(checked.samples, facts, strict=True)
    ]
    _require_one_kind(samples)
    whole = Manifest(checked.format, [], samples, checked.findings)
    return note_leaks(with_picture_facts(whole, [found.picture for found in facts])).noting(
        "mask_geometry_differs",
        "Masks have another affine than their images, and are matched by voxel index",
        [sample.target.pair.mask_name for sample in samples if not sample.target.facts.is_aligned],
        "Check in a viewer that they overlay.",
    )


def surveyed(sample: Sample[Pair]) -> Sample[Truth]:
    fields, facts = _inspect(sample)
    return Sample(**{**vars(sample), **fields, "target": Truth(sample.target, facts)})


def _paths(sample: Sample[Pair]) -> tuple[Path, ...]:
    return *paths_of(sample.target.image), *paths_of(sample.target.mask)


def _inspect(sample: Sample[Pair]) -> Inspected[Facts]:
    pair = sample.target
    digest = _digest(pair.image)
    scan = read_scan(pair.image, prefer="image" if _is_one_picture(pair) else None)
    try:
        if isinstance(pair.mask, Drawing):
            mask = read_mask(pair.mask, scan)
            mask_digest = hashlib.sha256(mask.codes.tobytes()).hexdigest()[:32]
        else:
            mask_digest = digest if pair.mask == pair.image else _digest(pair.mask)
            mask = read_mask(pair.mask, scan)
    except TercelError as error:
        raise type(error)(error.code, f"with {pair.mask_name}, {error.detail}") from None
    fields = {"digest": digest, "target_digest": mask_digest, "shape": scan.shape}
    thumbnail = b"" if scan.is_volume else thumbnail_of_plane(scan.values[:, 0].mean(0, np.float32))
    return fields | {"thumbnail": thumbnail, "patient": scan.patient}, _facts(scan, mask)


def _is_one_picture(pair: Pair) -> bool:
    """A mask of one frame makes an image of a file that has several."""
    if isinstance(pair.image, Stack) or isinstance(pair.mask, Stack):
        return False
    if isinstance(pair.mask, Drawing):
        return True
    return format_of(pair.image) in SOMETIMES_VOLUMES and not is_volume(
        pair.mask, format_of(pair.mask)
    )


def _digest(source: Path | Stack) -> str:
    digests = [digest_of(path) for path in paths_of(source)]
    return fingerprint(digests) if digests[1:] else digests[0]


def _facts(scan: Scan, mask: RawMask) -> Facts:
    census = Census.of(mask)
    values, codes = np.nan_to_num(thinned(scan.values)), thinned(mask.codes)
    is_grey = not scan.is_volume and bool((values == values[:1]).all())
    foreground = values[0][codes != 0]
    columns = np.broadcast_to(np.linspace(-0.5, 0.5, codes.shape[2]), codes.shape)
    tracked = (code for code, _ in census.pixels.most_common(MOST_TRACKED_CODES))
    return Facts(
        is_volume=scan.is_volume,
        channels=1 if is_grey else len(values),
        spacing=scan.spacing,
        picture=PictureFacts(
            scan.deep_range, scan.has_more_frames or mask.has_more_frames, scan.has_extra_bands
        ),
        has_air=bool((values[0] < AIR).mean() > 0.001),
        foreground_range=tuple(np.percentile(foreground, [0.5, 99.5])) if foreground.size else None,
        census=census,
        sides={code: float(at.mean()) for code in tracked if (at := columns[codes == code]).size},
        is_aligned=mask.is_aligned,
        fullest_slice=_fullest_slice(scan, mask, census) if scan.shape[0] > 1 else 0,
    )


def _fullest_slice(scan: Scan, mask: RawMask, census: Census) -> int:
    background = census.pixels.most_common(1)[0][0]
    areas = np.array([np.count_nonzero(plane != background) for plane in mask.codes])
    index = int(areas.argmax()) if areas.any() else len(areas) // 2
    return scan.grid.slice_number(index) if scan.grid else index


def _require_one_kind(samples: list[Sample[Truth]]) -> None:
    kinds: dict[str, str] = {}
    for sample in samples:
        facts = sample.target.facts
        kinds.setdefault(
            f"{facts.channels}-channel volumes" if facts.is_volume else "images", sample.name
        )
    if len(kinds) > 1:
        found = listing(f"{kind} (such as {name})" for kind, name in kinds.items())
        raise InvalidInput(
            "mixed_inputs", f"The data set mixes {found}. Keep one kind in a folder."
        )
