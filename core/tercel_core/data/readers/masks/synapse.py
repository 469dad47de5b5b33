"""Synapse's layout: .npz slices, .h5 volumes, and lists that say which are for what."""

import re
from collections import defaultdict

from tercel_core.data.decoding.cases import Stack
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.text import read_text
from tercel_core.data.walk import File, natural_order, split_in
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec, Split

SUFFIX = re.compile(r"(\.npy)?\.(npz|h5|hdf5)$", re.IGNORECASE)
SLICE = re.compile(r"(.+?)[-_]slice[-_]?([0-9]+)", re.IGNORECASE)


def claim_synapse(files: Inventory, _: DatasetSpec) -> Claim | None:
    arrays = files.ending(".npz", ".h5", ".hdf5")
    lists = [file for file in files.ending(".txt") if split_in(file.parts[-1:])]
    return Claim(arrays + lists) if 2 * len(arrays) > len(files.images) else None


def read_synapse(files: list[File]) -> Manifest[Pair]:
    """A patient's slices become one sample, so that they are split and scored as a volume."""
    arrays = [file for file in files if SUFFIX.search(file.name)]
    listed = _listed(files)
    lists = set(listed.values())
    cases: dict[tuple[tuple[str, ...], str, Split | None], list[File]] = defaultdict(list)
    unlisted = []
    for file in sorted(arrays, key=lambda file: natural_order(file.name)):
        name = _name(file.parts[-1])
        by_folder = split_in(file.parts[:-1])
        split = listed.get(name) or listed.get(_case(name))
        if not split and (by_folder in lists or (lists and not by_folder)):
            unlisted.append(file.name)
        else:
            cases[file.parts[:-1], _case(name), split or by_folder].append(file)
    if not cases:
        raise InvalidInput(
            "empty_dataset", "The lists name none of the .npz and .h5 files. List one name a line."
        )
    names = {_name(file.parts[-1]) for file in arrays}
    samples = [_sample(case, split, members) for (_, case, split), members in cases.items()]
    return (
        Manifest("synapse", [], samples)
        .noting("unlisted_files", "Files that no list names are left out", unlisted, "List them.")
        .noting(
            "missing_files",
            "Listed files do not exist",
            sorted(set(listed) - names - set(map(_case, names))),
            "Add them, or take them off the list.",
        )
    )


def _sample(case: str, split: Split | None, members: list[File]) -> Sample[Pair]:
    first = members[0]
    if len(members) == 1:
        return Sample(first.name, first.path, Pair(first.path, first.path, first.name), split, case)
    stack = Stack(tuple(file.path for file in members), "slices")
    name = re.sub(r"[0-9]+(?=(\.npy)?\.\w+$)", "*", first.name)
    return Sample(name, first.path, Pair(stack, stack, name), split, case)


def _listed(files: list[File]) -> dict[str, Split]:
    listed: dict[str, Split] = {}
    for file in files:
        if file.name.lower().endswith(".txt") and (split := split_in(file.parts[-1:])):
            lines = (line.strip().strip('"') for line in read_text(file).splitlines())
            listed |= {_name(line): split for line in lines if line and not line.startswith("#")}
    return listed


def _name(path: str) -> str:
    """Lists may hold another machine's paths, in another letter case."""
    return SUFFIX.sub("", re.split(r"[/\\]", path)[-1]).lower()


def _case(name: str) -> str:
    return match[1] if (match := SLICE.fullmatch(name)) else name


READER = Reader(
    "synapse",
    "arrays that each hold an image and its mask",
    ("segmentation",),
    claim_synapse,
    lambda files, *_: read_synapse(files),
    refines=("mask_folders",),
)
