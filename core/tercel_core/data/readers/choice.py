"""The rule: a reading is used unasked only if it alone accounts for the data set's files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tercel_core.data.manifest import Manifest
from tercel_core.data.readers import verdicts
from tercel_core.data.readers.clues import Clue, find_clues
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.offers import Offer, offer_of, offers_for
from tercel_core.data.readers.registry import Claim, reader_named, readers_for
from tercel_core.data.readers.spellings import spelled_alike
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import FIRST_MATCH, MASK_FOLDERS, DatasetSpec

# The formats of version 0.1, in the order in which it tried them. They also settle which of two
# copies of the same labels is read.
FIRST_FORMATS = {
    "detection": ("coco", "voc", "yolo", "annotation_lines"),
    "segmentation": ("synapse", "mask_folders"),
    "classification": ("label_table", "class_folders"),
}
# For each task, the reader that is tried when none claims the files.
PLAINEST = {task: formats[-1] for task, formats in FIRST_FORMATS.items()} | {
    "multi_label": "tag_table",
    "regression": "value_table",
    "instance_segmentation": "numbered_masks",
    "anomaly": "anomaly_folders",
}
ORDER = [format for formats in FIRST_FORMATS.values() for format in formats]
# Unexplained labels for so few of the images are strays, which only get a finding.
STRAY_SHARE, STRAY_COUNT = 0.05, 2


def read_as(
    task: str, files: list[File], dataset: DatasetSpec, classes: Sequence[str] | None = None
) -> Manifest[Any]:
    """The files as a manifest, unchecked, with findings on what it leaves unused."""
    layout = Layout.of(files, dataset, task, classes)
    chosen = layout.choose()
    if isinstance(chosen.outcome, InvalidInput):
        raise chosen.outcome
    manifest = spelled_alike(replace(chosen.outcome, format=chosen.format), classes)
    manifest = verdicts.note_similar_classes(manifest)
    return verdicts.with_leftovers(manifest, chosen, layout.offers, layout.clues)


@dataclass(frozen=True)
class Layout:
    files: Inventory
    dataset: DatasetSpec
    task: str | None
    # The spec's or the model's.
    classes: Sequence[str]
    offers: list[Offer]
    clues: list[Clue]

    @classmethod
    def of(
        cls,
        files: list[File],
        dataset: DatasetSpec,
        task: str | None = None,
        classes: Sequence[str] | None = None,
    ) -> "Layout":
        files = Inventory.of(files)
        offers = offers_for(files, dataset, task)
        claimed = frozenset(file for offer in offers for file in offer.claim.files)
        return cls(files, dataset, task, classes or (), offers, files.once(find_clues, claimed))

    def choose(self) -> Offer:
        if self.dataset.format == FIRST_MATCH:
            chosen = self._first_match()
        elif self.dataset.format or self.dataset.mask_folder:
            has_masks = self.task in ("segmentation", "instance_segmentation")
            of_masks = PLAINEST[str(self.task)] if has_masks else MASK_FOLDERS
            chosen = self._forced(self.dataset.format or of_masks)
        elif (chosen := self._by_the_rule()).claim.question:
            raise InvalidInput("ambiguous_layout", chosen.claim.question)
        return chosen

    def _forced(self, format: str) -> Offer:
        reader = reader_named(format)
        if self.task not in (None, *reader.tasks):
            raise InvalidInput(
                "invalid_spec",
                f"dataset.format: {format} holds labels for {' or '.join(reader.tasks)}, not for "
                f"{self.task}. Drop one of the two.",
            )
        claim = next((offer.claim for offer in self.offers if offer.reader is reader), Claim())
        return offer_of(reader, claim, self.files, self.dataset, self.task)

    def _first_match(self) -> Offer:
        if self.task in PLAINEST.keys() - FIRST_FORMATS.keys():
            return self._forced(PLAINEST[str(self.task)])
        # A table that only raises a doubt beside class folders was not read.
        claimed = {offer.format for offer in self.offers if not offer.claim.doubt}
        formats = FIRST_FORMATS.get(self.task or "", ORDER)
        by_folders = next((o for o in self.offers if o.format == "class_folders"), None)
        if by_folders is None or len(by_folders.classes) < 2:
            claimed = {offer.format for offer in self.offers}
        elif self.classes and set(self.classes) <= set(by_folders.classes):
            table = next((o for o in self.offers if o.format == "label_table"), None)
            claimed -= {"label_table"} if table and not self._names(table) else set()
        return self._forced(next((f for f in formats if f in claimed), formats[-1]))

    def _by_the_rule(self) -> Offer:
        fitting = [offer for offer in self.offers if self.task in (None, offer.task)]
        # One folder of images tags them all alike, and would hide a table that was not understood.
        fitting = [o for o in fitting if not self._is_one_tag(o)]
        sure = [offer for offer in fitting if not offer.claim.doubt or self._names(offer)]
        sure = [o for o in sure if not (self._refined_by(o, sure) and self._contradicts(o))]
        sure = [o for o in sure if not any(o in self._refined_by(other, sure) for other in sure)]
        sure = [o for o in sure if not self._is_stray(o, sure)]
        whole = [offer for offer in sure if self._accounts_for_all(offer, sure)]
        whole = [offer for offer in whole if offer.is_meant_for_its_task] or whole
        whole = [offer for offer in whole if isinstance(offer.outcome, Manifest)] or whole[:1]
        whole.sort(key=lambda o: ORDER.index(o.format) if o.format in ORDER else len(ORDER))
        if whole and all(other.repeats(whole[0]) for other in whole[1:]):
            return whole[0]
        if not fitting and (expected := self._expected()):
            return expected
        raise verdicts.ambiguous(self.files, self.offers, self.clues)

    def _expected(self) -> Offer | None:
        """With no claim, the task's plainest reader may still manage, or says what it lacks."""
        task = self.task or "classification"
        formats = [PLAINEST[task]] if task in PLAINEST else [r.format for r in readers_for(task)]
        if not formats:
            raise InvalidInput("unsupported_layout", f"No reader is installed for {task}.")
        offer = self._forced(formats[-1])
        able = [o for o in self.offers if o.claim.files and task in o.reader.tasks]
        if able and isinstance(offer.outcome, InvalidInput):  # Its error says what the task lacks.
            return self._forced(able[0].format)
        has_clues = any(clue.kind != "notes" for clue in self.clues)
        return None if has_clues and isinstance(offer.outcome, InvalidInput) else offer

    def _is_one_tag(self, offer: Offer) -> bool:
        return self.task == "multi_label" and not offer.claim.files and len(offer.classes) == 1

    def _names(self, offer: Offer) -> bool:
        return bool(self.classes) and set(self.classes) <= set(offer.classes)

    def _contradicts(self, offer: Offer) -> bool:
        if not (self.classes and offer.classes) or len(self.classes) == len(offer.classes):
            return False
        return not set(self.classes) & set(offer.classes) - {"background"}

    def _refined_by(self, offer: Offer, among: list[Offer]) -> list[Offer]:
        return [other for other in among if other.format in offer.reader.refines]

    def _is_stray(self, offer: Offer, among: list[Offer]) -> bool:
        rivals = [other for other in among if other is not offer and len(other.classes) != 1]
        return any(offer.count <= _strays(other) < other.count for other in rivals)

    def _accounts_for_all(self, offer: Offer, rivals: list[Offer]) -> bool:
        if isinstance(offer.outcome, InvalidInput) and not offer.labels_whole_images:
            return True  # Its own error says more than a list of readings would.
        others = [other for other in self.offers if verdicts.is_left_by(offer, other)]
        if offer.labels_whole_images:
            counts = [other.count for other in others if self._outweighs(other, offer)]
            counts += [clue.count for clue in self.clues if self._matters(clue, offer)]
            return sum(counts) <= _strays(offer)
        # Boxes and masks stand beside other files, unless those label images that they do not.
        seen = {i.path for clue in self.clues if clue.kind == "shapes" for i in clue.images}
        folders = [r for r in rivals if not r.claim.files and len(r.classes) > 1]
        covered = offer.count + sum(not file.is_document for file in offer.claim.files)
        is_minor = any(2 * covered < other.count for other in folders)
        return not is_minor and len(seen - offer.labelled.keys()) <= max(
            _strays(offer), len(seen) // 3
        )

    def _outweighs(self, other: Offer, offer: Offer) -> bool:
        if self.task and other.task != self.task:
            return False
        return not other.labels_whole_images or not offer.claim.files

    def _matters(self, clue: Clue, offer: Offer) -> bool:
        if clue.kind == "shapes":
            return not (self.task or self.dataset.table or self.dataset.label_column)
        if clue.kind == "notes" or offer.claim.files:
            return False
        # A list that gives the folders' classes again explains itself.
        names, text = offer.classes[:20], clue.text.lower()
        return len(names) < 2 or 2 * sum(name.lower() in text for name in names) <= len(names)


def _strays(offer: Offer) -> float:
    return max(min(STRAY_COUNT, offer.count / 8), STRAY_SHARE * offer.count)
