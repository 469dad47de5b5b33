"""Labelme: a JSON file for each image."""

import base64
import math
import re
from typing import Any

from tercel_core.data.decoding.regions import Outline, Stencil
from tercel_core.data.readers.inventory import Inventory, spread
from tercel_core.data.readers.shapes.shape_sets import Shape, ShapeSet
from tercel_core.data.readers.shapes.tools import read_json, tool_reader
from tercel_core.data.readers.text import class_name, start_of
from tercel_core.data.walk import File

SNIFFED_FILES = 20
SHAPES = re.compile(r'"shapes"\s*:\s*\[')


def labelme_files(files: Inventory) -> list[File]:
    found = files.ending(".json")
    if not any(map(_is_labelme, spread(found, SNIFFED_FILES))):
        return []
    return [file for file in found if _is_labelme(file)]


def _is_labelme(file: File) -> bool:
    text = start_of(file)
    return bool(SHAPES.search(text)) and ('"imagePath"' in text or '"shape_type"' in text)


def parse_labelme(file: File, found: ShapeSet, _: str | None) -> None:
    # Images are often renamed with their files, and `imagePath` then names another one.
    with found.item(file, file.name, found.index.find(file.name, file)) as item:
        content = read_json(file)
        item.image = item.image or found.index.find(content.get("imagePath") or "", file)
        item.state(content.get("imageHeight"), content.get("imageWidth"))
        item.shapes = [_shape(s)._replace(group=_group(s)) for s in content["shapes"]]
        item.tags = [class_name(name) for name, on in (content.get("flags") or {}).items() if on]


def _group(shape: dict[str, Any]) -> str | None:
    return None if shape.get("group_id") is None else str(shape["group_id"])


def _shape(shape: dict[str, Any]) -> Shape:
    label, kind = class_name(shape["label"]), shape.get("shape_type") or "polygon"
    outline = Outline.of(shape["points"])
    if kind == "rectangle":
        return Shape(label, Outline.box(*outline.bounds()), is_box=True)
    if kind == "circle":
        x, y, *rim = outline.points
        radius = math.dist((x, y), rim)
        return Shape(label, Outline.ellipse(x, y, radius, radius))
    if kind == "mask":
        return Shape(label, Stencil(base64.b64decode(shape["mask"]), outline.bounds()))
    is_box = kind in ("rotation", "oriented_rectangle")
    return Shape(label, outline if is_box or kind == "polygon" else None, is_box)


READER = tool_reader("labelme", "Labelme JSON", labelme_files, parse_labelme)
