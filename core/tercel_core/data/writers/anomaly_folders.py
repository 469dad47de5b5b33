"""MVTec's layout: SPLIT/KIND/FILE, with the faults' masks in ground_truth/KIND."""

from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.classes.anomaly_folders import Part
from tercel_core.data.writers.archive import Archive


def write(manifest: Manifest[Part], archive: Archive) -> None:
    folders = {name: archive.free_name("", name) for name in manifest.classes}
    for sample in archive.each(manifest):
        kind = folders[sample.target.kind]
        stem = archive.stem_for(sample.name, kind)
        archive.copy(sample.path, f"{sample.split}/{kind}/{stem}", sample.name)
        if mask := sample.target.mask:
            archive.copy(mask, f"ground_truth/{kind}/{stem}_mask", mask.name)
