"""Reads the images without labels on which a student learns from its teacher."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.check import check_images
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.related.twins import twin_pairs
from tercel_core.data.sources.opening import open_source, pinned
from tercel_core.errors import InvalidInput, TercelError
from tercel_core.pipeline.growth import added_files
from tercel_core.spec.dataset import DatasetSpec
from tercel_core.spec.events import Warned

FIELD = "unlabelled"


def read_unlabelled(
    source: DatasetSpec, manifest: Manifest[Any], context: RunContext
) -> list[Sample[None]]:
    """Each image once, whatever folder it is in, but for those that the manifest has."""
    with _naming_the_field():
        own = open_source(source, context, FIELD).contents(needs_labels=False).files
        files = [*own, *added_files(source, context)]
        found = [Sample(file.name, file.path, None) for file in files if not file.is_document]
        if not found:
            raise InvalidInput("empty_dataset", "It holds no images. Check its path.")
        checked = check_images(Manifest(FIELD, [], found), context)
    copies = _copies(checked.samples, manifest)
    checked = checked.noting(
        "unlabelled_copies",
        "Images that the data set has too are left out",
        [sample.name for sample in checked.samples if sample.digest in copies],
        "Learning from validation or test images would flatter the scores.",
    )
    for finding in checked.findings:
        detail = f"{FIELD}: {finding.detail}"
        context.emit(Warned(warning=finding.model_copy(update={"detail": detail})))
    return list({s.digest: s for s in checked.samples if s.digest not in copies}.values())


def pin_unlabelled(source: DatasetSpec, context: RunContext) -> DatasetSpec:
    with _naming_the_field():
        return pinned(source, context)


def _copies(samples: list[Sample[None]], manifest: Manifest[Any]) -> set[str]:
    """The manifest's digests, and those of resized or flipped copies of its held-out images."""
    digests = {sample.digest for sample in manifest.samples}
    held_out = [s.thumbnail for s in manifest.samples if s.split != "train" and s.thumbnail]
    for pair in twin_pairs(held_out + [sample.thumbnail for sample in samples]).tolist():
        if min(pair) < len(held_out) <= max(pair):
            digests.add(samples[max(pair) - len(held_out)].digest)
    return digests


@contextmanager
def _naming_the_field() -> Iterator[None]:
    """Readers' errors speak of "the data set", and a job with `unlabelled` has two."""
    try:
        yield
    except TercelError as error:
        if error.detail.startswith(FIELD):
            raise
        raise type(error)(error.code, f"{FIELD}: {error.detail}") from None
