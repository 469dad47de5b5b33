"""Writes the head of a labelling queue, with its suggestions, for CVAT or Label Studio."""

from pathlib import Path
from zipfile import ZipFile

from tercel_core.data.writers import cvat, label_studio
from tercel_core.data.writers.archive import Archive
from tercel_core.data.writers.suggestions import Suggested
from tercel_core.errors import InvalidInput
from tercel_core.files import atomic_path
from tercel_core.runs.pictures import encoded
from tercel_core.runs.reread import CheckedFiles
from tercel_core.spec.labelling import QueueExportOrder

WRITERS = {"cvat": cvat.write, "label_studio": label_studio.write}
TARGETS = ("tags", "heat_maps", "tag_sets", "boxes", "instances", "masks")


def require_exchangeable(files: CheckedFiles) -> str:
    if (target := files.task.schema.target) not in TARGETS:
        raise InvalidInput(
            "unknown_format",
            f"Labels for {files.task.name} are not exchanged with these tools. Use the dashboard.",
        )
    return target


def export_queue(files: CheckedFiles, order: QueueExportOrder, path: Path) -> None:
    """Each image is as Tercel shows it, and is named after its digest, by which it comes back."""
    target, (manifest, samples) = require_exchangeable(files), files.present()
    by_digest, written = {sample.digest: sample for sample in samples.values()}, []
    with atomic_path(path) as partial, ZipFile(partial, "w") as zipped:
        archive, items = Archive(zipped, files.context), order.items
        for item in files.context.track("exporting", items, len(items)):
            if sample := by_digest.get(item.digest):
                content = encoded(files.decode(sample, manifest, None).picture(0), is_small=False)
                name = item.digest + (".png" if content.startswith(b"\x89P") else ".jpg")
                with archive.create(f"images/{name}", item.sample) as file:
                    file.write(content)
                written.append(Suggested.of(name, item, target, manifest.classes))
        WRITERS[order.tool](written, target, manifest.classes[target == "masks" :], archive)
