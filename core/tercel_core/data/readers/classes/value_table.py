"""Tables that give each image a number. Numbers may also be classes, so only `task` chooses it."""

import math
import re
from unicodedata import normalize

from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.classes.table_rows import (
    NO_LABEL,
    NO_NUMBER,
    manifest_of,
    read_rows,
    require_image_tables,
)
from tercel_core.data.readers.columns import LABEL_COLUMNS, choose, plain
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.registry import Reader
from tercel_core.data.readers.tables import Table, image_tables
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec

VALUE_COLUMNS = (
    "value", "y", "score", "rating", "grade", "level", "severity", "age", "count", "weight",
    "price", *LABEL_COLUMNS,
)  # fmt: skip
NO_VALUE = re.compile(r"\w*id|index|(unnamed|column)[0-9]+|k?fold|width|height")
# It may be a thousand and more, or one and a fraction.
UNCLEAR = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
# A column with a few words among its numbers is still one of numbers.
NUMBERS_SHARE = 0.9
LARGEST_VALUE = 1e30


def read_value_table(files: Inventory, spec: DatasetSpec, _: str) -> Manifest[float]:
    require_image_tables(files, spec, "List each image's file name and number")
    tables = image_tables(files, spec)
    widest = max(tables, key=lambda table: len(table.columns))
    possible = [name for name in widest.columns if name != widest.image_column]
    numeric = [name for name in possible if _is_numeric(widest, name)]
    others = [name for name in numeric if plain(name) != plain(spec.group_column)]
    likely = [name for name in others if not NO_VALUE.fullmatch(plain(name))] or others
    column = choose(
        "label_column", spec.label_column, likely, VALUE_COLUMNS, widest.file.name, possible
    )
    holding = [table for table in tables if column in table.columns]
    rows = read_rows(holding, files, spec.replace(label_column=column))
    numbers = {image: {*map(number_in, cells)} for image, cells in rows.labels.items()}
    targets = {
        i: v for i, given in numbers.items() for v in given if len(given) == 1 and v is not None
    }
    if not targets:
        raise InvalidInput(
            "no_classes",
            f"No row of {widest.file.name} gives an image a number in {column!r}. Name a column "
            "of plain numbers, without units, in dataset.label_column.",
        )
    return (
        manifest_of("value_table", [column], targets, rows, files)
        .noting(
            "values_not_numbers",
            f"Images whose {column} is no number are left out",
            [image.name for image, given in numbers.items() if given == {None}],
            "Write plain numbers, without units or commas between thousands.",
        )
        .noting(
            "other_number_columns",
            f"The column {column} is the target, and other columns of numbers are not used",
            [name for name in likely if name != column and not spec.label_column],
            "To learn one of those, set dataset.label_column.",
        )
    )


def number_in(cell: str) -> float | None:
    """With a decimal point or a decimal comma."""
    cell = normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return None
    return value if math.fabs(value) <= LARGEST_VALUE and not UNCLEAR.fullmatch(cell) else None


def _is_numeric(table: Table, name: str) -> bool:
    cells = [cell for cell in table.column(name) if cell not in NO_LABEL | NO_NUMBER]
    return sum(number_in(cell) is not None for cell in cells) > NUMBERS_SHARE * len(cells)


READER = Reader(
    "value_table",
    "a table that gives each image a number",
    ("regression",),
    lambda *_: None,
    read_value_table,
    refines=("label_table", "tag_table", "class_folders", "nested_folders", "name_prefixes"),
)
