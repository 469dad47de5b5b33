"""Turns a CVAT or Label Studio export into decisions about a data set's unlabelled images."""

import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tercel_core.data.decoding.signatures import format_of
from tercel_core.data.instances import instance_of
from tercel_core.data.manifest import Sample
from tercel_core.data.readers.image_index import ImageIndex
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.shapes.cvat import cvat_files, parse_cvat
from tercel_core.data.readers.shapes.label_studio import label_studio_files, parse_label_studio
from tercel_core.data.readers.shapes.shape_sets import MALFORMED, Item, Shape, ShapeSet
from tercel_core.data.readers.spellings import respellings
from tercel_core.data.sources.archives import unpack
from tercel_core.data.sources.limits import Allowance
from tercel_core.data.walk import File, list_files
from tercel_core.errors import InvalidInput, listing
from tercel_core.runs.queue_export import require_exchangeable
from tercel_core.runs.reread import CheckedFiles
from tercel_core.spec.labelling import ImportedLabels, ImportOrder
from tercel_core.spec.results import Notice
from tercel_core.spec.review import Decision

LEFT_OUT = {
    "unknown_sample": "Images that are not among the data set's unlabelled ones are left out",
    "not_reviewed": "Images that show no edit are left out, as nobody may have seen them. If "
    "every one was looked at, import them again with `reviewed`",
    "unusable_labels": "Images whose labels do not fit are left out",
}


def import_labels(files: CheckedFiles, upload: Path, order: ImportOrder) -> ImportedLabels:
    target, (manifest, samples) = require_exchangeable(files), files.present()
    waiting = {sample.path: sample for sample in samples.values() if sample.target is None}
    # An exported image is named after its digest. A user's own copy has the sample's name.
    names = [File(s.path, (f"{s.digest}.image",)) for s in waiting.values()]
    names += [File(s.path, tuple(s.name.split("/"))) for s in waiting.values()]
    decisions, left_out = {}, defaultdict(list)
    for item in _parsed(_unpacked(upload, order.filename, files), ImageIndex(names)):
        if item.image is None:
            left_out["unknown_sample"].append(item.named)
        elif not (item.is_edited or order.is_reviewed):
            left_out["not_reviewed"].append(waiting[item.image.path].name)
        else:
            sample = waiting[item.image.path]
            try:
                decisions[sample.name] = _decision(item, sample, target, manifest.classes)
            except (InvalidInput, ValueError) as error:
                left_out["unusable_labels"].append(f"{sample.name} ({error})")
    warnings = [
        Notice(code=code, detail=f"{LEFT_OUT[code]} ({len(found)}): {listing(found)}.")
        for code, found in left_out.items()
    ]
    return ImportedLabels(decisions=list(decisions.values()), warnings=warnings)


def _unpacked(upload: Path, name: str, files: CheckedFiles) -> Inventory:
    (folder := upload.with_name(".labels")).mkdir()
    if format_of(upload) == "zip":
        allowed = Allowance(upload.stat().st_size, files.context.largest_dataset_bytes)
        unpack(upload, name or "The upload", folder, allowed, files.context)
    else:  # Each reader knows its own by the content.
        for suffix in ("xml", "json", "csv"):
            shutil.copyfile(upload, folder / f"labels.{suffix}")
    return Inventory(list_files(folder, [folder]))


def _parsed(files: Inventory, images: ImageIndex) -> list[Item]:
    found = ShapeSet("", images)
    for find, parse in ((cvat_files, parse_cvat), (label_studio_files, parse_label_studio)):
        for file in find(files):
            try:
                parse(file, found, None)
            except MALFORMED as error:
                detail = f"The export is damaged ({error!r:.200}). Export it again."
                raise InvalidInput("unreadable_annotations", detail) from None
    if not found.items:
        raise InvalidInput(
            "no_annotations",
            "The file labels no image. Send 'CVAT for images', or Label Studio's JSON.",
        )
    return found.items


def _decision(item: Item, sample: Sample[Any], target: str, classes: list[str]) -> Decision:
    if item.error or item.stated_shape not in (None, sample.shape):
        raise ValueError(item.error or "it was labelled at another size or rotation")
    given = [*item.tags, *(shape.label for shape in item.shapes)]
    spelled = {name: name for name in given} | respellings(given, classes)
    if unknown := [name for name in spelled.values() if name not in classes]:
        raise ValueError(f"add the class {unknown[0]!r} first")
    tags = list(dict.fromkeys(spelled[tag] for tag in item.tags))
    shapes = [shape._replace(label=spelled[shape.label]) for shape in item.shapes]
    takes_shapes = target in ("boxes", "instances", "masks")
    if (tags if takes_shapes else shapes) or not all(shape.region for shape in shapes):
        raise ValueError("it has another kind of label than the task takes")
    common: dict[str, Any] = {"sample": sample.name, "origin": "imported"}
    if target in ("tags", "heat_maps"):
        if len(tags) != 1:
            raise ValueError(f"it has {len(tags)} classes, not one")
        return Decision(action="relabel", label=tags[0], **common)
    if target == "boxes":
        annotation: dict[str, Any] = {"boxes": [_box(shape, sample.shape) for shape in shapes]}
    elif takes_shapes:
        annotation = {"regions": _regions(shapes, sample.shape)}
    else:
        annotation = {"labels": tags}
    return Decision.model_validate(common | {"action": "annotate", "annotation": annotation})


def _box(shape: Shape, size: tuple[int, ...]) -> dict[str, Any]:
    assert shape.region
    limits = np.tile(size[::-1], 2)
    corners = np.multiply(shape.region.bounds(), limits if shape.region.is_relative else 1)
    corners = corners.clip(0, limits).round(3)
    if (corners[:2] >= corners[2:]).any():
        raise ValueError("a box has no area in the image")
    return {"label": shape.label} | dict(
        zip(("xmin", "ymin", "xmax", "ymax"), corners.tolist(), strict=True)
    )


def _regions(shapes: list[Shape], size: tuple[int, ...]) -> list[dict[str, Any]]:
    objects = defaultdict(list)
    for number, shape in enumerate(shapes):
        objects[shape.label, shape.group or number].append(shape.region)
    regions = []
    for (label, _), parts in objects.items():
        mask = np.zeros(size, bool)
        for part in filter(None, parts):
            part.paint(mask, True)
        if found := instance_of(label, mask, (0, 0), size):
            regions.append({"label": label, "rle": found.rle(size)})
    return regions
