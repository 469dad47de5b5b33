"""From a spec to a checked manifest with its splits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.groups import apply_groups, note_parted_groups
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.choice import Layout
from tercel_core.data.sources.opening import Contents, Source
from tercel_core.data.split import SplitMemory, assign_splits
from tercel_core.errors import InvalidInput
from tercel_core.pipeline.corrections import corrected
from tercel_core.pipeline.resolve import require_fit
from tercel_core.spec.dataset import FIRST_MATCH, PARQUET, DatasetSpec, Split, SplitSpec
from tercel_core.spec.job import JobSpec
from tercel_core.tasks.base import AnyTask
from tercel_core.tasks.registry import task_named


def read_source(
    spec: JobSpec,
    source: Source,
    context: RunContext,
    memory: SplitMemory | None,
    earlier: Mapping[str, Split] | None = None,
) -> tuple[JobSpec, AnyTask, Manifest[Any]]:
    spec = spec.replace(dataset=source.dataset.with_defaults(split=SplitSpec()))
    contents = source.contents()
    if spec.task:
        require_fit(spec, task_named(spec.task))
    dataset = _for_table(spec.dataset, contents)
    chosen = Layout.of(contents.files, dataset, spec.task, spec.classes).choose()
    task = task_named(chosen.task)
    require_fit(spec, task)
    spec = spec.replace(dataset=spec.dataset.replace(format=contents.format or chosen.format))
    manifest = task.read(contents.files, as_laid_out(spec, contents), context)
    manifest = task.placed(split_up(manifest, contents, spec.dataset, memory, earlier))
    return spec, task, task.review(corrected(manifest, task, spec.dataset, context))


def as_laid_out(spec: JobSpec, contents: Contents) -> JobSpec:
    """Where Tercel has written the table, the columns that the spec names are already chosen."""
    return spec.replace(dataset=_for_table(spec.dataset, contents))


def split_up(
    manifest: Manifest[Any],
    contents: Contents,
    dataset: DatasetSpec,
    memory: SplitMemory | None,
    earlier: Mapping[str, Split] | None = None,
) -> Manifest[Any]:
    findings = [*contents.findings, *manifest.findings]
    manifest = replace(manifest, format=contents.format or manifest.format, findings=findings)
    grouped, split = apply_groups(manifest, contents.files, _for_table(dataset, contents))
    return note_parted_groups(assign_splits(grouped, split, memory, earlier))


def _for_table(dataset: DatasetSpec, contents: Contents) -> DatasetSpec:
    if contents.format is None:
        if dataset.format == PARQUET:
            raise InvalidInput("invalid_spec", "dataset.format: no parquet file holds images.")
        return dataset
    if dataset.format not in (None, FIRST_MATCH, contents.format):
        raise InvalidInput(
            "invalid_spec", f"dataset.format: these files are {contents.format}. Drop the field."
        )
    columns = {"image_column": "file_name", "label_column": "label"}
    return dataset.replace(format=FIRST_MATCH, table=None, **columns)
