"""The class names in the dataset.json of the Medical Segmentation Decathlon and of nnU-Net."""

import json

from tercel_core.data.readers.text import class_name, read_text
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput


def named_labels(files: list[File]) -> dict[int, str]:
    """Names by mask value, in order. Empty if there is no such file, or it names no labels."""
    found = [file for file in files if file.parts[-1].lower() == "dataset.json"]
    if not found:
        return {}
    file = min(found, key=lambda file: len(file.parts))
    try:
        content = json.loads(read_text(file))
        labels = content.get("labels", {}) if isinstance(content, dict) else {}
        # The Decathlon writes {"1": "liver"}, and nnU-Net {"liver": 1}.
        by_value = all(key.strip().isdecimal() for key in labels)
        pairs = [pair if by_value else pair[::-1] for pair in labels.items()]
        names = {int(value): class_name(name) for value, name in pairs}
        names = {value: name for value, name in names.items() if name != "ignore"}
        if len(set(names.values())) < len(names) or not all(0 <= value < 2**24 for value in names):
            raise ValueError("a name appears twice, or a value is out of range")
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InvalidInput(
            "unreadable_dataset_json",
            f"{file.name} cannot be used ({error!s:.200}). Its `labels` must pair each name with "
            "one whole number; or give `classes` in the spec, which then takes its place.",
        ) from None
    return dict(sorted({0: "background", **names}.items())) if names else {}
