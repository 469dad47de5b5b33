"""Writes predictions as CSV."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tercel.shapes import Predictions
from tercel_core.spreadsheet import csv_lines

COLUMNS = (
    "label", "labels", "value", "anomalous", "score", "threshold", "count", "area", "share", "size",
    "size_unit", "xmin", "ymin", "xmax", "ymax", "abstain", "unfamiliar", "error",
)  # fmt: skip


def save_table(answer: Predictions, files: Sequence[Path], target: Path) -> None:
    """An image without a box keeps a row, so that it is told from one that was not sent."""
    rows = list(_rows(answer, files))
    columns = ["file", *(name for name in COLUMNS if any(name in row for row in rows))]
    with target.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.writelines(csv_lines(columns, ([row.get(name) for name in columns] for row in rows)))


def _rows(answer: Predictions, files: Sequence[Path]) -> Iterator[dict[str, Any]]:
    predictions = answer["predictions"]
    are_paired = len(predictions) == len(files)  # A scan of several files has one answer.
    for at, prediction in enumerate(predictions):
        row: dict[str, Any] = {
            **prediction,
            "file": str(files[at]) if are_paired else prediction["filename"],
        }
        if "error" in prediction:
            row["error"] = prediction["error"]["detail"]
        if "scores" in prediction:
            row["labels"] = "|".join(tag["label"] for tag in prediction["labels"])
        if "instances" in prediction:
            row["count"] = len(prediction["instances"])
        parts = row.get("boxes") or row.get("instances") or _areas(row)
        yield from (row | part for part in parts or [{}])


def _areas(row: dict[str, Any]) -> list[dict[str, Any]]:
    areas, sizes = row.get("areas", {}), row.get("sizes") or {}
    whole = sum(areas.values())
    return [
        {"label": name, "area": area, "share": area / whole, "size": sizes.get(name)}
        for name, area in areas.items()
    ]
