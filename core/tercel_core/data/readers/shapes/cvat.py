"""CVAT's own XML, for images and for the frames of a video."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element

from tercel_core.data.decoding.regions import Outline, Runs
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.shapes.shape_sets import Shape, ShapeSet
from tercel_core.data.readers.shapes.tools import LARGEST_EXPORT, exports_with, tool_reader
from tercel_core.data.readers.text import class_name, read_xml
from tercel_core.data.walk import File, split_named

MARKS = re.compile(r"<annotations[\s>].*?<(meta|image\s|track\s)", re.DOTALL)


def cvat_files(files: Inventory) -> list[File]:
    return exports_with(files, ".xml", lambda text: MARKS.match(text, text.find("<annotations")))


def parse_cvat(file: File, found: ShapeSet, _: str | None) -> None:
    root = read_xml(file, LARGEST_EXPORT)
    found.classes += [class_name(name.text) for name in root.iterfind("meta/*/labels/label/name")]
    for image in [*root.findall("image"), *_frames(root)]:
        name, subset = image.attrib["name"], image.get("subset", "")
        # A project's export has a folder for each subset, which its names leave out.
        with found.item(file, name, found.index.find(f"{subset}/{name}", file)) as item:
            item.state(image.get("height"), image.get("width"))
            item.split = split_named(subset)
            item.is_edited = any(part.get("source") not in ("auto", "file") for part in image)
            for element in sorted(image, key=lambda element: int(element.get("z_order", 0))):
                if element.tag == "tag":
                    item.tags.append(class_name(element.get("label")))
                else:
                    item.shapes.append(_shape(element))


def _frames(root: Element) -> list[Element]:
    """A track has a shape for each frame that shows its object."""
    frames = defaultdict(list)
    for track in root.findall("track"):
        for shape in track:
            if shape.get("outside") != "1" and "frame" in shape.attrib:
                shape.set("label", track.attrib["label"])
                frames[track.get("subset", ""), int(shape.attrib["frame"])].append(shape)
    images = []
    for (subset, number), shapes in frames.items():
        images.append(Element("image", name=f"frame_{number:06d}", subset=subset))
        images[-1].extend(shapes)
    return images


def _shape(element: Element) -> Shape:
    return _ungrouped(element)._replace(group=element.get("group_id"))


def _ungrouped(element: Element) -> Shape:
    label, angle = class_name(element.get("label")), float(element.get("rotation", 0))

    def numbers(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    if element.tag == "box":
        return Shape(label, Outline.box(*numbers("xtl", "ytl", "xbr", "ybr")).turned(angle), True)
    if element.tag == "ellipse":
        return Shape(label, Outline.ellipse(*numbers("cx", "cy", "rx", "ry")).turned(angle))
    if element.tag == "polygon":
        return Shape(label, Outline.of([p.split(",") for p in element.attrib["points"].split(";")]))
    if element.tag == "mask":
        height, width, top, left = map(int, numbers("height", "width", "top", "left"))
        counts = [int(count) for count in element.attrib["rle"].split(",")]
        return Shape(label, Runs.alternating(counts, True, (height, width), (top, left)))
    return Shape(label, None)


READER = tool_reader("cvat", "CVAT XML", cvat_files, parse_cvat)
