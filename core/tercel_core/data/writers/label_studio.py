"""Label Studio's tasks, with suggestions as predictions, and the interface that they need."""

import json
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from tercel_core.data.writers.archive import Archive
from tercel_core.data.writers.suggestions import Suggested, run_lengths

CONTROLS = {"boxes": "RectangleLabels", "instances": "BrushLabels", "masks": "BrushLabels"}
# The bits of a run's length come in these four widths.
LENGTH_BITS = (3, 4, 8, 16)


def write(images: list[Suggested], target: str, classes: list[str], archive: Archive) -> None:
    control, view = CONTROLS.get(target, "Choices"), Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    options = SubElement(view, control, name="label", toName="image")
    if target == "tag_sets":
        options.set("choice", "multiple")
    for name in classes:
        SubElement(options, "Choice" if control == "Choices" else "Label", value=name)
    indent(view)
    archive.write("interface.xml", tostring(view, "unicode"))
    tasks = [_task(each, control.lower()) for each in images]
    archive.write("tasks.json", json.dumps(tasks))


def _task(each: Suggested, kind: str) -> dict[str, Any]:
    item, address = each.item, f"/data/local-files/?d=images/{each.file_name}"
    common: dict[str, Any] = {"type": kind, "from_name": "label", "to_name": "image"}
    common |= {"original_width": item.width, "original_height": item.height}
    results = [common | {"id": f"r{n}", "value": v} for n, v in enumerate(_values(each, kind))]
    predictions = [{"model_version": "tercel", "result": results}] if item.suggested else []
    return {"data": {"image": address, "reason": item.reason}, "predictions": predictions}


def _values(each: Suggested, kind: str) -> Iterator[dict[str, Any]]:
    across, down = 100 / each.item.width, 100 / each.item.height
    if each.tags:
        yield {"choices": each.tags}
    for box in each.boxes:
        width, height = box["xmax"] - box["xmin"], box["ymax"] - box["ymin"]
        corner = {"x": box["xmin"] * across, "y": box["ymin"] * down, "rotation": 0}
        yield corner | {"width": width * across, "height": height * down, kind: [box["label"]]}
    for label, mask in each.masks():
        yield {"format": "rle", "rle": _brush(mask), kind: [label]}


def _brush(mask: np.ndarray) -> list[int]:
    """The inverse of `brush_runs`, in which each pixel is four like bytes."""
    bits = [f"{4 * mask.size:032b}{8 - 1:05b}", *(f"{width - 1:04b}" for width in LENGTH_BITS)]
    for turn, pixels in enumerate(run_lengths(mask)):
        for start in range(0, 4 * pixels, longest := 2 ** LENGTH_BITS[-1]):
            length = min(longest, 4 * pixels - start) - 1
            size = next(n for n, width in enumerate(LENGTH_BITS) if length < 2**width)
            bits.append(f"1{size:02b}{length:0{LENGTH_BITS[size]}b}{255 * (turn % 2):08b}")
    return list(np.packbits(np.frombuffer("".join(bits).encode(), np.uint8) & 1).tolist())
