"""Annotation lines: `path x1,y1,x2,y2,class x1,y1,x2,y2,class …`, in a file for each split."""

import re

from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.annotated import Annotated, listed_classes, numbered_class
from tercel_core.data.readers.image_index import ImageIndex
from tercel_core.data.readers.text import class_name, read_text
from tercel_core.data.walk import File, split_in

BOX = re.compile(r"\.\w{2,5}\"?[ \t]+(-?[\d.]+,){4}\S")
# A path may have spaces, so it ends where the first of the comma-separated fields begins.
FIRST_BOX = re.compile(r"\s+(?=-?[\d.]+,)")
MOST_FILES = 50


def line_files(files: list[File]) -> list[File]:
    found = [file for file in files if file.name.lower().endswith(".txt")]
    found.sort(key=lambda file: len(file.parts))
    return [file for file in found[:MOST_FILES] if BOX.search(read_text(file))]


def read_annotation_lines(files: list[File]) -> Manifest[Boxes]:
    found, names = Annotated("annotation_lines", ImageIndex(files)), listed_classes(files)
    for file in line_files(files):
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
