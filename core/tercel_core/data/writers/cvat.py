"""CVAT for images 1.1, and the labels for its task's raw editor."""

import json
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from tercel_core.data.writers.archive import Archive
from tercel_core.data.writers.suggestions import Suggested, run_lengths


def write(images: list[Suggested], target: str, classes: list[str], archive: Archive) -> None:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    labels = SubElement(SubElement(SubElement(root, "meta"), "task"), "labels")
    for name in classes:
        SubElement(SubElement(labels, "label"), "name").text = name
    for number, each in enumerate(images):
        size = {"width": str(each.item.width), "height": str(each.item.height)}
        image = SubElement(root, "image", id=str(number), name=each.file_name, attrib=size)
        for tag in each.tags:
            SubElement(image, "tag", label=tag, source="auto")
        for box in each.boxes:
            corners = {"xtl": "xmin", "ytl": "ymin", "xbr": "xmax", "ybr": "ymax"}
            _shape(image, "box", box["label"], {k: f"{box[v]:.2f}" for k, v in corners.items()})
        for label, mask in each.masks():
            rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
            window = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
            place = {
                "top": rows[0],
                "left": columns[0],
                "height": len(window),
                "width": len(window.T),
            }
            runs = ", ".join(map(str, run_lengths(window)))
            _shape(image, "mask", label, {"rle": runs} | {k: str(v) for k, v in place.items()})
    indent(root)
    archive.write("annotations.xml", tostring(root, "unicode", xml_declaration=True))
    listed = [{"name": name, "type": "any", "attributes": []} for name in classes]
    archive.write("cvat-labels.json", json.dumps(listed, indent=1))


def _shape(image: Element, kind: str, label: str, place: dict[str, str]) -> None:
    SubElement(image, kind, place, label=label, source="auto", occluded="0", z_order="0")
