"""images/SPLIT, with each image's tags or number in a table."""

import json
from typing import Any

from tercel_core.data.manifest import Manifest
from tercel_core.data.writers.archive import Archive


def write(manifest: Manifest[Any], archive: Archive) -> None:
    """The table is JSON, so that no spreadsheet takes a name for a formula."""
    rows = []
    for sample in archive.each(manifest):
        folder = f"images/{sample.split}"
        stem = f"{folder}/{archive.stem_for(sample.name, folder)}"
        column = "labels" if isinstance(sample.target, tuple) else manifest.classes[0]
        name = archive.copy(sample.path, stem, sample.name)
        rows.append({"file_name": name, column: sample.target, "split": sample.split})
    archive.write("metadata.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
