"""The classes in the dataset.json of the Medical Segmentation Decathlon and of nnU-Net."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tercel_core.data.readers.text import class_name, read_text
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput

IGNORED = "ignore"


@dataclass(frozen=True)
class Legend:
    # By mask value, in order.
    names: dict[int, str] = field(default_factory=dict)
    # The value of voxels that are not labelled.
    ignored: int | None = None
    # nnU-Net's names for several values together. They may overlap, and classes cannot.
    regions: list[str] = field(default_factory=list)


def legend_files(files: list[File]) -> list[File]:
    return [file for file in files if file.parts[-1].lower() == "dataset.json"]


def read_legend(files: list[File]) -> Legend:
    """Empty if there is no such file, or it names no labels."""
    if not (found := legend_files(files)):
        return Legend()
    file = min(found, key=lambda file: len(file.parts))
    try:
        content = json.loads(read_text(file))
        return _legend(content.get("labels", {}) if isinstance(content, dict) else {})
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InvalidInput(
            "unreadable_dataset_json",
            f"{file.name} cannot be used ({error!s:.200}). Its `labels` must pair each name with a "
            "whole number or a list of them; or give `classes` in the spec, which then takes its "
            "place.",
        ) from None


def _legend(labels: dict[str, Any]) -> Legend:
    # The Decathlon writes {"1": "liver"}, and nnU-Net {"liver": 1}.
    by_value = all(key.strip().isdecimal() for key in labels)
    pairs = [pair[::-1] if by_value else pair for pair in labels.items()]
    named = [
        (class_name(name), frozenset(map(int, given if isinstance(given, list) else [given])))
        for name, given in pairs
    ]
    ignored = next((max(values) for name, values in named if name == IGNORED), None)
    regions = {name: values for name, values in named if name != IGNORED}
    used = frozenset().union(*regions.values())
    if len(regions) < sum(name != IGNORED for name, _ in named):
        raise ValueError("a name appears twice")
    if not all(regions.values()) or not all(0 <= value < 2**24 for value in used):
        raise ValueError("a value is missing or out of range")
    if max(len(used), len(regions)) > 256:
        raise ValueError("there are over 256 labels")
    names = {value: _name_of(value, regions) for value in used}
    repeats = Counter(names.values())
    names = {v: f"{name} ({v})" if repeats[name] > 1 else name for v, name in names.items()}
    return Legend(
        dict(sorted({0: "background", **names}.items())) if names else {},
        None if ignored in {0, *used} else ignored,
        sorted(name for name, values in regions.items() if len(values) > 1),
    )


def _name_of(value: int, regions: dict[str, frozenset[int]]) -> str:
    """Its smallest region, less the largest ones inside that, as in "tumour without core"."""
    holding = (name for name in reversed(regions) if value in regions[name])
    own = min(holding, key=lambda name: len(regions[name]))
    inner = {name: values for name, values in regions.items() if values < regions[own]}
    largest = [name for name in inner if not any(inner[name] < other for other in inner.values())]
    return f"{own} without {' and '.join(sorted(largest))}" if largest else own
