"""Hugging Face's parquet shards, laid out as files that the other readers understand."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow.parquet import ParquetFile

from tercel_core.context import RunContext
from tercel_core.data.readers.columns import (
    IMAGE_COLUMNS,
    LABEL_COLUMNS,
    MASK_COLUMNS,
    SPLIT_COLUMNS,
    choose,
)
from tercel_core.data.sources.limits import Allowance
from tercel_core.data.walk import File, split_in, split_named
from tercel_core.errors import InvalidInput
from tercel_core.files import fingerprint
from tercel_core.spec.dataset import DatasetSpec

MAGIC = b"PAR1"
ROWS_PER_READ = 16
LONGEST_CELL = 64
TABLE, CLASS_LIST = "labels.jsonl", "classes.txt"
# A file's name is kept beside its row's number, with nothing in it that a reader would heed.
UNSAFE_IN_NAME = re.compile(r"[^\w\- ]")
KEPT_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif")


@dataclass(frozen=True)
class _Columns:
    image: str
    label: str | None
    is_mask: bool
    class_names: list[str]
    others: list[str]


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def holds_images(shard: File) -> bool:
    with _opened(shard) as table:
        return bool(_picture_columns(table.schema_arrow))


def lay_out(
    shards: list[File],
    spec: DatasetSpec,
    needs_labels: bool,
    folder: Path,
    allowed: Allowance,
    context: RunContext,
) -> None:
    total, columns = 0, {}
    for shard in shards:
        with _opened(shard) as table:
            groups = [table.metadata.row_group(n) for n in range(table.num_row_groups)]
            total += table.metadata.num_rows
            allowed.require(sum(group.total_byte_size for group in groups), total)
            columns[shard] = _columns(shard, table.schema_arrow, spec, needs_labels)
    rows = ((shard, cells) for shard in shards for cells in _rows(shard, columns[shard]))
    with (folder / TABLE).open("w") as table:
        for number, (shard, cells) in enumerate(context.track("unpacking", rows, max(1, total))):
            line = _write_row(number, shard, columns[shard], cells, folder, allowed)
            table.write(json.dumps(line, default=str) + "\n")
    names = dict.fromkeys(name for chosen in columns.values() for name in chosen.class_names)
    (folder / CLASS_LIST).write_text(
        "\n".join(" ".join(n.split()) for n in names), errors="replace"
    )


def _rows(shard: File, columns: _Columns) -> Iterator[dict[str, Any]]:
    wanted = list(dict.fromkeys(filter(None, [columns.image, columns.label, *columns.others])))
    with _opened(shard) as table:
        for batch in table.iter_batches(ROWS_PER_READ, columns=wanted, use_threads=False):
            yield from batch.to_pylist()


def _write_row(
    number: int,
    shard: File,
    columns: _Columns,
    cells: dict[str, Any],
    folder: Path,
    allowed: Allowance,
) -> dict[str, Any]:
    picture, label = cells[columns.image], cells.get(columns.label or "")
    given = re.split(r"[/\\]", str(_part(picture, "path") or ""))[-1]
    stem, suffix = UNSAFE_IN_NAME.sub("_", Path(given).stem), Path(given).suffix
    stated = (split_named(str(cells[c])) for c in columns.others if c.lower() in SPLIT_COLUMNS)
    split = next(stated, None) or split_in(shard.parts)
    name = f"{number}{f' {stem[:60]}' if stem and not columns.is_mask else ''}"
    suffix = suffix if suffix.lower() in KEPT_SUFFIXES else ""
    path = f"{f'{split}/' if split else ''}images/{name}{suffix}"
    _write_picture(picture, folder / path, allowed)
    # The other columns stay, as a split may be grouped by one.
    line = {c: _short(cells[c]) for c in columns.others if c.lower() not in SPLIT_COLUMNS} | {
        "file_name": path
    }
    if columns.is_mask:
        _write_picture(label, folder / (split or "") / "masks" / f"{name}.png", allowed)
        return line
    if columns.class_names and isinstance(label, int):
        is_known = 0 <= label < len(columns.class_names)
        label = columns.class_names[label] if is_known else None
    return line | {"label": label}


def _write_picture(cell: Any, path: Path, allowed: Allowance) -> None:
    """An empty cell gives an empty file, which the check then names."""
    content = (cell if isinstance(cell, bytes) else _part(cell, "bytes")) or b""
    allowed.spend(len(content))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _short(cell: Any) -> str:
    text = "" if cell is None else str(cell)
    return text if len(text) <= LONGEST_CELL else fingerprint(text)


def _part(cell: Any, name: str) -> Any:
    return cell.get(name) if isinstance(cell, dict) else None


def _columns(shard: File, schema: Any, spec: DatasetSpec, needs_labels: bool) -> _Columns:
    pictures, features = _picture_columns(schema), _features(schema)
    unmasked = [name for name in pictures if name.lower() not in MASK_COLUMNS] or pictures
    image = choose("image_column", spec.image_column, unmasked, IMAGE_COLUMNS, shard.name, pictures)
    if not needs_labels:
        return _Columns(image, None, False, [], [])
    plain = [field.name for field in schema if not pyarrow.types.is_nested(field.type)]
    possible = [name for name in dict.fromkeys(pictures + plain) if name != image]
    others = [name for name in plain if name not in pictures]
    classes = [name for name in possible if features.get(name, {}).get("_type") == "ClassLabel"]
    masks = [name for name in pictures if name != image]
    if not (spec.label_column or classes or masks) and "objects" in schema.names:
        raise InvalidInput(
            "unsupported_layout",
            f"{shard.name} holds boxes, and parquet is read only for classes and masks. Export it "
            "as COCO JSON, or name a class column in dataset.label_column.",
        )
    likely = classes + masks or [name for name in possible if name.lower() not in SPLIT_COLUMNS]
    known = (*LABEL_COLUMNS, *MASK_COLUMNS)
    label = choose("label_column", spec.label_column, likely, known, shard.name, possible)
    names = [str(name) for name in features.get(label, {}).get("names") or []]
    return _Columns(image, label, label in pictures, names, others)


def _picture_columns(schema: Any) -> list[str]:
    def is_binary(kind: Any) -> bool:
        return bool(pyarrow.types.is_binary(kind) or pyarrow.types.is_large_binary(kind))

    def has_bytes(kind: Any) -> bool:
        is_struct = pyarrow.types.is_struct(kind)
        return is_struct and any(part.name == "bytes" and is_binary(part.type) for part in kind)

    return [field.name for field in schema if is_binary(field.type) or has_bytes(field.type)]


def _features(schema: Any) -> dict[str, dict[str, Any]]:
    features = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    features = features.get("info", {}).get("features") or {}
    return {name: feature for name, feature in features.items() if isinstance(feature, dict)}


@contextmanager
def _opened(shard: File) -> Iterator[Any]:
    try:
        # Buffered, so that a page and not a whole row group is in memory.
        with ParquetFile(shard.path, buffer_size=2**20, pre_buffer=False) as table:
            yield table
    except (pyarrow.ArrowException, OSError, ValueError, TypeError, AttributeError, KeyError) as e:
        raise InvalidInput(
            "unreadable_parquet",
            f"{shard.name} cannot be read ({' '.join(str(e).split()):.160}). Export it again.",
        ) from None
