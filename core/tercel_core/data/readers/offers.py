"""One way to read a data set, and how much of it that way accounts for."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tercel_core.data.boxes import Boxes, are_alike
from tercel_core.data.decoding.cases import Stack
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.inventory import Inventory, Key, spread
from tercel_core.data.readers.pairs import Pair
from tercel_core.data.readers.registry import Claim, Reader, readers_for
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import DatasetSpec

WHOLE_IMAGE_TASKS = ("classification", "multi_label", "regression")
COMPARED_SAMPLES = 20


@dataclass(eq=False)
class Offer:
    reader: Reader
    claim: Claim
    task: str
    files: Inventory
    dataset: DatasetSpec

    @property
    def format(self) -> str:
        return self.reader.format

    @property
    def labels_whole_images(self) -> bool:
        return self.task in WHOLE_IMAGE_TASKS

    @property
    def is_meant_for_its_task(self) -> bool:
        return self.task == (self.claim.task or self.reader.tasks[0])

    @property
    def outcome(self) -> Manifest[Any] | InvalidInput:
        return self.files.once(_read, self.reader, Key(self.dataset), self.task)

    @property
    def classes(self) -> list[str]:
        return self.outcome.classes if isinstance(self.outcome, Manifest) else []

    @property
    def count(self) -> int:
        """How many images it labels, or would if its files could be read."""
        if isinstance(self.outcome, Manifest):
            # A DICOM series or a case's channels are one sample, and many images.
            pairs = (target for target in self.labelled.values() if isinstance(target, Pair))
            stacks = (pair.image for pair in pairs if isinstance(pair.image, Stack))
            return len(self.labelled) + sum(len(stack.paths) - 1 for stack in stacks)
        return max(len(self.claim.files), len(self.files.images) if self.claim.files else 0)

    @cached_property
    def labelled(self) -> dict[Path, Any]:
        """The targets by image. An image with no box may only have lacked an annotation."""
        samples = self.outcome.samples if isinstance(self.outcome, Manifest) else []
        return {
            s.path: s.target for s in samples if not isinstance(s.target, Boxes) or s.target.boxes
        }

    def repeats(self, other: "Offer") -> bool:
        """Whether it gives the other's labels again, as a converted copy of them does."""
        shared = [path for path in self.labelled if path in other.labelled]
        if self.task != other.task or not shared or len(shared) < 0.9 * len(self.labelled):
            return False
        pairs = [(p, self.labelled[p], other.labelled[p]) for p in spread(shared, COMPARED_SAMPLES)]
        if self.task == "detection":
            return sum(are_alike(*pair) for pair in pairs) >= 0.8 * len(pairs)
        if self.task in ("segmentation", "instance_segmentation"):
            # Masks beside the outlines that they were drawn from.
            return "detection" in self.reader.tasks and "detection" not in other.reader.tasks
        return all(ours == theirs for _, ours, theirs in pairs)

    def describe(self) -> str:
        """With the fields that choose it."""
        fields = f"dataset.format '{self.format}'"
        if not self.is_meant_for_its_task:
            fields = f"task '{self.task}' with {fields}"
        doubt = f", but {self.claim.doubt}" if self.claim.doubt else ""
        if isinstance(self.outcome, InvalidInput):
            return f"{fields} expects {self.reader.summary}{doubt} ({self.outcome.detail[:-1]})"
        classes = f" of {listing(self.classes, 4)}" if self.classes else ""
        return (
            f"{fields} reads {self.reader.summary}, as {len(self.outcome.samples)} samples"
            f"{classes} for {self.task}{doubt}"
        )


def offers_for(files: Inventory, dataset: DatasetSpec, task: str | None) -> list[Offer]:
    """Each reader that claims the files: for `task` if it can, or else for what they are meant."""
    offers = []
    for reader, claim in files.once(_claims, Key(dataset)):
        offer = offer_of(reader, claim, files, dataset, task)
        can_serve = offer.is_meant_for_its_task or isinstance(offer.outcome, Manifest)
        offers.append(offer if can_serve else offer_of(reader, claim, files, dataset, None))
    return offers


def offer_of(
    reader: Reader, claim: Claim, files: Inventory, dataset: DatasetSpec, task: str | None
) -> Offer:
    chosen = task if task and task in reader.tasks else claim.task or reader.tasks[0]
    return Offer(reader, claim, chosen, files, dataset)


def _claims(files: Inventory, key: Key) -> list[tuple[Reader, Claim]]:
    claims = ((reader, reader.claim(files, key.dataset)) for reader in readers_for(None))
    return [(reader, claim) for reader, claim in claims if claim]


def _read(files: Inventory, reader: Reader, key: Key, task: str) -> Manifest[Any] | InvalidInput:
    try:
        return reader.read(files, key.dataset, task)
    except InvalidInput as error:
        return error
