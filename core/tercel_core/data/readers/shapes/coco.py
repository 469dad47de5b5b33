"""COCO JSON: one file, or one for each split."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.decoding.regions import Outline
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.shapes.annotated import Annotated, note_keypoints
from tercel_core.data.readers.shapes.hazy import with_clean_partners
from tercel_core.data.readers.shapes.run_codes import coco_runs
from tercel_core.data.readers.shapes.shape_sets import MALFORMED, OUTLINE_TASKS, Shape, ShapeSet
from tercel_core.data.readers.text import (
    class_name,
    read_text,
    start_of,
)
from tercel_core.data.walk import File, split_in
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec

LARGEST_JSON = 2**30
# More JSON files than this are a note for each image, and not COCO.
MOST_FILES = 20
OTHER_KINDS = ("captions_", "person_keypoints_", "panoptic_", "stuff_")
NEEDS = "needs `images`, `annotations` and `categories`"
Json = dict[str, Any]


def coco_files(files: Inventory) -> list[File]:
    found = [f for f in files.ending(".json") if not f.parts[-1].startswith(OTHER_KINDS)]
    if len(found) > MOST_FILES:
        found = [file for file in found if not files.finder.any_named(file.parts[-1])]
    return [f for f in found if len(found) <= MOST_FILES and _looks_like_coco(f)]


def claim_coco(files: Inventory, _: DatasetSpec) -> Claim | None:
    return Claim(found) if (found := files.once(coco_files)) else None


def read_coco(files: Inventory, _: DatasetSpec, task: str) -> Manifest[Any]:
    if task == "detection":
        return with_clean_partners(_read_boxes, files)
    found = ShapeSet("coco", files.finder)
    for file, names, entry, annotations in _entries(files, found.classes, []):
        name = entry["file_name"]
        with found.item(file, name, files.finder.find(name, file)) as item:
            item.shapes = [
                shape._replace(group=str(number), is_crowd=bool(int(a.get("iscrowd") or 0)))
                for number, a in enumerate(annotations)
                for shape in _outlines(a, names)
            ]
    return found.manifest(task)


def _read_boxes(files: Inventory) -> Manifest[Boxes]:
    found, classes, turned, posed = Annotated("coco", files.finder), list[str](), [], []
    outlined = []
    for file, names, entry, annotations in _entries(files, classes, found.missing):
        name = entry["file_name"]
        image = found.index.find(name, file)
        try:
            boxes = tuple(_box(annotation, names) for annotation in annotations)
            stated = int(entry.get("height") or 0), int(entry.get("width") or 0)
            turned += [name for annotation in annotations if _angle(annotation)]
        except MALFORMED as error:
            found.refuse(f"{file.name}: {name}", f"a bbox or a size is wrong ({error!r})", image)
            continue
        posed += [name for annotation in annotations if annotation.get("keypoints")]
        outlined += [name for annotation in annotations if _is_outlined(annotation)]
        split = split_in(file.parts) or split_in(image.parts[:-1] if image else ())
        found.add(image, name, Boxes(boxes, stated_shape=stated if all(stated) else None), split)
    return (
        note_keypoints(found.manifest(classes), posed)
        .noting(
            "rotated_boxes",
            "Rotated boxes count as the upright boxes around them",
            turned,
            "The detector's boxes are upright too.",
        )
        .noting(
            "polygons_as_boxes",
            "Objects have outlines, and only their boxes are read",
            outlined,
            "For each object's mask, set task to 'instance_segmentation'.",
        )
    )


def _entries(
    files: Inventory, classes: list[str], missing: list[str]
) -> Iterator[tuple[File, dict[str, str], Json, list[Json]]]:
    """Each image's entry and annotations. The lists gain the classes and the unknown images."""
    if not (found := files.once(coco_files)):
        raise InvalidInput("no_annotations", f"There is no COCO file. It {NEEDS}.")
    for file in found:
        try:
            content = json.loads(read_text(file, LARGEST_JSON))
            categories = sorted(content["categories"], key=lambda category: int(category["id"]))
            names = {str(category["id"]): class_name(category["name"]) for category in categories}
            by_image = defaultdict(list)
            for annotation in content["annotations"]:
                by_image[str(annotation["image_id"])].append(annotation)
            for entry in content["images"]:
                entry["file_name"] = entry["file_name"].encode(errors="replace").decode()
            entries = [(entry, by_image.pop(str(entry["id"]), [])) for entry in content["images"]]
        except MALFORMED as error:
            raise InvalidInput(
                "unreadable_annotations",
                f"{file.name} is not valid COCO JSON ({type(error).__name__}: {error!s:.200}). It "
                f"{NEEDS}; export it again.",
            ) from None
        classes += names.values()
        yield from ((file, names, *pair) for pair in entries)
        missing += [f"{file.name}: image_id {number!r}" for number in by_image]


def _looks_like_coco(file: File) -> bool:
    text = start_of(file, LARGEST_JSON)
    has_shapes = '"bbox"' in text or ('"segmentation"' in text and '"category_id"' in text)
    return '"images"' in text and '"file_name"' in text and has_shapes


def _label(annotation: Json, names: dict[str, str]) -> str:
    return names.get(str(annotation["category_id"])) or class_name(annotation["category_id"])


def _is_outlined(annotation: Json) -> bool:
    """Some tools write a box's four corners as its outline."""
    given = annotation.get("segmentation")
    parts = given if isinstance(given, list) else []
    return isinstance(given, dict) or any(isinstance(p, list) and len(p) > 10 for p in parts)


def _angle(annotation: Json) -> float:
    """CVAT gives a box as it was before it was turned about its middle."""
    attributes = annotation.get("attributes")
    return float(attributes.get("rotation") or 0) % 360 if isinstance(attributes, dict) else 0


def _box(annotation: Json, names: dict[str, str]) -> Box:
    if annotation.get("bbox") or not annotation.get("segmentation"):
        x, y, width, height = map(float, annotation["bbox"])
        corners = x, y, x + width, y + height
    else:
        parts = [shape.region.bounds() for shape in _outlines(annotation, names) if shape.region]
        corners = Outline.of([pair for part in parts for pair in (part[:2], part[2:])]).bounds()
    if angle := _angle(annotation):
        corners = Outline.box(*corners).turned(angle).bounds()
    return Box(_label(annotation, names), *corners, bool(int(annotation.get("iscrowd") or 0)))


def _outlines(annotation: Json, names: dict[str, str]) -> list[Shape]:
    label, given = _label(annotation, names), annotation.get("segmentation")
    if not given:
        raise ValueError("an object has a box and no outline; set task to 'detection'")
    if isinstance(given, dict):
        return [Shape(label, coco_runs(given))]
    return [Shape(label, Outline.of(np.array(part, float).reshape(-1, 2))) for part in given]


READER = Reader("coco", "COCO JSON", ("detection", *OUTLINE_TASKS), claim_coco, read_coco)
