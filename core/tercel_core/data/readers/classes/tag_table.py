"""Tables that give an image several labels: in one cell, in a column for each, or in rows."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.classes.label_table import label_tables
from tercel_core.data.readers.classes.table_rows import (
    NUMBER,
    Rows,
    gives_splits,
    labels_of,
    manifest_of,
    read_rows,
    require_image_tables,
)
from tercel_core.data.readers.columns import LABEL_COLUMNS, give_shapes, plain
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.tables import Table, image_tables
from tercel_core.data.walk import natural_order
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import DatasetSpec

# Fewer images with several labels than this share are mistakes in a table of classes.
SEVERAL_SHARE = 0.05
# A tag has a few words at most, and a caption has more.
MOST_TAGS = 12
ODD_SHARE = 0.1
LIST = re.compile(r"\[[^\[{]*\]")
YES = {"1.0", "true", "yes", "y", "x"}
NO = {"0.0", "-1.0", "false", "no", "n", ""}
FLAGS = YES | NO
TAG_COLUMNS = ("tags", "tag", "findinglabels", "attributes", "attributeids")


def claim_tag_table(files: Inventory, spec: DatasetSpec) -> Claim | None:
    with suppress(InvalidInput):
        tables = label_tables(files, spec)
        if any(give_shapes(table.columns) for table in tables):
            return None
        counts = [len(tags) for tags in _rows(tables, files, spec).labels.values()]
        if sum(count > 1 for count in counts) > max(1, SEVERAL_SHARE * len(counts)):
            return Claim([table.file for table in tables])
    return None


def read_tag_table(files: Inventory, spec: DatasetSpec, _: str) -> Manifest[tuple[str, ...]]:
    require_image_tables(files, spec, "List each image's file name and tags")
    tables = _tables(files, spec)
    rows = _rows(tables, files, spec)
    classes = sorted({tag for tags in rows.labels.values() for tag in tags}, key=natural_order)
    if not classes:
        raise InvalidInput(
            "no_classes",
            f"No row of {listing(table.file.name for table in tables)} gives an image a tag. Give "
            "each tag a column of 0 and 1, or name the tags' column in dataset.label_column.",
        )
    targets = {image: tuple(sorted(tags)) for image, tags in rows.labels.items()}
    unused = [
        name
        for table in tables
        if (flags := _flag_columns(table, spec))
        for name in table.columns
        if name not in (table.image_column, *flags, spec.group_column)
        and not gives_splits(table, name)
    ]
    return manifest_of("tag_table", classes, targets, rows, files).noting(
        "columns_not_tags",
        "Columns that hold more than yes and no are not read as tags",
        list(dict.fromkeys(unused)),
        "To read one's values as the tags, set dataset.label_column. `classes` chooses among tags.",
    )


def _tables(files: Inventory, spec: DatasetSpec) -> list[Table]:
    """A table with a column for each tag counts beside class folders too."""
    flagged = [table for table in image_tables(files, spec) if _flag_columns(table, spec)]
    return label_tables(files, spec) or flagged or image_tables(files, spec)


def _flag_columns(table: Table, spec: DatasetSpec) -> list[str]:
    """None where one column is meant to hold the tags."""
    others = [name for name in table.columns if name != table.image_column]
    flags = [name for name in others if _holds_flags(table.column(name))]
    if spec.label_column:
        return [name for name in flags if name == spec.label_column]
    if {*map(plain, others)} & {*LABEL_COLUMNS, *TAG_COLUMNS}:
        return []
    rest = [name for name in others if name not in flags and not gives_splits(table, name)]
    return flags if flags[1:] or not rest else []


def _as_flag(cell: str) -> str:
    """Numbers get one spelling: spreadsheets write 1.00, and NumPy 1.0e+00."""
    with suppress(ValueError):
        return str(float(cell))
    return cell.casefold()


def _holds_flags(cells: list[str]) -> bool:
    """A few cells may hold "n/a" or a unit, and one a total. More numbers are counts."""
    folded = list(map(_as_flag, cells))
    odd = [cell for cell in folded if cell not in FLAGS]
    marked = sum(cell in YES for cell in folded)
    are_few = len(odd) <= ODD_SHARE * len(cells) and len(odd) < marked
    return not odd or (are_few and sum(bool(NUMBER.fullmatch(cell)) for cell in odd) <= 1)


def _rows(tables: list[Table], files: Inventory, spec: DatasetSpec) -> Rows:
    return read_rows(tables, files, spec, _tags)


def _tags(table: Table, spec: DatasetSpec, split_column: str | None) -> Sequence[list[str] | None]:
    if flags := _flag_columns(table, spec):
        rows = zip(*(map(_as_flag, table.column(name)) for name in flags), strict=True)
        return [
            [name for name, on in zip(flags, row, strict=True) if on in YES]
            if {*row} <= FLAGS
            else None
            for row in rows
        ]
    names = {plain(name): name for name in table.columns}
    if names.keys().isdisjoint(LABEL_COLUMNS):
        spec = spec.with_defaults(
            label_column=next(filter(None, map(names.get, TAG_COLUMNS)), None)
        )
    labels = labels_of(table, spec, split_column)
    cells = {cell for row in labels for cell in row}
    if any(map(LIST.fullmatch, cells)):
        return [[tag for cell in row for tag in _listed(cell)] for row in labels]
    for separators in (r"[|;]", r",", r"\s"):
        parted = {cell: _parted(cell, separators) for cell in cells}
        if _are_combinations(list(parted.values()), is_plain=separators == r"[|;]"):
            return [[tag for cell in row for tag in parted[cell]] for row in labels]
    return labels


def _listed(cell: str) -> list[str]:
    """As JSON, Python and NumPy write lists."""
    if not LIST.fullmatch(cell):
        return [cell]
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
        return [str(tag) for tag in ast.literal_eval(cell.replace("' '", "', '"))]
    return _parted(cell, "," if "," in cell else r"\s")


def _parted(cell: str, separators: str) -> list[str]:
    pieces = (piece.strip(" '\"") for piece in re.split(separators, cell.strip("[]")))
    return [piece for piece in pieces if piece]


def _are_combinations(cells: list[list[str]], is_plain: bool) -> bool:
    """Words that also stand alone are tags, as in "rust scab". "Golden retriever" is one."""
    several = [tags for tags in cells if tags[1:]]
    if not several or max(map(len, several)) > MOST_TAGS:
        return False
    alone = {tags[0] for tags in cells if len(tags) == 1}
    uses = Counter(tag for tags in cells for tag in set(tags))
    if is_plain:
        return max(uses.values()) > 1
    are_many = len(cells) > len(uses) and len(set(map(len, cells))) > 1
    return are_many or 2 * sum(set(tags) <= alone for tags in several) > len(several)


READER = Reader(
    "tag_table",
    "a table that gives images several labels each",
    ("multi_label",),
    claim_tag_table,
    read_tag_table,
    refines=("label_table", "class_folders", "nested_folders"),
)
