"""The data.yaml of a YOLO data set: its classes' names, and where its splits are."""

import re
from typing import Any

import yaml

from tercel_core.data.readers.image_index import ImageIndex, parts_of
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.text import (
    class_name,
    read_text,
)
from tercel_core.data.walk import File, split_named
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import Split

LARGEST_YAML = 2**20


def yaml_files(files: Inventory) -> list[File]:
    return files.ending(".yaml", ".yml")


def read_config(files: Inventory) -> tuple[File | None, dict[str, Any]]:
    for file in sorted(yaml_files(files), key=lambda f: (len(f.parts), "data" not in f.parts[-1])):
        text = read_text(file, LARGEST_YAML).replace("\r\n", "\n").replace("\r", "\n")
        if not re.search(r"(?im)^\W*names\W*:", text):
            continue
        try:
            # Every value stays text: YAML would turn a class called "no" into False.
            content = yaml.load(text, yaml.BaseLoader)
            return file, {key.lower(): value for key, value in content.items()}
        except (yaml.YAMLError, AttributeError, RecursionError) as error:
            raise _unusable(file, error) from None
    return None, {}


def class_names(file: File | None, config: dict[str, Any]) -> list[str]:
    names = config.get("names", [])
    try:
        if isinstance(names, dict):
            names = [names[str(number)] for number in range(len(names))]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError("names is not a list")
        return [class_name(name) for name in names]
    except (KeyError, ValueError) as error:
        raise _unusable(file, error) from None


def configured_splits(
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
