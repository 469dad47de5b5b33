"""A mask file for each object: in a folder of the image's own, or numbered after its name."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from tercel_core.data.decoding.regions import Drawing, Stencil
from tercel_core.data.instances import UNNAMED
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.folder_names import IMAGE_WORDS, MASK_WORDS, part_words, words_of
from tercel_core.data.readers.image_index import ImageIndex, stem_of
from tercel_core.data.readers.inventory import PICTURE_SUFFIXES, Inventory, spread
from tercel_core.data.readers.masks.looks import codes_of
from tercel_core.data.readers.masks.mask_folders import named_as_masks, paired_masks
from tercel_core.data.readers.masks.rival_folders import is_named_for_objects, with_rivals
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.shapes.shape_sets import OUTLINE_TASKS, Shape, ShapeSet
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec

OPENED_MASKS = 8
LAST_WORD = re.compile(r"[-_ .]+[^-_ .]*$")
EXPECTED = "Put the masks of images/1.png in masks/1/, or name them masks/1_1.png, masks/1_2.png."


def claim_object_masks(files: Inventory, spec: DatasetSpec) -> Claim | None:
    owned = files.once(_owned)
    masks = [mask for some in owned.values() for mask in some]
    if spec.mask_folder or len(masks) == len(owned):
        return None
    if all(sum(not _is_among_objects(mask) for mask in some) == 1 for some in owned.values()):
        return None  # Each has a mask of its classes, and the others only number its objects.
    if not all(map(_is_binary, spread(masks, OPENED_MASKS))):
        return None
    if set(_labels(owned).values()) == {UNNAMED}:
        return with_rivals(Claim(named_as_masks(files)), files)
    if paired_masks(files):  # The further masks may be other views of the same.
        return None
    return Claim(named_as_masks(files), doubt="the masks' names may be classes, or annotators")


def read_object_masks(files: Inventory, spec: DatasetSpec, task: str) -> Manifest[Any]:
    if not (owned := files.once(_owned)):
        raise InvalidInput("no_mask_pairs", f"No image has a mask. {EXPECTED}")
    labels = _labels(owned)
    found = ShapeSet("object_masks", ImageIndex([f for f in files.images if f not in labels]))
    for image, masks in owned.items():
        with found.item(image, image.name, image) as item:
            item.shapes = [Shape(labels[mask], Stencil(mask.path)) for mask in masks]
    manifest = found.manifest(task)
    by_name = {image.name: masks for image, masks in owned.items()}
    for number, sample in enumerate(manifest.samples):
        masks = by_name[sample.name]
        paths, target = tuple(mask.path for mask in masks), sample.target
        if isinstance(target, Pair):
            target = Pair(sample.path, Drawing(paths, sample.target.mask.regions), masks[0].name)
        else:
            target = replace(target, paths=paths)
        manifest.samples[number] = replace(sample, target=target)
    return manifest.noting(
        "objects_merged",
        "Each object has a mask file, and those of a class are read as one area",
        [masks[0].name for masks in owned.values() if task == "segmentation"],
        "To keep them apart, set task to 'instance_segmentation'.",
    )


def _owned(files: Inventory) -> dict[File, list[File]]:
    masks = [file for file in named_as_masks(files) if file.suffix in PICTURE_SUFFIXES]
    if not masks:
        return {}
    photos = sorted(set(files.pictures) - set(masks), key=lambda file: file.parts)
    index, stems = ImageIndex(photos), {stem_of(photo.parts[-1]) for photo in photos}
    within = defaultdict(list)
    for photo in photos:
        for folder in {photo.parts[:-1], photo.parts[:-2]}:
            within[folder].append(photo)
    owned = defaultdict(list)
    for mask in masks:
        names = [mask.parts[-2].lower() if mask.parts[1:] else "", stem_of(mask.parts[-1])]
        for _ in range(3):
            names.append(LAST_WORD.sub("", names[-1]))
        alone = (some[0] for n in (1, 2) if len(some := within.get(mask.parts[:-n], [])) == 1)
        named = (index.find(name, mask) for name in names if name in stems)
        if image := next(alone, None) or next(named, None):
            owned[image].append(mask)
    return dict(owned) if 2 * sum(map(len, owned.values())) > len(masks) else {}


def _labels(owned: dict[File, list[File]]) -> dict[File, str]:
    """The words of a mask's path that its image's lacks, if other images' masks have them too."""
    labels = {}
    for image, masks in owned.items():
        known = {*words_of(image.name), *MASK_WORDS, *IMAGE_WORDS, "obj", "object", "instance"}
        for mask in masks:
            names = [*(f for f in mask.parts[:-1] if not part_words(f)), stem_of(mask.parts[-1])]
            words = (word for name in names for word in words_of(name))
            labels[mask] = " ".join(w for w in words if w not in known and not w.isdecimal())
    images = Counter(label for masks in owned.values() for label in {labels[m] for m in masks})
    are_names = len(images) > 1 and 3 * len(images) <= images.total()
    return {mask: (label if are_names else "") or UNNAMED for mask, label in labels.items()}


def _is_among_objects(mask: File) -> bool:
    return any(map(is_named_for_objects, mask.parts[-2:-1]))


def _is_binary(mask: File) -> bool:
    codes = codes_of(mask)
    return codes is None or mask.suffix in (".jpg", ".jpeg") or len(np.unique(codes)) <= 2


READER = Reader(
    "object_masks",
    "a mask file for each object",
    OUTLINE_TASKS,
    claim_object_masks,
    read_object_masks,
    refines=("mask_folders", "mask_twins"),
)
