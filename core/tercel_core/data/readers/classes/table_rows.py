"""The labels and the split that the rows of tables give each image."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tercel_core.data.manifest import Manifest, Sample, Target
from tercel_core.data.readers.columns import (
    IMAGE_COLUMNS,
    LABEL_COLUMNS,
    SPLIT_COLUMNS,
    choose,
    plain,
)
from tercel_core.data.readers.image_index import ImageIndex
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.tables import Table, image_tables, table_files
from tercel_core.data.readers.text import class_name
from tercel_core.data.walk import File, split_in, split_named
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import SPLITS, DatasetSpec, Split

BOX_COLUMNS = {"xmin", "x1", "bbox", "objects", "boxes"}
NUMBER = re.compile(r"-?[0-9]+([.,][0-9]*)?")
NO_LABEL = {"", "#N/A"}
# R and pandas write these for a missing number. Among names, they are classes like any other.
NO_NUMBER = {"NA", "N/A", "NaN", "nan", "NULL"}


# Each row's labels, given the column that holds its split. A row that makes no sense has None.
Labels = Callable[[Table, DatasetSpec, str | None], Sequence[list[str] | None]]


@dataclass
class Rows:
    labels: dict[File, set[str]] = field(default_factory=lambda: defaultdict(set))
    splits: dict[File, set[Split]] = field(default_factory=lambda: defaultdict(set))
    missing: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def read_rows(
    tables: list[Table], files: Inventory, spec: DatasetSpec, tags: Labels | None = None
) -> Rows:
    """With `tags` in place of the usual one class, a row with no label counts too."""
    rows = Rows()
    # A list of test images with no labels stands beside many a competition's training table.
    for table in [table for table in tables if len(table.columns) > 1] or tables:
        _read_rows(table, files.finder, spec, rows, tags)
    return rows


def manifest_of(
    format: str, classes: list[str], targets: dict[File, Target], rows: Rows, files: Inventory
) -> Manifest[Target]:
    """With findings on the rows and the images that have no part in it."""
    has_splits, samples = any(rows.splits[image] for image in targets), []
    for image, target in sorted(targets.items(), key=lambda pair: pair[0].parts):
        split = max(rows.splits[image], key=SPLITS.index, default="train" if has_splits else None)
        stratum = target if isinstance(target, str) else ""
        samples.append(Sample(image.name, image.path, target, split, stratum=stratum))
    return (
        Manifest(format, classes, samples)
        .noting(
            "unreadable_annotations",
            "Rows with too many cells, or with a label that cannot be read, are left out",
            rows.unreadable,
            "Put quotes around a cell that holds the separator. A tag's column takes 0 or 1.",
        )
        .noting(
            "missing_images",
            "Listed images are absent, or their names are ambiguous",
            rows.missing,
            "Add them, or give their folders in the table.",
        )
        .noting(
            "conflicting_labels",
            "Images with more than one class in the table are left out",
            [i.name for i, labels in rows.labels.items() if len(labels) > 1 and i not in targets],
            "Keep one class for each.",
        )
        .noting(
            "overlapping_lists",
            "Images are listed in more than one split; each is used in the most held-out one",
            [image.name for image in targets if len(rows.splits[image]) > 1],
            "List each once.",
        )
        .noting(
            "unlabelled_files",
            "Images that the table gives no class are left out",
            [i.name for i in files.finder.images if not (rows.labels.get(i) or i in targets)],
            "Give each a row with its class.",
        )
    )


def require_image_tables(files: Inventory, spec: DatasetSpec, remedy: str) -> None:
    if not image_tables(files, spec):
        names = listing(file.name for file in table_files(files, spec)) or "there is none"
        raise InvalidInput(
            "no_classes",
            f"No table ({names}) has a column of the images' names. {remedy} in a CSV file; "
            "dataset.table names one.",
        )


def _read_rows(
    table: Table, index: ImageIndex, spec: DatasetSpec, rows: Rows, tags: Labels | None
) -> None:
    split_column = next((name for name in table.columns if gives_splits(table, name)), None)
    splits = table.column(split_column) if split_column else [""] * len(table.rows)
    labels = (tags or labels_of)(table, spec, split_column)
    names = {label for given in labels for label in given or ()} - NO_LABEL - NO_NUMBER
    absent = NO_LABEL | (NO_NUMBER if all(map(NUMBER.fullmatch, names)) else set())
    table_split = split_in(table.file.parts)
    for (line, cells), path, given, split in zip(
        table.rows, table.column(table.image_column), labels, splits, strict=True
    ):
        where, image = f"{table.file.name}:{line}", index.find(path, table.file)
        try:
            if given is None or len(cells) > len(table.columns):
                raise ValueError
            classes = {class_name(label) for label in given if label not in absent}
        except ValueError:
            rows.unreadable.append(where)
            continue
        if image is None:
            rows.missing.append(path or where)
        elif classes or tags:
            rows.labels[image] |= classes
            if side := split_named(split) or split_in(image.parts[:-1]) or table_split:
                rows.splits[image].add(side if split_named(split) else table_split or side)


def gives_splits(table: Table, name: str) -> bool:
    return plain(name) in SPLIT_COLUMNS and any(map(split_named, set(table.column(name))))


def labels_of(table: Table, spec: DatasetSpec, split_column: str | None) -> list[list[str]]:
    """Each row's classes: from one column, or from a column of 0 and 1 for each class."""
    possible = [name for name in table.columns if name != table.image_column]
    if not spec.label_column and BOX_COLUMNS & set(map(plain, possible)):
        raise InvalidInput(
            "unsupported_layout",
            f"{table.file.name} seems to list boxes, which are read from formats such as COCO "
            "JSON and YOLO text. To classify whole images by it, set dataset.label_column.",
        )
    group = plain(spec.group_column)
    likely = [name for name in possible if name != split_column and plain(name) != group]
    likely = [name for name in likely if plain(name) not in IMAGE_COLUMNS] or likely
    usual = [name for name in likely if plain(name) in LABEL_COLUMNS]
    if not (spec.label_column or usual) and len(likely) > 1 and are_flags(table, likely):
        flags = zip(*map(table.column, likely), strict=True)
        return [
            [n for n, flag in zip(likely, row, strict=True) if flag[:1] == "1"] for row in flags
        ]
    if len(usual) > 1 and _agree(table, usual):  # Such as a class's number and its name.
        likely = [min(usual, key=lambda name: table.column(name)[0][:1].isdecimal())]
    name = choose(
        "label_column", spec.label_column, likely, LABEL_COLUMNS, table.file.name, possible
    )
    return [[label] for label in table.column(name)]


def are_flags(table: Table, names: list[str]) -> bool:
    return all(set(table.column(name)) <= {"0", "1", "0.0", "1.0", ""} for name in names)


def _agree(table: Table, names: list[str]) -> bool:
    together = set(zip(*map(table.column, names), strict=True))
    return all(len(set(table.column(name))) == len(together) for name in names)
