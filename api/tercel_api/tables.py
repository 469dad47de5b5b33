"""Lists as CSV downloads."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import Depends, Header, Query, Response
from fastapi.responses import StreamingResponse

from tercel_core.spreadsheet import csv_lines

CORNERS = ("xmin", "ymin", "xmax", "ymax")
RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}
LINES_PER_CHUNK = 1000


def _format(
    format: Annotated[
        Literal["json", "csv"] | None, Query(description="`csv` gives every row, unpaged.")
    ] = None,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> str:
    return format or ("csv" if accept.startswith("text/csv") else "json")


Format = Annotated[str, Depends(_format)]


def attachment(filename: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(filename)}"}


def corners(box: list[float] | None) -> Sequence[float | None]:
    return box or [None] * len(CORNERS)


def download(name: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> Response:
    def chunks() -> Iterator[str]:
        lines = csv_lines(header, rows)
        while chunk := "".join(islice(lines, LINES_PER_CHUNK)):
            yield chunk

    return StreamingResponse(chunks(), media_type="text/csv", headers=attachment(f"{name}.csv"))
