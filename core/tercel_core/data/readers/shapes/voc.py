"""Pascal VOC: an XML file for each image, with or without lists under ImageSets."""

from xml.etree import ElementTree

from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.image_index import parts_of
from tercel_core.data.readers.inventory import Inventory, spread
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.shapes.annotated import Annotated
from tercel_core.data.readers.shapes.hazy import with_clean_partners
from tercel_core.data.readers.split_lists import listed_splits, split_lists
from tercel_core.data.readers.text import (
    class_name,
    read_xml,
    start_of,
)
from tercel_core.data.walk import File, split_in
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec

CORNERS = ("xmin", "ymin", "xmax", "ymax")
SNIFFED_FILES = 20
OTHER_TASKS = ("segmentation", "layout", "action")


def voc_files(files: Inventory) -> list[File]:
    found = files.ending(".xml")
    sniffed = spread(found, SNIFFED_FILES)
    return found if any("<bndbox" in start_of(file).lower() for file in sniffed) else []


def claim_voc(files: Inventory, _: DatasetSpec) -> Claim | None:
    lists = [file for file in files.ending(".txt") if "imagesets" in parts_of(file.name)]
    lists += [file for _, file in split_lists(files, OTHER_TASKS)]
    return Claim([*found, *lists]) if (found := voc_files(files)) else None


def read_voc(files: Inventory) -> Manifest[Boxes]:
    found = Annotated("voc", files.finder)
    listed, overlapping = listed_splits(split_lists(files, OTHER_TASKS), found.index)
    unlisted = []
    for file in voc_files(files):
        image = found.index.find(file.parts[-1], file)
        try:
            root = _parsed(file)
            image = image or found.index.find(root.findtext("filename") or "", file)
            target = Boxes(tuple(map(_box, root.findall("object"))), stated_shape=_stated(root))
        except (ValueError, InvalidInput) as error:
            found.refuse(file.name, error, image)
            continue
        if image and listed and image not in listed:
            unlisted.append(image.name)
            found.left_out.add(image)
        else:
            split = listed.get(image) if image and listed else split_in(file.parts[:-1])
            found.add(image, file.name, target, split)
    return (
        found.manifest([])
        .noting("unlisted_files", "Images that no list names are left out", unlisted, "List them.")
        .noting(
            "overlapping_lists",
            "Lists repeat images of other lists; each is used once, in its most held-out split",
            overlapping,
            "For trainval.txt that is as it should be.",
        )
    )


def _parsed(file: File) -> ElementTree.Element:
    root = read_xml(file)
    if root.tag != "annotation":
        raise ValueError("it is not a VOC <annotation>")
    return root


def _box(element: ElementTree.Element) -> Box:
    texts = [element.findtext(f"bndbox/{corner}") for corner in CORNERS]
    if not all(texts):
        raise ValueError(f"an object lacks one of {', '.join(CORNERS)}")
    xmin, ymin, xmax, ymax = (float(str(text)) for text in texts)
    is_difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    return Box(class_name(element.findtext("name")), xmin, ymin, xmax, ymax, is_difficult)


def _stated(root: ElementTree.Element) -> tuple[int, int] | None:
    height, width = ((root.findtext(f"size/{side}") or "").strip() for side in ("height", "width"))
    is_given = height.isdecimal() and width.isdecimal() and int(height) and int(width)
    return (int(height), int(width)) if is_given else None


READER = Reader(
    "voc",
    "Pascal VOC XML",
    ("detection",),
    claim_voc,
    lambda files, *_: with_clean_partners(read_voc, files),
)
