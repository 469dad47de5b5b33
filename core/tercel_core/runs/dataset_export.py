"""Writes a checked data set, with its corrections and splits, as a zip."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from tercel_core.data.manifest import Manifest
from tercel_core.data.writers import anomaly_folders, boxes, class_folders, mask_folders, tables
from tercel_core.data.writers.archive import Archive
from tercel_core.errors import InvalidInput
from tercel_core.files import atomic_path
from tercel_core.pipeline.corrections import apply_corrections
from tercel_core.runs.reread import CheckedFiles
from tercel_core.spec.review import Correction


def export_dataset(
    files: CheckedFiles,
    corrections: list[Correction],
    format: str,
    target: Path,
    revision: int | None = None,
) -> None:
    manifest = apply_corrections(files.whole(revision), files.task, corrections)
    if not manifest.samples:
        raise InvalidInput("empty_dataset", "No sample has a label yet. Export the queue instead.")
    writers: dict[str, Callable[[Manifest[Any], Archive], None]] = {
        "class_folders": class_folders.write,
        "tag_table": tables.write,
        "value_table": tables.write,
        "anomaly_folders": anomaly_folders.write,
        "coco": boxes.write_coco,
        "yolo": boxes.write_yolo,
        "mask_folders": partial(mask_folders.write, partial(files.task.decode, manifest=manifest)),
    }
    with atomic_path(target) as partial_file, ZipFile(partial_file, "w") as zipped:
        writers[format](manifest, Archive(zipped, files.context))
