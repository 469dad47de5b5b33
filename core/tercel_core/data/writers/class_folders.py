"""SPLIT/CLASS/FILE, with each image's bytes as they are."""

import json

from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.folder_names import unlike_classes
from tercel_core.data.writers.archive import Archive


def write(manifest: Manifest[str], archive: Archive) -> None:
    folders = {name: archive.free_name("", name) for name in manifest.classes}
    rows = []
    for sample in archive.each(manifest):
        folder = f"{sample.split}/{folders[sample.target]}"
        name = archive.copy(
            sample.path, f"{folder}/{archive.stem_for(sample.name, folder)}", sample.name
        )
        rows.append({"file_name": name, "label": sample.target, "split": sample.split})
    # Where the folders would not be read as these classes, a table names them. It is JSON, so
    # that no spreadsheet takes a name for a formula.
    if list(folders.values()) != manifest.classes or unlike_classes(manifest.classes):
        archive.write("metadata.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
