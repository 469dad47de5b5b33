"""Label Studio's JSON, JSON-MIN and CSV exports. Their coordinates are in percent."""

import json
import re
from typing import Any
from urllib.parse import unquote

from tercel_core.data.decoding.regions import Outline
from tercel_core.data.instances import UNNAMED
from tercel_core.data.readers.columns import LABEL_COLUMNS, choose
from tercel_core.data.readers.image_index import ImageIndex
from tercel_core.data.readers.inventory import PICTURE_SUFFIXES, Inventory
from tercel_core.data.readers.shapes.run_codes import brush_runs
from tercel_core.data.readers.shapes.shape_sets import Item, Shape, ShapeSet
from tercel_core.data.readers.shapes.tools import exports_with, read_json, tool_reader
from tercel_core.data.readers.tables import read_records
from tercel_core.data.readers.text import class_name
from tercel_core.data.walk import File

Json = dict[str, Any]
BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
MARKS = re.compile(r'"from_name"|"annotation_id"|"(rectangle|polygon|brush|ellipse)labels"')
# An upload is stored under its name with this before it.
UPLOAD_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]*$)")


def label_studio_files(files: Inventory) -> list[File]:
    def is_export(text: str) -> bool:
        is_coco = '"file_name"' in text and '"images"' in text
        return not is_coco and bool(MARKS.search(text)) and '"id"' in text

    def is_table(text: str) -> bool:
        return all(name in text[:999] for name in ("annotation_id", "lead_time"))

    tables = exports_with(files, ".csv", is_table) + exports_with(files, ".tsv", is_table)
    return exports_with(files, ".json", is_export) or tables


def parse_label_studio(file: File, found: ShapeSet, named: str | None) -> None:
    if file.suffix == ".json":
        tasks = content if isinstance(content := read_json(file), list) else [content]
    else:
        rows = read_records(file, "annotation_id")
        tasks = [{key: _cell(text) for key, text in row.items()} for row in rows]
    results = [_results(task) for task in tasks]
    fields = [r["from_name"] for some in results for r in some or () if "choices" in r["value"]]
    fields = list(dict.fromkeys(fields))
    has_shapes = any("choices" not in r["value"] for some in results for r in some or ())
    usual = (*LABEL_COLUMNS, "choice")
    tag_field = None
    if fields and (named or len(fields) == 1 or not has_shapes):
        tag_field = choose("label_column", named, fields, usual, file.name, fields)
    for task, some in zip(tasks, results, strict=True):
        if some is not None:
            address = _address(task)
            with found.item(file, address, _image(address, file, found.index)) as item:
                _fill(item, some, tag_field)


def _cell(text: str) -> Any:
    return json.loads(text) if text.startswith(('[{"', '{"')) else text


def _address(task: Json) -> str:
    values = (task["data"] if isinstance(task.get("data"), dict) else task).values()
    texts = [unquote(value) for value in values if isinstance(value, str)]
    # Local storage has the path in a query, and cloud storage a signature after it.
    paths = [text.partition("?d=")[2] or text.partition("?")[0] for text in texts]
    pictures = (path for path in paths if f".{path.rpartition('.')[2].lower()}" in PICTURE_SUFFIXES)
    return next(pictures, f"task {task.get('id')}")


def _image(address: str, file: File, index: ImageIndex) -> File | None:
    return index.find(address, file) or index.find(UPLOAD_PREFIX.sub("", address), file)


def _results(task: Json) -> list[Json] | None:
    """In the full export's form. None if nobody has labelled the task."""
    if isinstance(task.get("data"), dict):
        done = task.get("annotations") or task.get("completions") or []
        done = [annotation for annotation in done if not annotation.get("was_cancelled")]
        done.sort(key=lambda annotation: bool(annotation.get("ground_truth")))
        return [result for result in done[-1]["result"] if "value" in result] if done else None
    results, address = [], _address(task)
    for field, given in task.items():
        if isinstance(given, list):
            results += [{**x, "from_name": field, "value": x} for x in given if isinstance(x, dict)]
        elif isinstance(given, dict):
            results.append({"from_name": field, "value": given})
        elif given and field not in BOOKKEEPING and address not in unquote(str(given)):
            results.append({"from_name": field, "value": {"choices": [given]}})
    return results if results or task.get("annotation_id") else None


def _fill(item: Item, results: list[Json], tag_field: str | None) -> None:
    # A shape and its label are two results with one id where they come from two controls.
    merged: dict[object, Json] = {}
    for number, result in enumerate(results):
        if result.get("from_name") == tag_field:
            item.tags += map(class_name, result["value"].get("choices", ()))
        if {"x", "points", "rle"} & result["value"].keys():
            merged.setdefault(result.get("id") or number, {}).update(result["value"])
            item.state(result.get("original_height"), result.get("original_width"))
    item.shapes = [_shape(value, item.stated_shape) for value in merged.values()]


def _shape(value: Json, size: tuple[int, int] | None) -> Shape:
    labels = [name for key in value if key.endswith("labels") for name in value[key]]
    label = class_name(labels[0]) if labels else UNNAMED
    if "rle" in value:
        if size is None:
            raise ValueError("a brush stroke lacks the image's size")
        return Shape(label, brush_runs(bytes(value["rle"]), size))
    height, width = size or (100, 100)

    def pixels(x_key: str, y_key: str) -> tuple[float, float]:
        return value[x_key] * width / 100, value[y_key] * height / 100

    if "points" in value:
        return Shape(label, Outline.of(value["points"]).in_shares_of(100, 100))
    x, y = pixels("x", "y")
    if "radiusX" in value:
        outline = Outline.ellipse(x, y, *pixels("radiusX", "radiusY"))
    elif "height" in value:
        across, down = pixels("width", "height")
        outline = Outline.box(x, y, x + across, y + down)
    else:
        return Shape(label, None)
    outline = outline.turned(float(value.get("rotation") or 0), about=(x, y))
    return Shape(label, outline.in_shares_of(width, height), is_box="radiusX" not in value)


READER = tool_reader("label_studio", "Label Studio export", label_studio_files, parse_label_studio)
