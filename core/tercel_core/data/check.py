"""Opens every file before training does, and names what is wrong."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tercel_core.context import Workspace
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.decoding.intensity import Range
from tercel_core.data.manifest import Manifest, Sample, Target
from tercel_core.data.related.thumbnails import LEAST_DECODED, thumbnail_of
from tercel_core.data.stamps import Memo, stamp_of
from tercel_core.errors import InvalidInput, TercelError, listing
from tercel_core.hardware import cpu_count
from tercel_core.parallel import map_ahead
from tercel_core.spec.results import Finding

Facts = TypeVar("Facts")
# Values for a sample's fields, and whatever else was learnt of it.
Inspected = tuple[dict[str, Any], Facts]
Inspector = Callable[[Sample[Target]], Inspected[Facts]]
# Small files go to the threads several at a time, as handing one over costs as much as reading it.
MOST_PER_TASK, FEWEST_TASKS = 64, 200
LEFT_OUT = {
    "unreadable_files": "Files that cannot be read are left out",
    "mask_size_differs": "Images whose masks have another size are left out",
    "image_too_large": "Images past the size limit are left out",
    "volume_too_large": "Volumes past the size limit are left out",
}


class PictureFacts(NamedTuple):
    deep_range: Range | None = None
    has_more_frames: bool = False
    has_extra_bands: bool = False


# Most images share this one, which keeps the memo of a large data set small.
PLAIN = PictureFacts()


def digest_of(path: Path) -> str:
    if not path.is_file():  # Opening a pipe or a device would wait for ever.
        raise InvalidInput("unreadable_image", "it is a broken link or no ordinary file")
    try:
        digest = hashlib.sha256()
        # Setting up `file_digest` costs as much as hashing a small image.
        with path.open("rb", buffering=0) as file:
            while chunk := file.read(2**16):
                digest.update(chunk)
        return digest.hexdigest()[:32]
    except OSError as error:
        raise InvalidInput("unreadable_image", f"it cannot be opened ({error.strerror})") from None


def inspect_all(
    manifest: Manifest[Target],
    inspect: Inspector[Target, Facts],
    paths_of: Callable[[Sample[Target]], Iterable[Path]],
    context: Workspace,
    key: object = None,
) -> tuple[Manifest[Target], list[Facts]]:
    """The samples that pass `inspect`, with their fields filled in, and the facts it gathered."""
    samples, facts = [], []
    refused: dict[str, dict[str, str]] = defaultdict(dict)
    results = _inspected(manifest.samples, inspect, paths_of, context, key)
    for sample, result in zip(manifest.samples, results, strict=True):
        if isinstance(result, TercelError):
            code = result.code if result.code in LEFT_OUT else "unreadable_files"
            refused[code][sample.name] = result.detail
        else:
            samples.append(replace(sample, **result[0]))
            facts.append(result[1])
    findings = [_left_out(code, reasons) for code, reasons in refused.items()]
    if not samples:
        reasons = " ".join(finding.detail for finding in findings)
        raise InvalidInput("empty_dataset", f"No file of the data set can be used. {reasons}")
    return replace(manifest, samples=samples, findings=manifest.findings + findings), facts


def _inspected(
    samples: list[Sample[Target]],
    inspect: Inspector[Target, Facts],
    paths_of: Callable[[Sample[Target]], Iterable[Path]],
    context: Workspace,
    key: object,
) -> list[Inspected[Facts] | TercelError]:
    """Files that have not changed since they last passed are not opened."""

    def attempt(positions: list[int]) -> list[Inspected[Facts] | TercelError]:
        found: list[Inspected[Facts] | TercelError] = []
        for position in positions:
            try:
                found.append(inspect(samples[position]))
            except TercelError as error:
                found.append(type(error)(error.code, error.detail))  # Without its frames' pixels.
        return found

    top = samples[0].path.parents[: samples[0].name.count("/") + 1][-1] if samples else None
    memo = Memo([inspect.__module__, str(top), key], context)
    known = memo.read() or {}
    stamps = [stamp_of(paths_of(sample)) for sample in samples]
    results: list[Any] = [known.get(stamp) for stamp in stamps]
    due = [position for position, result in enumerate(results) if result is None]
    size = min(MOST_PER_TASK, 1 + len(due) // FEWEST_TASKS)
    chunks = [due[start : start + size] for start in range(0, len(due), size)]
    try:
        done = context.track("checking", map_ahead(attempt, chunks, cpu_count()), len(chunks))
        for chunk, found in zip(chunks, done, strict=True):
            for position, result in zip(chunk, found, strict=True):
                results[position] = result
    finally:
        pairs = zip(stamps, results, strict=True)
        passed = {stamp: result for stamp, result in pairs if stamp and isinstance(result, tuple)}
        if not passed.keys() <= known.keys():
            memo.write(passed)
    return results


def check_images(manifest: Manifest[Target], context: Workspace) -> Manifest[Target]:
    def inspect(sample: Sample[Target]) -> Inspected[PictureFacts]:
        digest = digest_of(sample.path)
        picture = read_picture(sample.path, at_least=LEAST_DECODED)
        facts = PictureFacts(picture.deep_range, picture.has_more_frames, picture.has_extra_bands)
        fields = {"digest": digest, "shape": (picture.height, picture.width)}
        clues = {"thumbnail": thumbnail_of(picture), "patient": picture.patient}
        return fields | clues, PLAIN if facts == PLAIN else facts

    checked, facts = inspect_all(manifest, inspect, lambda sample: [sample.path], context)
    return note_leaks(with_picture_facts(checked, facts))


def with_picture_facts(manifest: Manifest[Target], facts: list[PictureFacts]) -> Manifest[Target]:
    named = [(s.name, f) for s, f in zip(manifest.samples, facts, strict=True) if f != PLAIN]
    return (
        replace(manifest, intensity=shared_range([found.deep_range for found in facts]))
        .noting(
            "several_frames",
            "Files hold several frames, of which only the first is used",
            [name for name, found in named if found.has_more_frames],
            "Save each frame as a file. To segment a TIFF or DICOM file as a volume, give it a "
            "mask with as many frames.",
        )
        .noting(
            "extra_bands",
            "Images have bands beyond grey or red, green and blue that do not look like "
            "transparency, such as near infrared. These are not used",
            [name for name, found in named if found.has_extra_bands],
            "To choose the bands, save them as the first three. If one is transparency, save PNGs.",
        )
    )


def shared_range(ranges: list[Range | None]) -> Range | None:
    """One range for a data set of mostly deep images, so that brightness stays comparable."""
    deep = [found for found in ranges if found]
    if 2 * len(deep) <= len(ranges):
        return None
    return min(low for low, _ in deep), max(high for _, high in deep)


def copies_that_differ(
    manifest: Manifest[Target], trait: Callable[[Sample[Target]], object]
) -> list[str]:
    traits = defaultdict(set)
    for sample in manifest.samples:
        traits[sample.digest].add(trait(sample))
    return [sample.name for sample in manifest.samples if len(traits[sample.digest]) > 1]


def note_leaks(manifest: Manifest[Target]) -> Manifest[Target]:
    return manifest.noting(
        "duplicates_across_splits",
        "The same file is in more than one split, which flatters the scores",
        copies_that_differ(manifest, lambda sample: sample.split),
        "Keep one copy of each.",
    )


def _left_out(code: str, reasons: dict[str, str]) -> Finding:
    why = listing((f"{name}: {reason}" for name, reason in reasons.items()), most=3)
    return Finding.about(code, LEFT_OUT[code], list(reasons), f"{why}.", reasons)
