"""Lays a revision's corrections over a manifest. The files stay as they are."""

from dataclasses import replace
from typing import Any, cast

import torch
from torchvision.ops import box_iou

from tercel_core.analysis.corrections import SampleIndex, SampleState, fold
from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.related.units import deal, units_of
from tercel_core.data.split import SplitMemory
from tercel_core.errors import InvalidInput
from tercel_core.spec.annotations import Annotation
from tercel_core.spec.dataset import DatasetSpec, Split, SplitSpec
from tercel_core.spec.review import Correction, LabelIssue
from tercel_core.tasks.base import AnyTask

SAME_OBJECT_IOU = 0.5


def corrected(
    manifest: Manifest[Any],
    task: AnyTask,
    dataset: DatasetSpec,
    context: RunContext,
    memory: SplitMemory | None = None,
) -> Manifest[Any]:
    """After the split, so that no correction moves a sample to another side."""
    if not (dataset.id and dataset.revision and context.library):
        return manifest
    corrections = context.library.corrections(dataset.id, dataset.revision)
    applied = apply_corrections(manifest, task, corrections)
    return _with_validation(applied, dataset, memory) if manifest.unlabelled else applied


def apply_corrections(
    manifest: Manifest[Any], task: AnyTask, corrections: list[Correction]
) -> Manifest[Any]:
    samples: dict[str, Sample[Any]] = {
        sample.name: sample for sample in (*manifest.samples, *manifest.unlabelled)
    }
    index = SampleIndex({name: s.digest for name, s in samples.items()}, manifest.classes)
    folded = fold(corrections, index)
    stale = [correction.sample for correction in folded.stale]
    for name, state in folded.states.items():
        if state.is_excluded:
            del samples[name]
        elif samples[name].target is not None or state.split:
            samples[name], misfits = _revised(samples[name], state, task, manifest.classes)
            stale += misfits
    if corrections and not samples:
        raise InvalidInput("empty_dataset", "The corrections exclude every sample. Undo some.")
    settled = frozenset(name for name, s in folded.states.items() if s.verdict or s.annotated)
    tagged = frozenset((name, tag) for name, state in folded.states.items() for tag in state.tags)
    rejected = {
        name: [c for c in state.boxes if c.action == "reject_box"]
        for name, state in folded.states.items()
        if state.boxes
    }
    kept = [sample for sample in samples.values() if sample.target is not None]
    manifest = replace(manifest, unlabelled=tuple(s for s in samples.values() if s.target is None))
    return replace(
        manifest, samples=kept, settled=settled, settled_tags=tagged, rejected_boxes=rejected
    ).noting(
        "stale_corrections",
        "Corrections are not applied, as their files or classes have changed or gone",
        stale,
        "Review these samples again.",
    )


def _revised(
    sample: Sample[Any], state: SampleState[Correction], task: AnyTask, classes: list[str]
) -> tuple[Sample[Any], list[str]]:
    """Also a name for each decision that does not fit the sample."""
    annotation, misfits = state.annotation, []
    if sample.target is None:
        sample = replace(sample, split=cast(Split, state.split))
        annotation = annotation or (Annotation() if "annotate" in task.schema.corrections else None)
    if annotation:
        if (changed := task.annotate(sample, annotation, classes)) is None:
            return sample, [sample.name]
        sample = changed
    for correction in (c for c in state.in_force if c.label or c.value is not None):
        if correction.action == "confirm":
            correction = correction.replace(action="relabel" if correction.label else "set_value")
        if (changed := task.correct(sample, correction)) is None:
            misfits.append(correction.sample)
        sample = changed or sample
    return sample, misfits


def _with_validation(
    manifest: Manifest[Any], dataset: DatasetSpec, memory: SplitMemory | None
) -> Manifest[Any]:
    """Labels that were not given in the queue's order may miss all that it kept for validation."""
    scheme, training = f"first labels of {dataset.id}", manifest.of("train")
    held = memory.recall(scheme, [sample.digest for sample in training]) if memory else {}
    if not held and not manifest.of("val"):
        drawn = deal(units_of(training, {}), (dataset.split or SplitSpec()).replace(test=0))
        held = {digest: split for digest, split in drawn.items() if split == "val"}
        if memory:
            memory.remember(scheme, held)
    samples = [replace(s, split=held.get(s.digest, s.split)) for s in manifest.samples]
    return replace(manifest, samples=samples).noting(
        "validation_not_random",
        "No image that was kept for validation had a label, so these training images validate",
        [sample.name for sample in samples if sample.digest in held],
        "They were not drawn at random, which may bias the score. Label in the queue's order.",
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
