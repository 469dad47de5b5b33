"""Annotation lines: `path x1,y1,x2,y2,class x1,y1,x2,y2,class …`, in a file for each split."""

import re

from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.shapes.annotated import Annotated, numbered_class
from tercel_core.data.readers.shapes.hazy import with_clean_partners
from tercel_core.data.readers.text import (
    class_name,
    listed_classes,
    read_text,
    start_of,
)
from tercel_core.data.walk import File, split_in
from tercel_core.errors import InvalidInput

BOX = re.compile(r"\.\w{2,5}\"?[ \t]+(-?[\d.]+,){4}\S")
# A path may have spaces, so it ends where the first of the comma-separated fields begins.
FIRST_BOX = re.compile(r"\s+(?=-?[\d.]+,)")
MOST_FILES = 50


def line_files(files: Inventory) -> list[File]:
    found = sorted(files.ending(".txt"), key=lambda file: len(file.parts))
    return [file for file in found[:MOST_FILES] if BOX.search(start_of(file))]


def read_annotation_lines(files: Inventory) -> Manifest[Boxes]:
    found, names = Annotated("annotation_lines", files.finder), listed_classes(files)
    if not (lists := line_files(files)):
        raise InvalidInput(
            "no_annotations",
            "There are no boxes. Add them in a format that GET /tasks lists, such as COCO JSON, "
            "Pascal VOC XML, YOLO text or annotation lines.",
        )
    for file in lists:
        for number, line in enumerate(read_text(file).splitlines(), 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            path, *rest = FIRST_BOX.split(line.strip(), maxsplit=1)
            image = found.index.find(path, file)
            try:
                boxes = tuple(_box(field, names) for field in "".join(rest).split())
            except ValueError:
                found.refuse(f"{file.name}:{number}", "a box is not x1,y1,x2,y2,class", image)
            else:
                found.add(image, path, Boxes(boxes), split_in(file.parts))
    return found.manifest(names)


def _box(field: str, names: list[str]) -> Box:
    *corners, label = field.split(",")
    xmin, ymin, xmax, ymax = map(float, corners)
    name = numbered_class(label, names) if label.isdecimal() else class_name(label)
    return Box(name, xmin, ymin, xmax, ymax)


READER = Reader(
    "annotation_lines",
    "lists of images with their boxes",
    ("detection",),
    lambda files, _: Claim(found) if (found := line_files(files)) else None,
    lambda files, *_: with_clean_partners(read_annotation_lines, files),
)
