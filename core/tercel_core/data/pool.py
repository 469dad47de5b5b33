"""Images that have no label yet, and the splits that new samples get beside old ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tercel_core.context import Workspace
from tercel_core.data.check import check_images
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.related.joining import deal_tied
from tercel_core.data.related.ties import find_ties
from tercel_core.data.related.units import units_of
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import UNLABELLED, Split, SplitSpec


def read_pool(files: list[File], context: Workspace) -> Manifest[None]:
    """Each image once, whatever folder it is in, as the manifest's `samples`."""
    if not (images := Inventory.of(files).images):
        raise InvalidInput("empty_dataset", "It holds no images. Check its path.")
    listed = Manifest(UNLABELLED, [], [Sample(file.name, file.path, None) for file in images])
    checked = check_images(listed, context)
    firsts = {sample.digest: sample.name for sample in reversed(checked.samples)}
    kept = [sample for sample in checked.samples if firsts[sample.digest] == sample.name]
    copies = {s.name: firsts[s.digest] for s in checked.samples if firsts[s.digest] != s.name}
    return replace(checked, samples=kept).noting(
        "duplicates_left_out",
        "Copies of other images are left out",
        list(copies),
        "Each image needs a label only once.",
        {name: f"It is the same file as {first}" for name, first in copies.items()},
    )


def splits_for(
    new: Sequence[Sample[Any]],
    old: Sequence[Sample[Any]],
    spec: SplitSpec,
    known: Mapping[str, Split],
) -> dict[str, Split]:
    """By digest. Those that are `known` stand, and a group or near twin follows its old members.

    The shares are of the new samples alone, or they would all go to a split that is short.
    """
    digests, groups = {s.digest for s in new}, {s.group for s in new} - {None}
    ties = find_ties([*old, *new]) if spec.auto_group else []
    ties = [tie for tie in ties if any(sample.digest in digests for sample in tie.samples)]
    tied = {sample.digest for tie in ties for sample in tie.samples}
    related = [sample for sample in old if sample.digest in tied or sample.group in groups]
    settled = {sample.digest: sample.split for sample in related if sample.split} | dict(known)
    drawn = deal_tied(units_of([*related, *new], settled), ties, spec)[0]
    return {digest: known.get(digest, drawn[digest]) for digest in digests}
