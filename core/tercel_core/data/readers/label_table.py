"""Images anywhere, with their classes in one table or in one for each split."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.annotated import listed_classes
from tercel_core.data.readers.columns import (
    IMAGE_COLUMNS,
    LABEL_COLUMNS,
    SPLIT_COLUMNS,
    choose,
    plain,
)
from tercel_core.data.readers.image_index import ImageIndex
from tercel_core.data.readers.tables import Table
from tercel_core.data.readers.text import class_name
from tercel_core.data.walk import File, natural_order, split_in, split_named
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import SPLITS, DatasetSpec, Split

BOX_COLUMNS = {"xmin", "x1", "bbox", "objects", "boxes"}
WHOLE_NUMBER = re.compile(r"(-?[0-9]{1,18})([.,]0*)?")
# What spreadsheets and R write in a cell that has no value.
NO_LABEL = ("", "NA", "#N/A", "N/A", "NaN", "nan", "NULL")


@dataclass
class _Rows:
    labels: dict[File, set[str]] = field(default_factory=lambda: defaultdict(set))
    splits: dict[File, set[Split]] = field(default_factory=lambda: defaultdict(set))
    missing: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def read_label_tables(
    tables: list[Table], files: list[File], index: ImageIndex, spec: DatasetSpec
) -> Manifest[str]:
    rows = _Rows()
    # A list of test images with no labels stands beside many a competition's training table.
    for table in [table for table in tables if len(table.columns) > 1] or tables:
        _read_rows(table, index, spec, rows)
    labelled = {image: labels for image, labels in rows.labels.items() if len(labels) == 1}
    listed = listed_classes(files)
    names = _spellings({label for labels in labelled.values() for label in labels}, listed)
    has_splits = any(rows.splits[image] for image in labelled)
    samples = []
    for image, (given,) in sorted(labelled.items(), key=lambda pair: pair[0].parts):
        split = max(rows.splits[image], key=SPLITS.index, default="train" if has_splits else None)
        samples.append(Sample(image.name, image.path, names[given], split, stratum=names[given]))
    if not samples:
        raise InvalidInput(
            "no_classes",
            f"No row of {listing(t.file.name for t in tables)} gives an image one class. If the "
            "wrong column was read, set dataset.label_column.",
        )
    used = set(names.values())
    classes = [*(listed if used & set(listed) else []), *sorted(used, key=natural_order)]
    return (
        Manifest("label_table", list(dict.fromkeys(classes)), samples)
        .noting(
            "unreadable_annotations",
            "Rows with too many cells, or with no printable class, are left out",
            rows.unreadable,
            "Put quotes around a cell that holds the separator.",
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
            [image.name for image, labels in rows.labels.items() if len(labels) > 1],
            "Keep one class for each.",
        )
        .noting(
            "overlapping_lists",
            "Images are listed in more than one split; each is used in the most held-out one",
            [image.name for image in labelled if len(rows.splits[image]) > 1],
            "List each once.",
        )
        .noting(
            "unlabelled_files",
            "Images that the table gives no class are left out",
            [image.name for image in index.images if not rows.labels.get(image)],
            "Give each a row with its class.",
        )
    )


def has_usual_label_column(table: Table) -> bool:
    return any(plain(name) in LABEL_COLUMNS for name in table.columns)


def _read_rows(table: Table, index: ImageIndex, spec: DatasetSpec, rows: _Rows) -> None:
    split_column = next((name for name in table.columns if _gives_splits(table, name)), None)
    splits = table.column(split_column) if split_column else [""] * len(table.rows)
    labels = _labels(table, spec, split_column)
    table_split = split_in(table.file.parts)
    for (line, cells), path, given, split in zip(
        table.rows, table.column(table.image_column), labels, splits, strict=True
    ):
        where, image = f"{table.file.name}:{line}", index.find(path, table.file)
        try:
            if len(cells) > len(table.columns):
                raise ValueError
            classes = {class_name(label) for label in given if label not in NO_LABEL}
        except ValueError:
            rows.unreadable.append(where)
            continue
        if image is None:
            rows.missing.append(path or where)
        elif classes:
            rows.labels[image] |= classes
            if side := split_named(split) or split_in(image.parts[:-1]) or table_split:
                rows.splits[image].add(side if split_named(split) else table_split or side)


def _gives_splits(table: Table, name: str) -> bool:
    return plain(name) in SPLIT_COLUMNS and any(map(split_named, set(table.column(name))))


def _labels(table: Table, spec: DatasetSpec, split_column: str | None) -> list[list[str]]:
    """Each row's classes: from one column, or from a column of 0 and 1 for each class."""
    possible = [name for name in table.columns if name != table.image_column]
    if not spec.label_column and BOX_COLUMNS & set(map(plain, possible)):
        raise InvalidInput(
            "unsupported_layout",
            f"{table.file.name} seems to list boxes, which are read from COCO JSON, VOC XML, YOLO "
            "text or annotation lines. To classify whole images by it, set dataset.label_column.",
        )
    group = plain(spec.split.group_column or "") if spec.split else ""
    likely = [name for name in possible if name != split_column and plain(name) != group]
    likely = [name for name in likely if plain(name) not in IMAGE_COLUMNS] or likely
    usual = [name for name in likely if plain(name) in LABEL_COLUMNS]
    if not (spec.label_column or usual) and len(likely) > 1 and _are_flags(table, likely):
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


def _are_flags(table: Table, names: list[str]) -> bool:
    return all(set(table.column(name)) <= {"0", "1", "0.0", "1.0", ""} for name in names)


def _agree(table: Table, names: list[str]) -> bool:
    together = set(zip(*map(table.column, names), strict=True))
    return all(len(set(table.column(name))) == len(together) for name in names)


def _spellings(labels: set[str], listed: list[str]) -> dict[str, str]:
    """Numbered classes lose a spreadsheet's ".0", and take their names from a class list."""
    numbers = {label: WHOLE_NUMBER.fullmatch(label) for label in labels}
    if not all(numbers.values()):
        return {label: label for label in labels}
    whole = {label: match[1] for label, match in numbers.items() if match}
    fit_the_list = all(0 <= int(number) < len(listed) for number in whole.values())
    if fit_the_list and not set(whole.values()) <= set(listed):
        return {label: listed[int(number)] for label, number in whole.items()}
    return whole
