"""Tables that give masks as run lengths: each run's first pixel, counted from 1, and its length."""

import re
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from tercel_core.data.decoding.regions import Runs
from tercel_core.data.instances import UNNAMED
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.columns import LABEL_COLUMNS, choose, plain
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.shapes.shape_sets import Item, Shape, ShapeSet
from tercel_core.data.readers.tables import read_records, table_files
from tercel_core.data.readers.text import class_name, start_of
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec

RUNS = re.compile(r"\[?[0-9]+,? +[0-9]+(,? +[0-9]+,? +[0-9]+)*\]?")
LONG_RUNS = re.compile(r"[,;\t|] ?\"?\[?[0-9]{1,10}(,? [0-9]{1,10}){5}")
RUN_COLUMNS = re.compile(r"(?i)encoded.?pixels|(?<![a-z])rle(?![a-z])")
NO_RUNS = ("", "-1", "nan", "NaN", "NA", "[]")
# Some tables have one cell for both, as in "a.jpg_2".
IMAGE_AND_CLASS = re.compile(r"(?i)(.+\.(?:jpe?g|png|tiff?|bmp))_(.+)")


def run_tables(files: Inventory, spec: DatasetSpec) -> list[File]:
    def has_runs(text: str) -> bool:
        is_named = RUN_COLUMNS.search("".join(text.splitlines()[:4])) and "{" not in text
        return bool(is_named or len(LONG_RUNS.findall(text.replace(", ", ","))) > 2)

    tables = (file for file in table_files(files, spec) if file.suffix in (".csv", ".tsv"))
    return [file for file in tables if has_runs(start_of(file))]


def claim_run_lengths(files: Inventory, spec: DatasetSpec) -> Claim | None:
    return Claim(tables) if (tables := run_tables(files, spec)) else None


def read_run_lengths(
    by_rows: bool, files: Inventory, spec: DatasetSpec, task: str
) -> Manifest[Any]:
    found, tables = ShapeSet("run_lengths", files.finder), run_tables(files, spec)
    if not tables:
        raise InvalidInput("no_annotations", "No table has run lengths. Check dataset.format.")
    for table in tables:
        _parse(table, found, spec, by_rows)
    bare = []
    # With no empty row, the table lists only the images that show something.
    if all(item.shapes or item.error for item in found.items):
        listed = {item.image: item.source for item in found.items if item.image}
        sources = {image.parts[:-1]: source for image, source in listed.items()}
        bare = [i for i in files.pictures if i.parts[:-1] in sources and i not in listed]
        found.items += [Item(sources[image.parts[:-1]], image.name, image) for image in bare]
    return found.manifest(task).noting(
        "no_label_file",
        "Images that the table does not list are taken to show no object",
        [image.name for image in bare],
        "If they do show some, label or remove them.",
    )


def _parse(file: File, found: ShapeSet, spec: DatasetSpec, by_rows: bool) -> None:
    rows = read_records(file)
    cells = {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}

    def image_of(cell: str) -> tuple[str, str]:
        match = None if found.index.find(cell, file) else IMAGE_AND_CLASS.fullmatch(cell)
        return (match[1], match[2]) if match else (cell, "")

    def images_in(name: str) -> int:
        return len({found.index.any_named(image_of(c)[0]) for c in cells[name][:200]} - {None})

    run_columns = [n for n in cells if any(RUNS.fullmatch(c) for c in cells[n] if c)]
    others = [name for name in cells if name not in run_columns]
    likely = sorted(filter(images_in, others), key=images_in)[-1:]
    if not (run_columns and likely):
        raise InvalidInput(
            "unreadable_table", f"{file.name} needs a column of images and one of run lengths."
        )
    image_column = choose("image_column", spec.image_column, likely, (), file.name, others)
    usual = [n for n in others if plain(n) in LABEL_COLUMNS or re.search("class|type", plain(n))]
    label_column = None
    if usual or spec.label_column:
        label_column = choose(
            "label_column", spec.label_column, usual, LABEL_COLUMNS, file.name, others
        )
    by_image = defaultdict(list)
    for row in rows:
        name, label = image_of(row[image_column])
        for column in run_columns:
            given = column if run_columns[1:] else row.get(label_column or "") or label or UNNAMED
            by_image[name].append((given, row[column]))
    for name, masks in by_image.items():
        with found.item(file, name, found.index.find(name, file)) as item:
            for label, text in masks:
                if text not in NO_RUNS:
                    item.shapes.append(Shape(class_name(label), _runs(text, by_rows)))


def _runs(text: str, by_rows: bool) -> Runs:
    if not RUNS.fullmatch(text):
        raise ValueError(f"{text[:30]!r} is not pairs of a first pixel and a length")
    starts, lengths = np.array(re.findall("[0-9]+", text), np.int64).reshape(-1, 2).T
    return Runs(starts - 1, starts - 1 + lengths, by_rows)


READER = Reader(
    "run_lengths",
    "a table of masks as run lengths down the columns",
    ("segmentation",),
    claim_run_lengths,
    partial(read_run_lengths, False),
    refines=("label_table", "tag_table"),
)
