"""Tables with a row for each image, however they were saved: CSV, TSV, JSON Lines or parquet."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow
import pyarrow.parquet

from tercel_core.data.readers.columns import IMAGE_COLUMNS, LABEL_COLUMNS, choose, plain
from tercel_core.data.readers.image_index import ImageIndex, parts_of
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.text import read_text
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import DatasetSpec

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
SEPARATORS = ",;\t|"
# With more, they are a note for each image.
MOST_TABLES = 20
SNIFFED_ROWS = 200
LARGEST_TABLE = 2**28
# A mask's run lengths can fill a cell far past the module's own limit.
csv.field_size_limit(LARGEST_TABLE)
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    file: File
    columns: list[str]
    # Each with its line's number. A row may have more cells than there are columns.
    rows: list[Row]
    image_column: str

    def column(self, name: str) -> list[str]:
        at = self.columns.index(name)
        return [cells[at] if at < len(cells) else "" for _, cells in self.rows]


def table_files(files: list[File], spec: DatasetSpec) -> list[File]:
    if spec.table:
        wanted = parts_of(spec.table)
        if found := [file for file in files if parts_of(file.name)[-len(wanted) :] == wanted]:
            return [min(found, key=lambda file: len(file.parts))]
        others = listing(file.name for file in files if file.name.lower().endswith(SUFFIXES))
        raise InvalidInput(
            "table_not_found",
            f"dataset.table: there is no {spec.table}. Found: {others or 'none'}.",
        )
    found = [file for file in files if file.suffix in SUFFIXES]
    # A competition's sample submission lists the test images with made-up labels.
    found = [file for file in found if "submission" not in file.parts[-1].lower()]
    return found if len(found) <= MOST_TABLES else []


def image_tables(files: Inventory, spec: DatasetSpec) -> list[Table]:
    """The tables that name images."""
    tables = (files.once(_read_once, file, spec.image_column) for file in table_files(files, spec))
    return [table for table in tables if table]


def _read_once(files: Inventory, file: File, named: str | None) -> Table | None:
    return read_table(file, files.finder, named)


def read_table(file: File, index: ImageIndex, named: str | None) -> Table | None:
    """None if the file names none of the images."""
    readings = [(_found_images(rows[:SNIFFED_ROWS], file, index), rows) for rows in _readings(file)]
    found, rows = max(
        readings, key=lambda pair: (max(pair[0].values(), default=0), _width(pair[1]))
    )
    if not found:
        return None
    columns, body = _header_and_body(rows, found, file, index)
    most = max(found.values())
    # Numbered images are also "found" in a column of numbered classes, but far fewer of them.
    likely = [columns[at] for at in sorted(found) if 2 * found[at] > most and at < len(columns)]
    if len(likely) > 1 and (usual := [name for name in likely if plain(name) in IMAGE_COLUMNS]):
        likely = [min(usual, key=lambda name: IMAGE_COLUMNS.index(plain(name)))]
    image_column = choose("image_column", named, likely, (), file.name, columns)
    return Table(file, columns, body, image_column)


def read_records(file: File, column: str | None = None) -> list[dict[str, str]]:
    """The rows under the first line that has this column, or else under the first of full width."""
    rows = [cells for _, cells in max(_readings(file), key=_parted_rows)]
    if column:
        headers = (n for n, cells in enumerate(rows) if plain(column) in map(plain, cells))
    else:
        width = max(map(len, rows[:SNIFFED_ROWS]), default=0)
        headers = (n for n, cells in enumerate(rows) if len(cells) == width)
    if (start := next(headers, None)) is None:
        return []
    names = [column if column and plain(n) == plain(column) else n for n in rows[start]]
    body = (cells + [""] * len(names) for cells in rows[start + 1 :] if cells != rows[start])
    return [dict(zip(names, cells, strict=False)) for cells in body]


def _parted_rows(rows: list[Row]) -> int:
    return sum(len(cells) > 1 for _, cells in rows[:SNIFFED_ROWS])


def _readings(file: File) -> list[list[Row]]:
    name = file.name.lower()
    try:
        if name.endswith(".parquet"):
            return [_from_records(enumerate(pyarrow.parquet.read_table(file.path).to_pylist(), 1))]
        text = read_text(file, LARGEST_TABLE)
        if name.endswith((".jsonl", ".ndjson")):
            return [_from_records(_json_lines(text))]
        start = text[: 2**16]
        return [list(_cells(text, s)) for s in [s for s in SEPARATORS if s in start] or ","]
    except (csv.Error, ValueError, RecursionError, OSError, pyarrow.ArrowException) as error:
        raise InvalidInput(
            "unreadable_table", f"{file.name} cannot be read ({error!s:.160}). Export it again."
        ) from None


def _cells(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _json_lines(text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            try:
                record = json.loads(line)
            except ValueError:
                record = None
            if not isinstance(record, dict):
                raise ValueError(f"line {number} is not one JSON object")
            yield number, record


def _from_records(numbered: Iterator[tuple[int, Any]] | enumerate[Any]) -> list[Row]:
    records = list(numbered)
    columns = list(dict.fromkeys(key for _, record in records for key in record))
    body = [(number, [_text(record.get(key)) for key in columns]) for number, record in records]
    return [(0, [_text(name) for name in columns]), *body]


def _text(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    text = "" if value is None or value != value else str(value).strip()
    return text.encode(errors="replace").decode()


def _found_images(rows: list[Row], file: File, index: ImageIndex) -> dict[int, int]:
    """For each column, how many different images it names."""
    found: dict[int, set[File]] = {}
    for _, cells in rows:
        for at, cell in enumerate(cells):
            if cell and (image := index.find(cell, file) or index.any_named(cell)):
                found.setdefault(at, set()).add(image)
    return {at: len(images) for at, images in found.items()}


def _width(rows: list[Row]) -> int:
    return max((len(cells) for _, cells in rows[:SNIFFED_ROWS]), default=0)


def _header_and_body(
    rows: list[Row], found: dict[int, int], file: File, index: ImageIndex
) -> tuple[list[str], list[Row]]:
    """Titles may stand above the header, and rows of missing images below it; or it has none."""
    at = max(found, key=found.__getitem__)
    start = next(
        n for n, (_, cells) in enumerate(rows) if at < len(cells) and index.any_named(cells[at])
    )
    width = max(len(cells) for _, cells in islice(rows, start, start + SNIFFED_ROWS))
    above = [n for n in range(start) if len(rows[n][1]) >= max(min(width, 2), at + 1)]
    usual = [n for n in above if {*map(plain, rows[n][1])} & {*IMAGE_COLUMNS, *LABEL_COLUMNS}]
    unlike_files = [n for n in above if "." not in rows[n][1][at] and rows[n][1][at][-1:].isalpha()]
    header = max(usual or unlike_files, default=None)
    if header is None:
        return [f"column {n + 1}" for n in range(width)], rows[(above or [start])[0] :]
    given = rows[header][1]
    columns = [
        name if name and name not in given[:n] else f"column {n + 1}"
        for n, name in enumerate(given)
    ]
    return columns, [row for row in rows[header + 1 :] if row[1] != given]
