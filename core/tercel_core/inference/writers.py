"""Writes a batch of answers in the usual form for their kind: CSV, COCO JSON or masks."""

import base64
import json
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from tercel_core.files import atomic_path
from tercel_core.spec.predictions import (
    BoxPrediction,
    ClassPrediction,
    FailedPrediction,
    MaskPrediction,
    Prediction,
)
from tercel_core.spreadsheet import csv_lines

CLASS_COLUMNS = ("filename", "label", "score", "abstain", "unfamiliar")


def write_answers(
    answers: Iterable[Prediction | FailedPrediction], classes: list[str], folder: Path
) -> list[str]:
    """Returns the names of the files that were written."""
    given: Iterator[Any] = (a for a in answers if not isinstance(a, FailedPrediction))
    if (first := next(given, None)) is None:
        return []
    forms: dict[type, tuple[str, Any]] = {
        ClassPrediction: ("predictions.csv", _as_csv),
        BoxPrediction: ("predictions.json", _as_coco),
        MaskPrediction: ("masks.zip", _as_masks),
    }
    name, write = forms[type(first)]
    with atomic_path(folder / name) as path:
        write(chain([first], given), classes, path)
    return [name]


def _as_csv(answers: Iterable[ClassPrediction], classes: list[str], path: Path) -> None:
    rows = ([getattr(answer, column) for column in CLASS_COLUMNS] for answer in answers)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(csv_lines(CLASS_COLUMNS, rows))


def _as_coco(answers: Iterable[BoxPrediction], classes: list[str], path: Path) -> None:
    numbers, images, count = {name: n for n, name in enumerate(classes, 1)}, [], 0
    with path.open("w") as file:
        file.write('{"annotations": [')
        for image, answer in enumerate(answers, 1):
            size = {"width": answer.width, "height": answer.height}
            images.append({"id": image, "file_name": answer.filename, **size})
            for box in answer.boxes:
                width, height, count = box.xmax - box.xmin, box.ymax - box.ymin, count + 1
                entry = {
                    **{"id": count, "image_id": image, "category_id": numbers[box.label]},
                    **{"bbox": [box.xmin, box.ymin, width, height], "area": width * height},
                    **{"iscrowd": 0, "score": box.score},
                }
                file.write("," * (count > 1) + json.dumps(entry))
        categories = [{"id": number, "name": name} for name, number in numbers.items()]
        file.write(f'], "images": {json.dumps(images)}, "categories": {json.dumps(categories)}}}')


def _as_masks(answers: Iterable[MaskPrediction], classes: list[str], path: Path) -> None:
    taken = set()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("classes.json", json.dumps(classes))
        for answer in answers:
            suffix = ".png" if answer.mask_png else ".nii.gz"
            given = answer.filename.replace("\\", "_")
            name = Path(given.removesuffix(".gz")).with_suffix(suffix).as_posix()
            while name in taken:  # As a.jpg and a.png would be.
                name = given = given + suffix
            taken.add(name)
            archive.writestr(name, base64.b64decode(answer.mask_png or answer.mask_nifti or ""))
