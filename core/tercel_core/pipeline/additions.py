"""Reads the images that one revision added, with labels or without."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.groups import apply_groups
from tercel_core.data.manifest import Manifest
from tercel_core.data.pool import read_pool
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.spellings import respellings, spelled_alike
from tercel_core.data.sources.opening import Source, open_source, open_upload
from tercel_core.data.walk import split_in
from tercel_core.errors import InvalidInput
from tercel_core.pipeline.layout import as_laid_out
from tercel_core.spec.dataset import CAPTURED, UNLABELLED, DatasetSpec
from tercel_core.spec.growth import Addition
from tercel_core.spec.job import JobSpec
from tercel_core.spec.review import Decision
from tercel_core.tasks.base import AnyTask

# Gives another stored data set's samples, with their splits and corrections.
ReadStored = Callable[[JobSpec], Manifest[Any]]
NOTES = (".md", ".rst", ".pdf", ".html", ".log", ".cff", ".bib", ".xmp", "")


def open_addition(addition: Addition, context: RunContext) -> Source:
    assert addition.source
    if addition.is_upload:
        return open_upload(addition.source, context)
    return open_source(addition.source, context, "addition")


def read_addition(
    addition: Addition,
    known: Manifest[Any],
    task: AnyTask,
    group_by: str | None,
    read_stored: ReadStored,
    context: RunContext,
) -> Manifest[Any]:
    """`known` has the samples so far, and the classes that the addition declares."""
    assert addition.source
    spec = JobSpec(dataset=addition.source, task=task.name)
    if addition.source.id and not addition.is_upload:
        return read_stored(spec.replace(classes=addition.source_classes))
    is_labelled = False if addition.label else addition.source.labelled
    contents = open_addition(addition, context).contents(needs_labels=is_labelled is not False)
    files = contents.files
    one_class = addition.label or _class_of_folder(addition, files, known, task)
    if one_class:
        manifest = _of_one_class(read_pool(files, context), one_class, task)
    elif is_labelled or (is_labelled is None and _may_have_labels(files, known)):
        read = task.read_added(files, as_laid_out(spec, contents), known, context)
        manifest = spelled_alike(read, known.classes)
    else:
        manifest = _without_labels(read_pool(files, context), files, is_labelled is None)
    manifest = _grouped(manifest, files, addition.source, group_by)
    if manifest.format == UNLABELLED:
        return replace(manifest, samples=[], unlabelled=tuple(manifest.samples))
    return manifest


def _folders(files: Inventory) -> set[tuple[str, ...]]:
    return {image.parts[:-1] for image in files.images}


def _has_documents(files: Inventory) -> bool:
    return any(file.is_document and file.suffix not in NOTES for file in files)


def _class_of_folder(
    addition: Addition, files: Inventory, known: Manifest[Any], task: AnyTask
) -> str | None:
    """Images in one folder have its class, if that is known or folders are classes here."""
    assert addition.source
    labelled, folders = addition.source.labelled, _folders(files)
    takes_classes = "relabel" in task.schema.corrections
    if labelled is False or len(folders) != 1 or _has_documents(files) or not takes_classes:
        return None
    inner = folders.pop()
    name = inner[-1] if inner else addition.source.title
    name = respellings([name], known.classes).get(name, name)
    is_new_class = labelled or (inner and known.format == "class_folders")
    return name if name in known.classes or (is_new_class and not split_in([name])) else None


def _may_have_labels(files: Inventory, known: Manifest[Any]) -> bool:
    """Where folders have given no label so far, those with unknown names only keep order."""
    folders = _folders(files)
    if _has_documents(files) or len(folders) < 2:
        return _has_documents(files)
    names = {name.lower() for folder in folders for name in folder}
    telling = {"masks", "labels", *(name.lower() for name in known.classes)}
    return known.format not in (UNLABELLED, CAPTURED) or not names.isdisjoint(telling)


def _of_one_class(pool: Manifest[Any], name: str, task: AnyTask) -> Manifest[Any]:
    samples = []
    for sample in pool.samples:
        placed = replace(sample, split=split_in(sample.name.split("/")[:-2]))
        samples.append(task.correct(placed, Decision(sample="-", action="relabel", label=name)))
    labelled = list(filter(None, samples))
    return replace(pool, format="class_folders", classes=[name], samples=labelled)


def _without_labels(pool: Manifest[Any], files: Inventory, is_inferred: bool) -> Manifest[Any]:
    return pool.noting(
        "folders_not_read",
        "Images are added without labels, though their folders could be labels",
        [s.name for s in pool.samples if "/" in s.name] if is_inferred else [],
        "If they are, take the addition back and add them with `labelled` set to true.",
    )


def _grouped(
    manifest: Manifest[Any], files: Inventory, source: DatasetSpec, group_by: str | None
) -> Manifest[Any]:
    """The data set's own rule need not fit these files' names."""
    try:
        return apply_groups(manifest, files, source.with_defaults(group_by=group_by))[0]
    except InvalidInput as error:
        if source.group_by:
            raise
        what = "Samples to which the data set's rule gives no group are split one by one"
        names = [sample.name for sample in manifest.samples]
        return manifest.noting("ungrouped_files", what, names, error.detail)
