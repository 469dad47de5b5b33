"""Tables that give an image several labels: in one cell, in columns of 0 and 1, or in rows."""

import re
from collections import Counter
from contextlib import suppress

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.classes.label_table import label_tables
from tercel_core.data.readers.classes.table_rows import Rows, are_flags, labels_of, read_rows
from tercel_core.data.readers.columns import LABEL_COLUMNS, give_shapes, plain
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.tables import Table
from tercel_core.data.walk import natural_order
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import SPLITS, DatasetSpec

# Fewer images with several labels than this share are mistakes in a table of classes.
SEVERAL_SHARE = 0.05
# A tag has a few words at most, and a caption has more.
MOST_TAGS = 12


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
    rows = _rows(label_tables(files, spec), files, spec)
    samples = [
        Sample(
            i.name, i.path, tuple(sorted(tags)), max(rows.splits[i], key=SPLITS.index, default=None)
        )
        for i, tags in rows.labels.items()
    ]
    if not samples:
        raise InvalidInput("no_classes", "No table gives an image a tag. Check dataset.table.")
    classes = sorted({tag for sample in samples for tag in sample.target}, key=natural_order)
    return Manifest("tag_table", classes, samples)


def _rows(tables: list[Table], files: Inventory, spec: DatasetSpec) -> Rows:
    return read_rows(tables, files, spec, _tags)


def _tags(table: Table, spec: DatasetSpec, split_column: str | None) -> list[list[str]]:
    others = [name for name in table.columns if name != table.image_column]
    flags = [name for name in others if are_flags(table, [name])]
    if flags[1:] and not (spec.label_column or {*map(plain, others)} & {*LABEL_COLUMNS}):
        rows = zip(*map(table.column, flags), strict=True)
        return [[n for n, on in zip(flags, row, strict=True) if on[:1] == "1"] for row in rows]
    labels = labels_of(table, spec, split_column)
    cells = {cell for row in labels for cell in row}
    for separators in (r"[|;]", r",", r"\s"):
        parted = {cell: _parted(cell, separators) for cell in cells}
        if _are_combinations(list(parted.values()), is_plain=separators == r"[|;]"):
            return [[tag for cell in row for tag in parted[cell]] for row in labels]
    return labels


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
