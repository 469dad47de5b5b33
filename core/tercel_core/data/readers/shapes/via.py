"""The VGG Image Annotator, versions 1 and 2: its JSON and CSV exports, and its project files."""

import json
import math
from typing import Any

from tercel_core.data.decoding.regions import Outline
from tercel_core.data.instances import UNNAMED
from tercel_core.data.readers.columns import LABEL_COLUMNS, choose
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.shapes.shape_sets import Shape, ShapeSet
from tercel_core.data.readers.shapes.tools import exports_with, read_json, tool_reader
from tercel_core.data.readers.tables import read_records
from tercel_core.data.readers.text import class_name
from tercel_core.data.walk import File

Json = dict[str, Any]
CLASS_ATTRIBUTES = (*LABEL_COLUMNS, "name", "names", "type", "object")


def via_files(files: Inventory) -> list[File]:
    def is_via(text: str) -> bool:
        marks = ('"shape_attributes"', '"file_attributes"', '"_via_img_metadata"')
        return '"filename"' in text and any(mark in text for mark in marks)

    tables = exports_with(files, ".csv", lambda text: "region_shape_attributes" in text[:999])
    return exports_with(files, ".json", is_via) or tables


def parse_via(file: File, found: ShapeSet, named: str | None) -> None:
    entries = _from_table(file) if file.suffix == ".csv" else _from_json(read_json(file))
    regions = [region for entry in entries for region in _regions(entry)]
    given = [r.get("region_attributes") for r in regions] or [e["file_attributes"] for e in entries]
    attribute = _class_attribute(given, named, file)
    for entry in entries:
        name = entry["filename"]
        with found.item(file, name, found.index.find(name, file)) as item:
            for region in _regions(entry):
                labels = _values(region["region_attributes"], attribute) if attribute else [UNNAMED]
                if len(labels) != 1:
                    raise ValueError(f"a region must have one value for {attribute!r}")
                item.shapes.append(_shape(labels[0], region["shape_attributes"]))
            if attribute and not regions:
                item.tags = _values(entry["file_attributes"], attribute)


def _from_json(content: Any) -> list[Json]:
    if isinstance(content, list):
        return content
    return list(content.get("_via_img_metadata", content).values())


def _from_table(file: File) -> list[Json]:
    entries: dict[str, Json] = {}
    for row in read_records(file, "region_shape_attributes"):
        name = row.get("filename") or row["#filename"]
        blank = {"filename": name, "file_attributes": json.loads(row["file_attributes"] or "{}")}
        regions = entries.setdefault(name, blank | {"regions": []})["regions"]
        if shape := json.loads(row["region_shape_attributes"] or "{}"):
            attributes = json.loads(row["region_attributes"] or "{}")
            regions.append({"shape_attributes": shape, "region_attributes": attributes})
    return list(entries.values())


def _regions(entry: Json) -> list[Json]:
    """Version 1 numbers them in an object."""
    regions = entry.get("regions") or []
    return [r for r in (regions.values() if isinstance(regions, dict) else regions) if r]


def _class_attribute(given: list[Any], named: str | None, file: File) -> str | None:
    """VIA has no field for the class. Its users define attributes of their own."""
    names = list(dict.fromkeys(name for some in given for name in some or {} if some[name]))
    if not names and not named:
        return None
    return choose("label_column", named, names, CLASS_ATTRIBUTES, file.name, names)


def _values(attributes: Json, name: str) -> list[str]:
    value = attributes.get(name, "")
    if isinstance(value, dict):  # Checkboxes.
        return [class_name(option) for option, is_ticked in value.items() if is_ticked]
    return [class_name(value)] if str(value).strip() else []


def _shape(label: str, shape: Json) -> Shape:
    kind = shape["name"]
    if kind == "rect":
        x, y, width, height = (float(shape[key]) for key in ("x", "y", "width", "height"))
        return Shape(label, Outline.box(x, y, x + width, y + height), is_box=True)
    if kind in ("circle", "ellipse"):
        radii = (float(shape["r" if kind == "circle" else key]) for key in ("rx", "ry"))
        outline = Outline.ellipse(float(shape["cx"]), float(shape["cy"]), *radii)
        return Shape(label, outline.turned(math.degrees(shape.get("theta", 0))))
    if kind == "polygon":
        points = zip(shape["all_points_x"], shape["all_points_y"], strict=True)
        return Shape(label, Outline.of(list(points)))
    return Shape(label, None)


READER = tool_reader("via", "VIA export", via_files, parse_via)
