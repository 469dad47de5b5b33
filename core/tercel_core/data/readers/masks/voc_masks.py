"""Pascal VOC's masks, as CVAT also exports them: with lists of splits, and a labelmap.txt."""

from dataclasses import replace

from tercel_core.data.decoding.images import opened
from tercel_core.data.decoding.mask_images import code_of
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.image_index import ImageIndex, parts_of
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.masks.legends import unusable, with_legend
from tercel_core.data.readers.masks.mask_folders import paired_masks, read_mask_folders
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.split_lists import listed_splits, split_lists
from tercel_core.data.readers.text import read_text, start_of
from tercel_core.data.walk import File
from tercel_core.errors import TercelError
from tercel_core.spec.dataset import DatasetSpec, Split

OTHER_TASKS = ("main", "layout", "action")


def claim_voc_masks(files: Inventory, spec: DatasetSpec) -> Claim | None:
    own = [*_label_maps(files), *(file for _, file in _lists(files))]
    if not own or not (masks := paired_masks(files.once(_without_objects))):
        return None
    objects = [file for file in files.images if _numbers_objects(file)]
    lists = [file for file in files.ending(".txt") if "imagesets" in parts_of(file.name)]
    return Claim([*masks.files, *objects, *dict.fromkeys(own + lists)])


def read_voc_masks(files: Inventory, spec: DatasetSpec, _: str) -> Manifest[Pair]:
    manifest = read_mask_folders(files.once(_without_objects))
    for file in _label_maps(files)[:1]:
        first_mask = next(f for f in files if f.name == manifest.samples[0].target.mask_name)
        manifest = with_legend(manifest, file, _entries(file, _palette(first_mask)))
    names = {sample.name for sample in manifest.samples}
    index = ImageIndex([file for file in files.images if file.name in names])
    listed = {file.name: split for file, split in listed_splits(_lists(files), index)[0].items()}
    if not listed:
        return manifest
    samples = [replace(s, split=listed[s.name]) for s in manifest.samples if s.name in listed]
    return replace(manifest, samples=samples).noting(
        "unlisted_files",
        "Images that no list names are left out",
        sorted(names - listed.keys()),
        "List them.",
    )


def _numbers_objects(file: File) -> bool:
    return "SegmentationObject" in file.parts


def _without_objects(files: Inventory) -> Inventory:
    return Inventory(file for file in files if not _numbers_objects(file))


def _lists(files: Inventory) -> list[tuple[Split, File]]:
    lists = split_lists(files, OTHER_TASKS)
    return [(split, file) for split, file in lists if "imagesets" in parts_of(file.name)]


def _label_maps(files: Inventory) -> list[File]:
    found = [file for file in files.ending(".txt") if file.parts[-1].lower() == "labelmap.txt"]
    return [file for file in found if ":" in start_of(file)]


def _entries(file: File, palette: list[int]) -> list[tuple[int, str]]:
    """Each line is `name:red,green,blue:parts:actions`. A palette's masks hold indices."""
    lines = (line.strip() for line in read_text(file).splitlines())
    entries = []
    try:
        for line in (line for line in lines if line and line[0] != "#"):
            name, colour = line.rsplit(":", min(3, line.count(":")))[:2]
            red, green, blue = map(int, colour.split(","))
            code = code_of(f"#{bytes([red, green, blue]).hex()}")
            entries.append((palette.index(code) if code in palette else code, name))
    except ValueError as error:
        raise unusable(file, error) from None
    return entries


def _palette(mask: File) -> list[int]:
    try:
        with opened(mask.path) as image:
            levels = bytes(image.getpalette() or ()) if image.mode == "P" else b""
    except TercelError:
        return []
    return [code_of(f"#{levels[at : at + 3].hex()}") for at in range(0, len(levels), 3)]


READER = Reader(
    "voc_masks",
    "masks with VOC's lists or a labelmap.txt",
    ("segmentation",),
    claim_voc_masks,
    read_voc_masks,
    refines=("mask_folders", "object_masks", "numbered_masks"),
)
