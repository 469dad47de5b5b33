"""Data sets as users send them: zipped by a Mac, or as Hugging Face's parquet shards."""

import json
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.parquet


def zipped(folder: Path, target: Path, wrapper: str = "My Data/") -> Path:
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr(f"{wrapper}.DS_Store", b"\0\0\0\1Bud1")
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            name = path.relative_to(folder)
            archive.write(path, f"{wrapper}{name}")
            archive.writestr(f"__MACOSX/{wrapper}{name.with_name(f'._{name.name}')}", b"\0\5\x16\7")
    return target


def picture_cell(path: Path) -> dict:
    return {"bytes": path.read_bytes(), "path": path.name}


def write_shard(path: Path, columns: dict[str, list], classes: dict | None = None) -> Path:
    """`classes` gives the names of each column that holds class numbers."""
    features = {name: {"_type": "ClassLabel", "names": n} for name, n in (classes or {}).items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), path, row_group_size=100)
    return path


def as_shards(images: list[Path], classes: list[str], prefix: Path, count: int = 2) -> None:
    """Each image's class is its folder's name."""
    for number in range(count):
        own = images[number::count]
        columns = {
            "image": [picture_cell(path) for path in own],
            "label": [classes.index(path.parent.name) for path in own],
        }
        write_shard(
            Path(f"{prefix}-{number:05}-of-{count:05}.parquet"), columns, {"label": classes}
        )
