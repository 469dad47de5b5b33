"""Roboflow's PNG masks: each beside its image, with a _classes.csv that names their values."""

from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.masks.legends import unusable, with_legend
from tercel_core.data.readers.masks.mask_folders import paired_masks, read_mask_folders
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.tables import read_records
from tercel_core.data.readers.text import start_of
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec


def _legends(files: Inventory) -> list[File]:
    found = (file for file in files.ending(".csv") if file.parts[-1].lower() == "_classes.csv")
    return [file for file in found if "pixel value" in start_of(file, 999).lower()]


def claim_roboflow_masks(files: Inventory, spec: DatasetSpec) -> Claim | None:
    masks = paired_masks(files) if (legends := _legends(files)) else None
    return masks and Claim([*masks.files, *legends])


def read_roboflow_masks(files: Inventory, spec: DatasetSpec, task: str) -> Manifest[Pair]:
    if not (legends := _legends(files)):
        raise InvalidInput(
            "no_annotations", "No _classes.csv has the column Pixel Value. Check dataset.format."
        )
    entries = []
    for file in legends:
        try:
            for row in read_records(file, "Pixel Value"):
                value, (name, *_) = row.pop("Pixel Value"), row.values()
                if not 0 <= int(value) <= 255:
                    raise ValueError(f"{value} is no pixel's value")
                entries.append((int(value), name))
        except ValueError as error:
            raise unusable(file, error) from None
    return with_legend(read_mask_folders(files), legends[0], sorted(entries))


READER = Reader(
    "roboflow_masks",
    "masks whose values a _classes.csv names",
    ("segmentation",),
    claim_roboflow_masks,
    read_roboflow_masks,
    refines=("mask_folders", "object_masks", "numbered_masks"),
)
