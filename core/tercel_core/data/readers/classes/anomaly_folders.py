"""MVTec's layout: good parts alone to train on, and good and faulty ones to test on."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.folder_names import part_words, words_of
from tercel_core.data.readers.image_index import stem_of
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.masks.mask_folders import named_as_masks
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.walk import File, natural_order, split_named
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec, Split

NORMAL_WORDS = {"good", "ok", "normal", "nominal", "pass", "healthy", "free", "intact"}


@dataclass(frozen=True)
class Part:
    """An anomaly sample's target."""

    kind: str
    mask: Path | None


def claim_anomaly_folders(files: Inventory, _: DatasetSpec) -> Claim | None:
    kinds = defaultdict(set)
    for split, kind in files.once(_filed).values():
        kinds[split == "train"].add(kind)
    if len(kinds[True]) != 1 or not kinds[False] - kinds[True]:
        return None
    is_normal = NORMAL_WORDS & set(words_of(kinds[True].pop()))
    return Claim(named_as_masks(files)) if is_normal else None


def read_anomaly_folders(files: Inventory, spec: DatasetSpec, _: str) -> Manifest[Part]:
    masks = {_key(mask): mask.path for mask in named_as_masks(files)}
    samples = [
        Sample(f.name, f.path, Part(kind, masks.get(_key(f))), split, stratum=kind)
        for f, (split, kind) in files.once(_filed).items()
    ]
    if not samples:
        raise InvalidInput("no_classes", "Put good parts in train/good, and others in test/KIND.")
    kinds = sorted({sample.target.kind for sample in samples}, key=natural_order)
    return Manifest("anomaly_folders", kinds, samples)


def _filed(files: Inventory) -> dict[File, tuple[Split, str]]:
    filed = {}
    for file in files.images:
        if file.parts[2:] and (split := split_named(file.parts[-3])):
            filed[file] = split, file.parts[-2]
    return {file: place for file, place in filed.items() if not part_words(place[1])}


def _key(file: File) -> tuple[str, ...]:
    return *file.parts[:-3], *file.parts[-2:-1], stem_of(file.parts[-1]).removesuffix("_mask")


READER = Reader(
    "anomaly_folders",
    "one kind of image to train on, and others only to test on",
    ("anomaly",),
    claim_anomaly_folders,
    read_anomaly_folders,
    refines=("class_folders", "nested_folders", "mask_folders", "object_masks", "mask_twins"),
)
