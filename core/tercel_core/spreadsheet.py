"""CSV that a spreadsheet opens as it is meant: in UTF-8, and with text that stays text."""

import csv
import io
from collections.abc import Iterable, Iterator

BYTE_ORDER_MARK = "\ufeff"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def csv_lines(header: Iterable[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    yield BYTE_ORDER_MARK + csv_line(header)
    yield from map(csv_line, rows)


def csv_line(cells: Iterable[object]) -> str:
    # All text is quoted, or a spreadsheet that splits at semicolons would find formulas in it.
    csv.writer(line := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, cells))
    return line.getvalue()


def _inert(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
