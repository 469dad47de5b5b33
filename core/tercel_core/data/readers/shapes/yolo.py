"""YOLO text: a file for each image, with lines of class, centre and size in shares of the image."""

import re
from typing import Any

import yaml

from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.image_index import ImageIndex, parts_of
from tercel_core.data.readers.inventory import Inventory, spread
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.shapes.annotated import (
    Annotated,
    numbered_class,
)
from tercel_core.data.readers.shapes.hazy import with_clean_partners
from tercel_core.data.readers.split_lists import split_lists
from tercel_core.data.readers.text import (
    class_name,
    is_class_list,
    listed_classes,
    read_text,
    start_of,
)
from tercel_core.data.walk import File, split_in, split_named
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec, Split

LINE = re.compile(r"^\s*\d+(\.0*)?([ \t,;]+[-+.\deE]+){4,}\s*$", re.MULTILINE)
SNIFFED_FILES = 50
LARGEST_YAML = 2**20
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


def read_yolo(files: Inventory) -> Manifest[Boxes]:
    found = Annotated("yolo", files.finder)
    config_file, config = _config(files)
    names = _names(config_file, config) or listed_classes(files)
    splits, misdirected = _configured_splits(config, files, found.index)

    def split_of(image: File | None) -> Split | None:
        return (splits.get(image) or split_in(image.parts[:-1])) if image else None

    for file in files.once(yolo_files):
        image = found.index.find(file.parts[-1], file)
        try:
            lines = (line.partition("#")[0].strip() for line in read_text(file).splitlines())
            target = Boxes(tuple(_box(line, names) for line in lines if line), are_relative=True)
        except (ValueError, InvalidInput) as error:
            found.refuse(file.name, error, image)
        else:
            found.add(image, file.name, target, split_of(image))
    # By this format's convention, an image beside labelled ones that has no file shows nothing.
    folders, known = (
        {image.parts[:-1] for image in found.samples},
        found.samples.keys() | found.left_out,
    )
    bare = [i for i in found.index.images if i.parts[:-1] in folders and i not in known]
    for image in bare:
        found.add(image, image.name, Boxes(()), split_of(image))
    return (
        found.manifest(names)
        .noting(
            "no_label_file",
            "Images with no label file are taken to show no object",
            [image.name for image in bare],
            "If they do show some, label or remove them.",
        )
        .noting(
            "misdirected_paths",
            "The data set's YAML file has paths that lead out of its folder",
            misdirected,
            "They were looked for inside it.",
        )
    )


def _box(line: str, names: list[str]) -> Box:
    label, *fields = re.split(r"[\s,;]+", line)
    try:
        numbers = [float(field) for field in fields]
    except ValueError:
        numbers = []
    if len(numbers) < 4 or (len(numbers) > 5 and len(numbers) % 2):
        raise ValueError(f"{line[:40]!r} is not 'class x y width height', or a polygon")
    if max(numbers) > LARGEST_SHARE:
        raise ValueError(f"{line[:40]!r} must be in shares from 0 to 1, with decimal points")
    if len(numbers) > 5:
        xs, ys = numbers[::2], numbers[1::2]
        return Box(numbered_class(label, names), min(xs), min(ys), max(xs), max(ys))
    x, y, width, height = numbers[:4]
    return Box(
        numbered_class(label, names), x - width / 2, y - height / 2, x + width / 2, y + height / 2
    )


def _config(files: Inventory) -> tuple[File | None, dict[str, Any]]:
    candidates = [file for file in files if file.name.lower().endswith((".yaml", ".yml"))]
    for file in sorted(candidates, key=lambda f: (len(f.parts), "data" not in f.parts[-1])):
        text = read_text(file, LARGEST_YAML)
        if not re.search(r"(?im)^\W*names\W*:", text):
            continue
        try:
            # Every value stays text: YAML would turn a class called "no" into False.
            content = yaml.load(text, yaml.BaseLoader)
            return file, {key.lower(): value for key, value in content.items()}
        except (yaml.YAMLError, AttributeError, RecursionError) as error:
            raise _unusable(file, error) from None
    return None, {}


def _names(file: File | None, config: dict[str, Any]) -> list[str]:
    names = config.get("names", [])
    try:
        if isinstance(names, dict):
            names = [names[str(number)] for number in range(len(names))]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError("names is not a list")
        return [class_name(name) for name in names]
    except (KeyError, ValueError) as error:
        raise _unusable(file, error) from None


def _configured_splits(
    config: dict[str, Any], files: Inventory, index: ImageIndex
) -> tuple[dict[File, Split], list[str]]:
    splits: dict[File, Split] = {}
    misdirected = []
    for key, value in config.items():
        paths = [p for p in (value if isinstance(value, list) else [value]) if isinstance(p, str)]
        if split := split_named(key):
            for path in filter(None, paths):
                splits |= dict.fromkeys(_images_at(parts_of(path), files, index), split)
                if re.match(r"\.\.|[/\\]|\w:", path):
                    misdirected.append(f"{key}: {path!r}")
    # One folder for both, as some exports have it, is no split at all.
    return splits if len(set(splits.values())) > 1 else {}, misdirected


def _images_at(parts: tuple[str, ...], files: Inventory, index: ImageIndex) -> list[File]:
    """The images in the folder, or on the list, whose path ends most like this one."""
    for start in range(len(parts)):
        tail = "/" + "/".join(parts[start:])
        for file in files:
            if file.is_document and f"/{file.name.lower()}".endswith(tail):
                lines = read_text(file).splitlines()
                return [image for line in lines if (image := index.find(line, file))]
        is_telling = start == 0 or tail != "/images"
        if is_telling and (
            inside := [i for i in index.images if f"{tail}/" in f"/{i.name.lower()}"]
        ):
            return inside
    return []


def _unusable(file: File | None, error: Exception) -> InvalidInput:
    return InvalidInput(
        "unreadable_annotations",
        f"{file and file.name} cannot be used ({error!s:.200}). It must be YAML with `names` as a "
        "list, or as numbers from 0 with a name each.",
    )


READER = Reader(
    "yolo",
    "YOLO text",
    ("detection",),
    claim_yolo,
    lambda files, *_: with_clean_partners(read_yolo, files),
)
