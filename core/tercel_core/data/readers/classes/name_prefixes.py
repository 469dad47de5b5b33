"""Images whose names begin with their class, as cat.12.jpg does."""

import re

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.classes.class_folders import are_credible, with_class_findings
from tercel_core.data.readers.folder_names import unlike_classes
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.walk import File, split_in
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec

PREFIX = re.compile(r"([^\W0-9_][^0-9]*?)[-_. (]*[0-9]+\)?\.\w+")
IMAGES_PER_CLASS = 3


def claim_name_prefixes(files: Inventory, _: DatasetSpec) -> Claim | None:
    labels = {} if are_credible(files) else files.once(_labels)
    classes = sorted(set(labels.values()))
    if not classes[1:] or len(labels) < max(IMAGES_PER_CLASS * len(classes), len(files.images) / 4):
        return None
    return None if unlike_classes(classes) else Claim(doubt="a name may as well begin with a place")


def read_name_prefixes(files: Inventory, spec: DatasetSpec, _: str) -> Manifest[str]:
    if not (labels := files.once(_labels)):
        raise InvalidInput("no_classes", "No image is named after its class, as cat_12.jpg is.")
    splits = {file: split_in(file.parts[:-1]) for file in labels}
    has_splits = any(splits.values())
    samples = [
        Sample(f.name, f.path, label, splits[f] or ("train" if has_splits else None), stratum=label)
        for f, label in labels.items()
    ]
    unlabelled = [file.name for file in files.images if file not in labels]
    return with_class_findings("name_prefixes", samples, unlabelled)


def _labels(files: Inventory) -> dict[File, str]:
    return {
        file: match[1] for file in files.pictures if (match := PREFIX.fullmatch(file.parts[-1]))
    }


READER = Reader(
    "name_prefixes",
    "the class at the start of each file's name",
    ("classification",),
    claim_name_prefixes,
    read_name_prefixes,
)
