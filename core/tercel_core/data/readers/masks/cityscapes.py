"""Cityscapes: NAME_leftImg8bit.png, with NAME_gtFine_labelIds.png among several other files."""

import re

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.masks.legends import with_legend
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.text import read_text
from tercel_core.data.walk import File, split_in
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec

ANNOTATION = re.compile(r"(.+)_(gt(?:Fine|Coarse)_\w+)\.\w+")
# The kinds that hold classes, the best first.
KINDS = ("gtFine_labelIds", "gtFine_labelTrainIds", "gtCoarse_labelIds")
EXPECTED = "Give each NAME_leftImg8bit.png a NAME_gtFine_labelIds.png."


def _annotations(files: Inventory) -> dict[File, re.Match[str]]:
    named = (file for file in files.ending(".png", ".json") if "_gt" in file.parts[-1])
    return {file: match for file in named if (match := ANNOTATION.fullmatch(file.parts[-1]))}


def _legends(files: Inventory) -> list[File]:
    return [file for file in files.ending(".txt") if file.parts[-1] == "label_colors.txt"]


def claim_cityscapes(files: Inventory, _: DatasetSpec) -> Claim | None:
    found = files.once(_annotations)
    has_classes = any(match[2] in KINDS for match in found.values())
    return Claim([*found, *_legends(files)]) if has_classes else None


def read_cityscapes(files: Inventory, spec: DatasetSpec, _: str) -> Manifest[Pair]:
    found = files.once(_annotations)
    kind = min({m[2] for m in found.values()} & set(KINDS), key=KINDS.index, default=None)
    masks = {_key(file, match[1]): file for file, match in found.items() if match[2] == kind}
    samples, unpaired = [], []
    for image in (file for file in files.images if file not in found):
        key = _key(image, re.sub(r"(_leftImg8bit)?\.\w+$", "", image.parts[-1]))
        if mask := masks.pop(key, None):
            pair = Pair(image.path, mask.path, mask.name)
            samples.append(Sample(image.name, image.path, pair, split_in(image.parts[:-1])))
        else:
            unpaired.append(image.name)
    if not samples:
        raise InvalidInput("no_mask_pairs", f"No image has a mask. {EXPECTED}")
    manifest = Manifest("cityscapes", [], samples).noting(
        "unpaired_files",
        "Images with no mask, and masks with no image, are left out",
        unpaired + [mask.name for mask in masks.values()],
        EXPECTED,
    )
    for file in _legends(files)[:1]:  # CVAT's export lists `red green blue name` in the ids' order.
        lines = (line.split(maxsplit=3) for line in read_text(file).splitlines() if line.strip())
        manifest = with_legend(manifest, file, [(n, line[-1]) for n, line in enumerate(lines)])
    return manifest


def _key(file: File, stem: str) -> tuple[str | None, str]:
    return split_in(file.parts[:-1]), stem


READER = Reader(
    "cityscapes",
    "masks in the layout of Cityscapes",
    ("segmentation",),
    claim_cityscapes,
    read_cityscapes,
    refines=("mask_folders", "object_masks", "numbered_masks"),
)
