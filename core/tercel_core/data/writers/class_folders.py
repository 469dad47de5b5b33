"""SPLIT/CLASS/FILE, with each image's bytes as they are."""

import json

from tercel_core.data.manifest import Manifest
from tercel_core.data.writers.archive import Archive


def write(manifest: Manifest[str], archive: Archive) -> None:
    folders = {name: archive.free_name("", name) for name in manifest.classes}
    rows = []
    for sample in archive.each(manifest):
        folder = f"{sample.split}/{folders[sample.target]}"
        name = archive.copy(
            sample.path, f"{folder}/{archive.stem_for(sample, folder)}", sample.name
        )
        rows.append({"file_name": name, "label": sample.target, "split": sample.split})
    # Where a folder cannot have its class's name, a table gives it. JSON, as it is no formula.
    if any(name != folder for name, folder in folders.items()):
        archive.write("metadata.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
