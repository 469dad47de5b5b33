"""Writes a batch of answers in the usual forms for their kind of target, else as JSON Lines."""

import base64
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from tercel_core.files import atomic_path
from tercel_core.inference.answer_tables import TABLES
from tercel_core.spec.predictions import ImageAnswer
from tercel_core.spreadsheet import BYTE_ORDER_MARK, csv_line

# Writes each answer as it passes it on, so that several files are made in one pass.
Writer = Callable[[Iterable[Any], list[str], Path], Iterator[Any]]


def write_answers(
    answers: Iterable[ImageAnswer], target: str, classes: list[str], folder: Path
) -> list[str]:
    """Returns the names of the files that were written, the main one first."""
    table = partial(_as_table, target)
    forms: dict[str, dict[str, Writer]] = {
        **{kind: {"predictions.csv": table} for kind in ("tags", "tag_sets", "numbers")},
        "boxes": {"predictions.json": _as_coco},
        "instances": {"predictions.json": _as_coco, "objects.csv": table},
        "masks": {"masks.zip": _as_masks, "areas.csv": table},
        "heat_maps": {"predictions.csv": table, "heat_maps.zip": _as_heat_maps},
    }
    writers = forms.get(target, {"predictions.jsonl": _as_lines})
    with ExitStack() as files:
        for name, write in writers.items():
            answers = write(answers, classes, files.enter_context(atomic_path(folder / name)))
        for _ in answers:
            pass
    return list(writers)


def _as_lines(answers: Iterable[Any], classes: list[str], path: Path) -> Iterator[Any]:
    with path.open("w", encoding="utf-8") as file:
        for answer in answers:
            file.write(f"{answer.model_dump_json()}\n")
            yield answer


def _as_table(target: str, answers: Iterable[Any], classes: list[str], path: Path) -> Iterator[Any]:
    header, rows_of = TABLES[target](classes)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(BYTE_ORDER_MARK + csv_line(["filename", *header]))
        for answer in answers:
            file.writelines(csv_line([answer.filename, *row]) for row in rows_of(answer))
            yield answer


def _as_coco(answers: Iterable[Any], classes: list[str], path: Path) -> Iterator[Any]:
    numbers, images, count = {name: n for n, name in enumerate(classes, 1)}, [], 0
    with path.open("w") as file:
        file.write('{"annotations": [')
        for image, answer in enumerate(answers, 1):
            size = {"width": answer.width, "height": answer.height}
            images.append({"id": image, "file_name": answer.filename, **size})
            has_masks = hasattr(answer, "instances")
            for box in answer.instances if has_masks else answer.boxes:
                width, height, count = box.xmax - box.xmin, box.ymax - box.ymin, count + 1
                entry = {
                    **{"id": count, "image_id": image, "category_id": numbers[box.label]},
                    **{"bbox": [box.xmin, box.ymin, width, height], "area": width * height},
                    **{"iscrowd": 0, "score": box.score},
                    **({"area": box.area, "segmentation": dict(box.rle)} if has_masks else {}),
                }
                file.write("," * (count > 1) + json.dumps(entry))
            yield answer
        categories = [{"id": number, "name": name} for name, number in numbers.items()]
        file.write(f'], "images": {json.dumps(images)}, "categories": {json.dumps(categories)}}}')


def _as_masks(answers: Iterable[Any], classes: list[str], path: Path) -> Iterator[Any]:
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("classes.json", json.dumps(classes))
        for answer in answers:
            suffix = ".png" if answer.mask_png else ".nii.gz"
            _add(archive, answer.filename, suffix, answer.mask_png or answer.mask_nifti or "")
            yield answer


def _as_heat_maps(answers: Iterable[Any], classes: list[str], path: Path) -> Iterator[Any]:
    with zipfile.ZipFile(path, "w") as archive:
        for answer in answers:
            _add(archive, answer.filename, ".png", answer.heat_png)
            yield answer


def _add(archive: zipfile.ZipFile, filename: str, suffix: str, content: str) -> None:
    given = filename.replace("\\", "_")
    name = Path(given.removesuffix(".gz")).with_suffix(suffix).as_posix()
    while name in archive.NameToInfo:  # Both a.jpg and a.png would give a.png.
        name = given = given + suffix
    archive.writestr(name, base64.b64decode(content))
