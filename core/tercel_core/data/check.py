"""Opens every file before training does, and names what is wrong."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from tercel_core.context import RunContext
from tercel_core.data.images import Range, read_picture
from tercel_core.data.manifest import Manifest, Sample, Target
from tercel_core.errors import InvalidInput, TercelError, listing
from tercel_core.hardware import cpu_count
from tercel_core.parallel import map_ahead
from tercel_core.spec.results import Finding

Facts = TypeVar("Facts")
Inspector = Callable[[Sample[Target]], tuple[Sample[Target], Facts]]
LEFT_OUT = {
    "unreadable_files": "Files that cannot be read are left out",
    "mask_size_differs": "Images whose masks have another size are left out",
    "volume_too_large": "Volumes past the size limit are left out",
}


def digest_of(path: Path) -> str:
    if not path.is_file():  # Opening a pipe or a device would wait for ever.
        raise InvalidInput("unreadable_image", "it is a broken link or no ordinary file")
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise InvalidInput("unreadable_image", f"it cannot be opened ({error.strerror})") from None


def inspect_all(
    manifest: Manifest[Target], inspect: Inspector[Target, Facts], context: RunContext
) -> tuple[Manifest[Target], list[Facts]]:
    """The samples that pass `inspect`, each as it returned them, and the facts it gathered."""

    def attempt(sample: Sample[Target]) -> tuple[Sample[Target], Facts | TercelError]:
        try:
            return inspect(sample)
        except TercelError as error:
            return sample, error

    samples, facts = [], []
    refused: dict[str, dict[str, str]] = defaultdict(dict)
    results = map_ahead(attempt, manifest.samples, cpu_count())
    for sample, result in context.track("checking", results, len(manifest.samples)):
        if isinstance(result, TercelError):
            code = result.code if result.code in LEFT_OUT else "unreadable_files"
            refused[code][sample.name] = result.detail
        else:
            samples.append(sample)
            facts.append(result)
    findings = [_left_out(code, reasons) for code, reasons in refused.items()]
    if not samples:
        reasons = " ".join(finding.detail for finding in findings)
        raise InvalidInput("empty_dataset", f"No file of the data set can be used. {reasons}")
    return replace(manifest, samples=samples, findings=manifest.findings + findings), facts


def check_images(manifest: Manifest[Target], context: RunContext) -> Manifest[Target]:
    def inspect(sample: Sample[Target]) -> tuple[Sample[Target], Range | None]:
        digest = digest_of(sample.path)
        picture = read_picture(sample.path, at_least=1)
        shape = (picture.height, picture.width)
        return replace(sample, digest=digest, shape=shape), picture.deep_range

    checked, ranges = inspect_all(manifest, inspect, context)
    return note_leaks(replace(checked, intensity=shared_range(ranges)))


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
    return Finding.about(code, LEFT_OUT[code], list(reasons), f"{why}.")
