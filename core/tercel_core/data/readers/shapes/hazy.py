"""Pairs the hazy images of a detection data set with clean ones, by name."""

import re
from collections.abc import Callable
from dataclasses import replace

from tercel_core.data.boxes import Boxes
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.image_index import stem_of
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.walk import File, split_in

HAZY_WORDS = {"fog", "foggy", "haze", "hazy"}
CLEAN_WORDS = {"clean", "clear"}


def with_clean_partners(
    read: Callable[[Inventory], Manifest[Boxes]], files: Inventory
) -> Manifest[Boxes]:
    partners, unpaired = _clean_partners(files.images)
    if not partners:
        return read(files)
    cleans = set(partners.values())
    manifest = read(Inventory(file for file in files if file not in cleans))
    clean_of = {hazy.path: clean.path for hazy, clean in partners.items()}
    samples = [
        replace(sample, target=replace(sample.target, clean=clean_of.get(sample.path)))
        for sample in manifest.samples
    ]
    return replace(manifest, samples=samples).noting(
        "unpaired_hazy_files",
        "Hazy or clean images have no partner, and teach detection only",
        unpaired,
        "Give each pair one name.",
    )


def _clean_partners(images: list[File]) -> tuple[dict[File, File], list[str]]:
    """Beside a folder that is named hazy, a plain one is clean; beside a clean one, it is hazy."""
    roles: dict[str, dict[object, File]] = {"hazy": {}, "clean": {}, "plain": {}}
    words = [set(re.findall("[a-z]+", " ".join(image.parts[:-1]).lower())) for image in images]
    everywhere = set.intersection(*words) if words else set()
    for image, own in zip(images, words, strict=True):
        telling = own - everywhere
        role = "clean" if telling & CLEAN_WORDS else "hazy" if telling & HAZY_WORDS else "plain"
        roles[role][split_in(image.parts[:-1]), stem_of(image.parts[-1])] = image
    hazy, clean = roles["hazy"] or roles["plain"], roles["clean"] or roles["plain"]
    if hazy is clean or not hazy.keys() & clean.keys():
        return {}, []
    unpaired = sorted((hazy | clean)[key].name for key in hazy.keys() ^ clean.keys())
    return {hazy[key]: clean[key] for key in hazy.keys() & clean.keys()}, unpaired
