"""Text files such as train.txt, which list the images of a split."""

from collections.abc import Collection

from tercel_core.data.readers.image_index import ImageIndex, parts_of, stem_of
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.text import read_text
from tercel_core.data.walk import File, split_named
from tercel_core.spec.dataset import SPLITS, Split


def split_lists(files: Inventory, other_folders: Collection[str]) -> list[tuple[Split, File]]:
    """The most held-out first. Those in `other_folders` are for another task."""
    lists = []
    for file in files.ending(".txt"):
        stem = stem_of(file.parts[-1])
        split = "train" if stem == "trainval" else split_named(stem)
        if split and not set(other_folders) & set(parts_of(file.name)):
            lists.append((split, file))
    return sorted(lists, key=lambda pair: (-SPLITS.index(pair[0]), stem_of(pair[1].parts[-1])))


def listed_splits(
    lists: list[tuple[Split, File]], index: ImageIndex
) -> tuple[dict[File, Split], list[str]]:
    """Each image's split, and the lists that repeat images of earlier ones."""
    listed: dict[File, Split] = {}
    overlapping = []
    for split, file in lists:
        images = {index.find(line, file) for line in read_text(file).splitlines()}
        if images & listed.keys():
            overlapping.append(file.name)
        listed = {image: split for image in images if image} | listed
    return listed, overlapping
