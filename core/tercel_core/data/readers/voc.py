"""Pascal VOC: an XML file for each image, with or without lists under ImageSets."""

import re
from xml.etree import ElementTree

from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.annotated import Annotated
from tercel_core.data.readers.image_index import ImageIndex, parts_of, stem_of
from tercel_core.data.readers.text import class_name, read_text
from tercel_core.data.walk import File, split_in, split_named
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import SPLITS, Split

CORNERS = ("xmin", "ymin", "xmax", "ymax")
SNIFFED_FILES = 20


def voc_files(files: list[File]) -> list[File]:
    found = [file for file in files if file.name.lower().endswith(".xml")]
    sniffed = found[:: len(found) // SNIFFED_FILES + 1]
    return found if any("<bndbox" in read_text(file).lower() for file in sniffed) else []


def read_voc(files: list[File]) -> Manifest[Boxes]:
    found = Annotated("voc", ImageIndex(files))
    listed, overlapping = _lists(files, found.index)
    unlisted = []
    for file in voc_files(files):
        image = found.index.find(file.parts[-1], file)
        try:
            root = _parsed(file)
            image = image or found.index.find(root.findtext("filename") or "", file)
            target = Boxes(tuple(map(_box, root.findall("object"))), stated_shape=_stated(root))
        except (ElementTree.ParseError, ValueError, InvalidInput) as error:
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


def _lists(files: list[File], index: ImageIndex) -> tuple[dict[File, Split], list[str]]:
    lists = []
    for file in files:
        stem = stem_of(file.parts[-1])
        split = "train" if stem == "trainval" else split_named(stem)
        in_other_task = {"segmentation", "layout", "action"} & set(parts_of(file.name))
        if split and file.name.lower().endswith(".txt") and not in_other_task:
            lists.append((-SPLITS.index(split), stem, file, split))
    listed: dict[File, Split] = {}
    overlapping = []
    for _, _, file, split in sorted(lists, key=lambda entry: entry[:2]):
        images = {index.find(line, file) for line in read_text(file).splitlines()}
        if images & listed.keys():
            overlapping.append(file.name)
        listed = {image: split for image in images if image} | listed
    return listed, overlapping


def _parsed(file: File) -> ElementTree.Element:
    text = read_text(file)
    if "<!ENTITY" in text:
        raise ValueError("it declares XML entities, which are not read")
    root = ElementTree.fromstring(re.sub(r"^\s*<\?xml.*?\?>", "", text, flags=re.DOTALL))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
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
