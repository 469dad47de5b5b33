"""COCO JSON: one file, or one for each split."""

import json
from collections import defaultdict
from typing import Any

from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.shapes.annotated import Annotated
from tercel_core.data.readers.shapes.hazy import with_clean_partners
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
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


def coco_files(files: Inventory) -> list[File]:
    found = [f for f in files.ending(".json") if not f.parts[-1].startswith(OTHER_KINDS)]
    if len(found) > MOST_FILES:
        found = [file for file in found if not files.finder.any_named(file.parts[-1])]
    return [f for f in found if len(found) <= MOST_FILES and _looks_like_coco(f)]


def claim_coco(files: Inventory, _: DatasetSpec) -> Claim | None:
    return Claim(found) if (found := files.once(coco_files)) else None


def read_coco(files: Inventory) -> Manifest[Boxes]:
    found, classes = Annotated("coco", files.finder), []
    for file in files.once(coco_files):
        try:
            classes += _read_file(file, json.loads(read_text(file, LARGEST_JSON)), found)
        except MALFORMED as error:
            raise InvalidInput(
                "unreadable_annotations",
                f"{file.name} is not valid COCO JSON ({type(error).__name__}: {error!s:.200}). It "
                "needs `images`, `annotations` and `categories`; export it again.",
            ) from None
    return found.manifest(classes)


def _looks_like_coco(file: File) -> bool:
    text = start_of(file, LARGEST_JSON)
    return '"images"' in text and '"file_name"' in text and '"bbox"' in text


def _read_file(file: File, content: dict[str, Any], found: Annotated) -> list[str]:
    categories = sorted(content["categories"], key=lambda category: int(category["id"]))
    names = {str(category["id"]): class_name(category["name"]) for category in categories}
    by_image = defaultdict(list)
    for annotation in content["annotations"]:
        by_image[str(annotation["image_id"])].append(annotation)
    for entry in content["images"]:
        name = entry["file_name"].encode(errors="replace").decode()
        image, annotations = found.index.find(name, file), by_image.pop(str(entry["id"]), [])
        try:
            boxes = tuple(_box(annotation, names) for annotation in annotations)
            stated = int(entry.get("height") or 0), int(entry.get("width") or 0)
        except MALFORMED as error:
            found.refuse(f"{file.name}: {name}", f"a bbox or a size is wrong ({error!r})", image)
            continue
        split = split_in(file.parts) or split_in(image.parts[:-1] if image else ())
        found.add(image, name, Boxes(boxes, stated_shape=stated if all(stated) else None), split)
    found.missing += [f"{file.name}: image_id {number!r}" for number in by_image]
    return list(names.values())


def _box(annotation: dict[str, Any], names: dict[str, str]) -> Box:
    x, y, width, height = map(float, annotation["bbox"])
    label = names.get(str(annotation["category_id"])) or class_name(annotation["category_id"])
    return Box(label, x, y, x + width, y + height, bool(int(annotation.get("iscrowd") or 0)))


READER = Reader(
    "coco",
    "COCO JSON",
    ("detection",),
    claim_coco,
    lambda files, *_: with_clean_partners(read_coco, files),
)
