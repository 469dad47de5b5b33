"""YOLO text: a file for each image, with lines of class, centre and size in shares of the image."""

import re
from collections import defaultdict
from functools import partial
from typing import Any

from tercel_core.data.decoding.regions import Outline, Rectangle
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.image_index import parts_of
from tercel_core.data.readers.inventory import Inventory, spread
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.shapes.annotated import (
    note_keypoints,
    numbered_class,
)
from tercel_core.data.readers.shapes.hazy import with_clean_partners
from tercel_core.data.readers.shapes.shape_sets import OUTLINE_TASKS, Item, Shape, ShapeSet
from tercel_core.data.readers.shapes.yolo_config import (
    class_names,
    configured_splits,
    read_config,
    yaml_files,
)
from tercel_core.data.readers.split_lists import split_lists
from tercel_core.data.readers.text import (
    is_class_list,
    listed_classes,
    read_text,
    start_of,
)
from tercel_core.data.walk import File, split_in
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec

LINE = re.compile(r"^\s*\d+(\.0*)?([ \t,;]+[-+.\deE]+){4,}\s*$", re.MULTILINE)
SNIFFED_FILES = 50
# Past this, the numbers are pixels and not shares.
LARGEST_SHARE = 2


def yolo_files(files: Inventory) -> list[File]:
    texts = [file for file in files.ending(".txt") if not is_class_list(file)]
    found = [
        f for f in texts if "labels" in parts_of(f.name)[:-1] or files.finder.find(f.parts[-1], f)
    ]
    return found if any(LINE.search(start_of(f)) for f in spread(found, SNIFFED_FILES)) else []


def claim_yolo(files: Inventory, _: DatasetSpec) -> Claim | None:
    lists = [file for _, file in split_lists(files, ())]
    return Claim([*found, *lists]) if (found := files.once(yolo_files)) else None


def read_yolo(files: Inventory, _: DatasetSpec, task: str) -> Manifest[Any]:
    if not files.once(yolo_files):
        raise InvalidInput("no_annotations", "No text file has YOLO's lines. Check dataset.format.")
    if task == "detection":
        return with_clean_partners(partial(_read, task=task), files)
    return _read(files, task)


def _read(files: Inventory, task: str) -> Manifest[Any]:
    config_file, config = read_config(files)
    names = class_names(config_file, config) or listed_classes(files)
    splits, misdirected = configured_splits(config, files, files.finder)
    found, kinds = ShapeSet("yolo", files.finder, classes=names), defaultdict(list)
    for file in files.once(yolo_files):
        with found.item(file, file.name, found.index.find(file.parts[-1], file)) as item:
            for line in (line.partition("#")[0].strip() for line in read_text(file).splitlines()):
                if line:
                    kind, shape = _shape(line, names, "kpt_shape" in config)
                    if task in OUTLINE_TASKS and shape.is_box:
                        raise ValueError("an object has no outline; set task to 'detection'")
                    item.shapes.append(shape)
                    kinds[kind].append(file.name)
    # By this format's convention, an image beside labelled ones that has no file shows nothing.
    known = {item.image for item in found.items}
    folders = {item.image.parts[:-1] for item in found.items if item.image and not item.error}
    bare = [i for i in found.index.images if i.parts[:-1] in folders and i not in known]
    found.items += [Item(image, image.name, image) for image in bare]
    for item in found.items:
        if item.image:
            item.split = splits.get(item.image) or split_in(item.image.parts[:-1])
    return (
        note_keypoints(found.manifest(task, names_give_splits=False), kinds["pose"])
        .noting(
            "polygons_as_boxes",
            "Polygons and rotated boxes count as the upright boxes around them",
            kinds["polygon"] if task == "detection" else [],
            "For masks, set task to 'instance_segmentation' or 'segmentation'. If the numbers are "
            "a box and its keypoints, state kpt_shape in data.yaml.",
        )
        .noting(
            "extra_numbers",
            "Boxes have a fifth number, which is not used",
            kinds["longer box"],
            "If it is an angle, give the four corners instead.",
        )
        .noting(
            "no_label_file",
            "Images with no label file are taken to show no object",
            [image.name for image in bare],
            "If they do show some, label or remove them.",
        )
        .noting(
            "unnamed_classes",
            "The data set's YAML files name no classes, so the files give only their numbers",
            [] if names else [file.name for file in yaml_files(files)],
            "List them in data.yaml, as in names: [bolt, nut], or in the spec's `classes`.",
        )
        .noting(
            "misdirected_paths",
            "The data set's YAML file has paths that lead out of its folder",
            misdirected,
            "They were looked for inside it.",
        )
    )


def _shape(line: str, names: list[str], has_keypoints: bool) -> tuple[str, Shape]:
    number, *fields = re.split(r"[\s,;]+", line)
    try:
        numbers = [float(field) for field in fields]
    except ValueError:
        numbers = []
    # Each keypoint may have a third number, which says whether it is seen.
    are_triples = len(numbers) % 3 == 1 and set(numbers[6::3]) <= {0, 1, 2}
    is_pose = len(numbers) > 5 and (
        has_keypoints or (are_triples and bool(len(numbers) % 2 or 2 in numbers))
    )
    kind = "longer box" if len(numbers) == 5 else "polygon" if len(numbers) > 5 else "box"
    kind, numbers = ("pose", numbers[:4]) if is_pose else (kind, numbers)
    if len(numbers) < 4 or (kind == "polygon" and len(numbers) % 2):
        raise ValueError(f"{line[:40]!r} is not 'class x y width height', or a polygon")
    if max(numbers) > LARGEST_SHARE:
        raise ValueError(f"{line[:40]!r} must be in shares from 0 to 1, with decimal points")
    label = numbered_class(number, names)
    if kind == "polygon":
        return kind, Shape(label, Outline(tuple(numbers), is_relative=True))
    x, y, width, height = numbers[:4]
    corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return kind, Shape(label, Rectangle(corners, is_relative=True), is_box=True)


READER = Reader("yolo", "YOLO text", ("detection", *OUTLINE_TASKS), claim_yolo, read_yolo)
