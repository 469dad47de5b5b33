"""Writes a batch of answers in the usual form for their kind of target, else as JSON Lines."""

import base64
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tercel_core.files import atomic_path
from tercel_core.spec.predictions import ImageAnswer
from tercel_core.spreadsheet import csv_lines

CLASS_COLUMNS = ("filename", "label", "score", "abstain", "unfamiliar")


def write_answers(
    answers: Iterable[ImageAnswer], target: str, classes: list[str], folder: Path
) -> str:
    """Returns the name of the file that was written."""
    forms = {
        "tags": ("predictions.csv", _as_csv),
        "boxes": ("predictions.json", _as_coco),
        "masks": ("masks.zip", _as_masks),
    }
    name, write = forms.get(target, ("predictions.jsonl", _as_lines))
    with atomic_path(folder / name) as path:
        write(answers, classes, path)
    return name


def _as_lines(answers: Iterable[Any], classes: list[str], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{answer.model_dump_json()}\n" for answer in answers)


def _as_csv(answers: Iterable[Any], classes: list[str], path: Path) -> None:
    rows = ([getattr(answer, column) for column in CLASS_COLUMNS] for answer in answers)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(csv_lines(CLASS_COLUMNS, rows))


def _as_coco(answers: Iterable[Any], classes: list[str], path: Path) -> None:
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


def _as_masks(answers: Iterable[Any], classes: list[str], path: Path) -> None:
    taken = set()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("classes.json", json.dumps(classes))
        for answer in answers:
            suffix = ".png" if answer.mask_png else ".nii.gz"
            given = answer.filename.replace("\\", "_")
            name = Path(given.removesuffix(".gz")).with_suffix(suffix).as_posix()
            while name in taken:  # Both a.jpg and a.png would give the mask a.png.
                name = given = given + suffix
            taken.add(name)
            archive.writestr(name, base64.b64decode(answer.mask_png or answer.mask_nifti or ""))
