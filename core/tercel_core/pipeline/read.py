"""From a spec to a checked manifest with its splits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.groups import apply_groups, note_parted_groups
from tercel_core.data.manifest import Manifest
from tercel_core.data.pool import read_pool
from tercel_core.data.readers.choice import Layout
from tercel_core.data.sources.opening import Contents, Source, open_source
from tercel_core.data.split import SplitMemory, assign_splits
from tercel_core.errors import InvalidInput
from tercel_core.pipeline.corrections import corrected
from tercel_core.pipeline.growth import grown, growth_of
from tercel_core.pipeline.layout import as_laid_out as as_laid_out
from tercel_core.pipeline.layout import for_table
from tercel_core.pipeline.resolve import require_fit
from tercel_core.spec.dataset import CAPTURED, UNLABELLED, DatasetSpec, Split, SplitSpec
from tercel_core.spec.growth import Growth
from tercel_core.spec.job import JobSpec
from tercel_core.spec.results import BACKGROUND
from tercel_core.tasks.base import AnyTask
from tercel_core.tasks.registry import task_named


def read_source(
    spec: JobSpec,
    source: Source,
    context: RunContext,
    memory: SplitMemory | None,
    earlier: Mapping[str, Split] | None = None,
    growth: Growth | None = None,
) -> tuple[JobSpec, AnyTask, Manifest[Any]]:
    """`growth` is by default that of the data set whose id the spec names."""
    spec = without_added_classes(
        spec.replace(dataset=source.dataset.with_defaults(split=SplitSpec()))
    )
    if spec.task:
        require_fit(spec, task_named(spec.task))
    if spec.dataset.labelled is False:
        task = task_named(str(spec.task))
        manifest = read_without_labels(source, spec.dataset, spec.classes, task, context)
    else:
        contents = source.contents()
        dataset = for_table(spec.dataset, contents)
        chosen = Layout.of(contents.files, dataset, spec.task, spec.classes).choose()
        task = task_named(chosen.task)
        require_fit(spec, task)
        spec = spec.replace(dataset=spec.dataset.replace(format=contents.format or chosen.format))
        manifest = task.read(contents.files, as_laid_out(spec, contents), context)
        manifest = task.placed(split_up(manifest, contents, spec.dataset, memory, earlier))
    own = len(manifest.classes)
    manifest = with_growth(manifest, task, spec.dataset, context, memory, growth)
    spec = spec.replace(dataset=spec.dataset.replace(added_classes=manifest.classes[own:] or None))
    manifest = corrected(manifest, task, spec.dataset, context, memory)
    return spec, task, task.review(manifest) if manifest.samples else manifest


def read_as_resolved(
    spec: JobSpec, task: AnyTask, context: RunContext, growth: Growth | None = None
) -> Manifest[Any]:
    """For a caller that knows the format, and needs neither splits nor corrections."""
    spec, source = without_added_classes(spec), open_source(spec.dataset, context)
    if spec.dataset.labelled is False:
        manifest = read_without_labels(source, spec.dataset, spec.classes, task, context)
    else:
        contents = source.contents()
        manifest = task.read(contents.files, as_laid_out(spec, contents), context)
    return with_growth(manifest, task, spec.dataset, context, None, growth)


def without_added_classes(spec: JobSpec) -> JobSpec:
    """A resolved spec lists every class, and the data set's own files lack the added ones."""
    if not (spec.classes and (added := spec.dataset.added_classes)):
        return spec
    classes = [name for name in spec.classes if name not in added]
    values = spec.dataset.mask_values and spec.dataset.mask_values[: len(classes)]
    return spec.replace(classes=classes or None, dataset=spec.dataset.replace(mask_values=values))


def read_without_labels(
    source: Source,
    dataset: DatasetSpec,
    classes: list[str] | None,
    task: AnyTask,
    context: RunContext,
) -> Manifest[Any]:
    if not classes:
        raise InvalidInput("invalid_spec", "classes: images without labels need them. List them.")
    if dataset.format == CAPTURED:
        pool = Manifest[None](CAPTURED, [], [])
    else:
        contents = source.contents(needs_labels=False)
        pool = apply_groups(read_pool(contents.files, context), contents.files, dataset)[0]
        pool = replace(pool, format=UNLABELLED, findings=[*contents.findings, *pool.findings])
    is_misnamed = task.schema.target == "masks" and BACKGROUND not in classes[0].lower()
    pool = pool.noting(
        "first_class_is_background",
        "The first class is the background, which is all that no mask covers",
        classes[:1] * is_misnamed,
        "If it is to be drawn, put 'background' before it in `classes`.",
    )
    return task.with_classes(replace(pool, samples=[], unlabelled=tuple(pool.samples)), classes)


def with_growth(
    manifest: Manifest[Any],
    task: AnyTask,
    dataset: DatasetSpec,
    context: RunContext,
    memory: SplitMemory | None,
    growth: Growth | None = None,
) -> Manifest[Any]:
    def read_stored(other: JobSpec) -> Manifest[Any]:
        return read_source(other, open_source(other.dataset, context), context, memory)[2]

    growth = growth_of(dataset, context) if growth is None else growth
    return grown(manifest, task, dataset, growth, read_stored, context, memory)


def split_up(
    manifest: Manifest[Any],
    contents: Contents,
    dataset: DatasetSpec,
    memory: SplitMemory | None,
    earlier: Mapping[str, Split] | None = None,
) -> Manifest[Any]:
    findings = [*contents.findings, *manifest.findings]
    manifest = replace(manifest, format=contents.format or manifest.format, findings=findings)
    grouped, split = apply_groups(manifest, contents.files, for_table(dataset, contents))
    return note_parted_groups(assign_splits(grouped, split, memory, earlier))
