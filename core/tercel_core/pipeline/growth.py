"""Joins what a data set's revisions have added to its own files. Old samples keep their splits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.pool import read_pool, splits_for
from tercel_core.data.readers.spellings import respellings
from tercel_core.data.split import SplitMemory, scheme_of
from tercel_core.data.walk import File
from tercel_core.errors import Forbidden, InvalidInput, NotFound, TooLarge
from tercel_core.pipeline.additions import ReadStored, open_addition, read_addition
from tercel_core.spec.dataset import DatasetSpec, Split, SplitSpec
from tercel_core.spec.growth import Growth
from tercel_core.spec.results import Finding
from tercel_core.tasks.base import AnyTask

# What is wrong with one addition's files must not make the whole data set unusable.
REFUSALS = (InvalidInput, NotFound, TooLarge, Forbidden)


def growth_of(dataset: DatasetSpec, context: RunContext) -> Growth:
    return context.growth(dataset.id, dataset.revision) if dataset.id else Growth()


def grown(
    manifest: Manifest[Any],
    task: AnyTask,
    dataset: DatasetSpec,
    growth: Growth,
    read_stored: ReadStored,
    context: RunContext,
    memory: SplitMemory | None,
) -> Manifest[Any]:
    split = dataset.split or SplitSpec()
    group_by = dataset.group_by or split.group_pattern or split.group_column
    for addition in growth.additions:
        manifest = _with_more_classes(manifest, task, list(addition.classes))
        if addition.source is None:
            continue
        try:
            part = read_addition(addition, manifest, task, group_by, read_stored, context)
            joined = _joined(manifest, part, task, addition.revision)
        except REFUSALS as error:
            manifest = _noting_refusal(manifest, addition.revision, error.detail)
        else:
            manifest = task.placed(_split_up(joined, addition.revision, split, growth, memory))
    if growth.captured:
        try:
            pool = read_pool(_captured_files(growth), context)
        except InvalidInput as error:
            manifest = _noting_refusal(manifest, None, error.detail)
        else:
            part = replace(pool, samples=[], unlabelled=tuple(pool.samples))
            manifest = _joined(manifest, part, task, 0)
    return manifest


def added_files(dataset: DatasetSpec, context: RunContext) -> list[File]:
    """All that the data set has gained, for a job that reads no labels."""
    growth, files = growth_of(dataset, context), []
    for addition in (each for each in growth.additions if each.source):
        try:
            own = list(open_addition(addition, context).contents(needs_labels=False).files)
        except REFUSALS as error:
            context.warn("addition_left_out", _refusal(addition.revision, error.detail))
            continue
        if addition.source and not addition.is_upload:
            own += added_files(addition.source, context)
        files += [File(file.path, (_folder(addition.revision), *file.parts)) for file in own]
    return files + _captured_files(growth)


def with_splits_reserved(
    manifest: Manifest[Any], spec: SplitSpec, settled: Mapping[str, Split]
) -> Manifest[Any]:
    """Chosen before anything is known of an image, so that no model has a say in what tests it."""
    if not manifest.unlabelled:
        return manifest
    splits = splits_for(manifest.unlabelled, manifest.samples, spec, settled)
    pool = tuple(replace(sample, split=splits[sample.digest]) for sample in manifest.unlabelled)
    return replace(manifest, unlabelled=pool)


def _with_more_classes(manifest: Manifest[Any], task: AnyTask, names: list[str]) -> Manifest[Any]:
    spelled = respellings(names, manifest.classes)
    classes = list(dict.fromkeys([*manifest.classes, *(spelled.get(n, n) for n in names)]))
    return manifest if classes == manifest.classes else task.with_classes(manifest, classes)


def _joined(old: Manifest[Any], part: Manifest[Any], task: AnyTask, revision: int) -> Manifest[Any]:
    """A copy of an unlabelled image gives it its label. Any other copy is left out."""
    has_background = task.schema.target == "masks"
    new_classes = [name for name in part.classes[has_background:] if name not in old.classes]
    old = _with_more_classes(old, task, new_classes)
    if part.samples:
        part = task.with_classes(part, old.classes)
    labelled = {sample.digest: sample for sample in old.samples}
    waiting = {sample.digest: sample for sample in old.unlabelled}
    names = {sample.name for sample in (*old.samples, *old.unlabelled)}
    samples, copies = list(old.samples), {}

    def named(sample: Sample[Any]) -> Sample[Any]:
        name = sample.name
        while name in names:
            name = f"{_folder(revision)}/{name}"
        names.add(name)
        return replace(sample, name=name, added_in=revision)

    for sample in (*part.samples, *part.unlabelled):
        is_labelled = sample.target is not None
        if held := labelled.get(sample.digest) or (not is_labelled and waiting.get(sample.digest)):
            copies[sample.name] = f"It is the same file as {held.name}"
        elif not is_labelled:
            waiting[sample.digest] = named(replace(sample, split=None))
        else:
            twin = waiting.pop(sample.digest, None)
            new = replace(sample, name=twin.name, added_in=revision) if twin else named(sample)
            samples.append(labelled.setdefault(sample.digest, new))
    found = part.noting(
        "duplicates_left_out",
        "Images that the data set has already are left out",
        list(copies) * bool(revision),
        "To change a label, correct it.",
        copies,
    ).noting("new_classes", "Classes are new", new_classes, "Check their spelling.")
    findings = [_of_revision(finding, revision) for finding in found.findings]
    return replace(
        old,
        samples=samples,
        unlabelled=tuple(waiting.values()),
        findings=old.findings + findings,
        intensity=old.intensity if old.samples or old.unlabelled else part.intensity,
    )


def _split_up(
    manifest: Manifest[Any],
    revision: int,
    spec: SplitSpec,
    growth: Growth,
    memory: SplitMemory | None,
) -> Manifest[Any]:
    def is_open(sample: Sample[Any]) -> bool:
        return sample.added_in == revision and sample.split is None

    if not (new := list(filter(is_open, manifest.samples))):
        return manifest
    scheme, digests = scheme_of(spec), [sample.digest for sample in new]
    known = (memory.recall(scheme, digests) if memory else {}) | dict(growth.splits)
    splits = splits_for(new, [s for s in manifest.samples if not is_open(s)], spec, known)
    if memory:
        memory.remember(scheme, {d: split for d, split in splits.items() if d not in known})
    samples = [replace(s, split=splits[s.digest]) if is_open(s) else s for s in manifest.samples]
    return replace(manifest, samples=samples)


def _captured_files(growth: Growth) -> list[File]:
    return [File(path, tuple(name.split("/"))) for name, path in growth.captured.items()]


def _folder(revision: int) -> str:
    return f"revision-{revision}"


def _of_revision(finding: Finding, revision: int) -> Finding:
    where = f"Revision {revision}" if revision else "Captured images"
    return finding.model_copy(update={"detail": f"{where}: {finding.detail}"})


def _refusal(revision: int | None, cause: str) -> str:
    if revision is None:
        return f"The captured images are left out. {cause}"
    return (
        f"All that revision {revision} added is left out; take it back, and add it again. {cause}"
    )


def _noting_refusal(manifest: Manifest[Any], revision: int | None, cause: str) -> Manifest[Any]:
    detail = _refusal(revision, cause)
    finding = Finding(code="addition_left_out", detail=detail, count=0, samples=[])
    return replace(manifest, findings=[*manifest.findings, finding])
