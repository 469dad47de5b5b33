"""Lays a revision's corrections over a manifest. The files stay as they are."""

from dataclasses import replace
from typing import Any

import torch
from torchvision.ops import box_iou

from tercel_core.analysis.corrections import SampleIndex, fold
from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec
from tercel_core.spec.review import Correction, LabelIssue
from tercel_core.tasks.base import AnyTask

SAME_OBJECT_IOU = 0.5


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
    samples = {sample.name: sample for sample in manifest.samples}
    index = SampleIndex({name: s.digest for name, s in samples.items()}, manifest.classes)
    folded = fold(corrections, index)
    stale = [correction.sample for correction in folded.stale]
    for name, state in folded.states.items():
        if state.is_excluded:
            del samples[name]
            continue
        for correction in (c for c in state.in_force if c.label or c.value is not None):
            if correction.action == "confirm":
                correction = correction.replace(
                    action="relabel" if correction.label else "set_value"
                )
            if (changed := task.correct(samples[name], correction)) is None:
                stale.append(correction.sample)
            samples[name] = changed or samples[name]
    if not samples:
        raise InvalidInput("empty_dataset", "The corrections exclude every sample. Undo some.")
    settled = frozenset(name for name, state in folded.states.items() if state.verdict)
    tagged = frozenset((name, tag) for name, state in folded.states.items() for tag in state.tags)
    rejected = {
        name: [c for c in state.boxes if c.action == "reject_box"]
        for name, state in folded.states.items()
        if state.boxes
    }
    kept = list(samples.values())
    return replace(
        manifest, samples=kept, settled=settled, settled_tags=tagged, rejected_boxes=rejected
    ).noting(
        "stale_corrections",
        "Corrections are not applied, as their files or classes have changed or gone",
        stale,
        "Review these samples again.",
    )


def is_decided(issue: LabelIssue, manifest: Manifest[Any]) -> bool:
    """Whether a reviewer has vouched for the sample or the tag, or rejected much the same box."""
    rejected = manifest.rejected_boxes.get(issue.sample, [])
    boxes = [c.box for c in rejected if c.box and c.label == issue.suggested]
    if issue.box and boxes:
        overlaps = box_iou(torch.tensor([issue.box]), torch.tensor(boxes))
        if overlaps.max() >= SAME_OBJECT_IOU:
            return True
    tags = {(issue.sample, issue.given), (issue.sample, issue.suggested)}
    return issue.sample in manifest.settled or not tags.isdisjoint(manifest.settled_tags)
