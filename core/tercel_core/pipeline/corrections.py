"""Lays a revision's corrections over a manifest. The files stay as they are."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec
from tercel_core.spec.review import Correction
from tercel_core.tasks.base import AnyTask


def corrected(
    manifest: Manifest[Any], task: AnyTask, dataset: DatasetSpec, context: RunContext
) -> Manifest[Any]:
    """After the split, so that no correction moves a sample to another side."""
    if not (dataset.id and dataset.revision and context.library):
        return manifest
    corrections = context.library.corrections(dataset.id, dataset.revision)
    return apply_corrections(manifest, task, corrections)


def apply_corrections(
    manifest: Manifest[Any], task: AnyTask, corrections: list[Correction]
) -> Manifest[Any]:
    """In their order. A correction follows its file when that is renamed, but not when changed."""
    samples = {sample.name: sample for sample in manifest.samples}
    names_by_digest = defaultdict(list)
    for sample in manifest.samples:
        names_by_digest[sample.digest].append(sample.name)
    excluded, settled, stale = set[str](), set[str](), []
    for correction in corrections:
        alike = names_by_digest[correction.digest]
        name = correction.sample if correction.sample in alike or len(alike) != 1 else alike[0]
        if name not in alike or correction.label not in (None, *manifest.classes):
            stale.append(correction.sample)
            continue
        (excluded.add if correction.action == "exclude" else excluded.discard)(name)
        if correction.action in ("confirm", "relabel"):
            settled.add(name)
        if correction.label:
            if (changed := task.correct(samples[name], correction)) is None:
                stale.append(correction.sample)
            samples[name] = changed or samples[name]
    kept = [sample for name, sample in samples.items() if name not in excluded]
    if not kept:
        raise InvalidInput("empty_dataset", "The corrections exclude every sample. Undo some.")
    return replace(manifest, samples=kept, settled=frozenset(settled)).noting(
        "stale_corrections",
        "Corrections are not applied, as their files or classes have changed or gone",
        stale,
        "Review these samples again.",
    )
