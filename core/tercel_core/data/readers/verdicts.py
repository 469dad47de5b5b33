"""What the user is told about a layout: why it is refused, or what its reading leaves unused."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.clues import Clue
from tercel_core.data.readers.folder_names import spaced, words_of
from tercel_core.data.readers.inventory import Inventory
from tercel_core.data.readers.offers import Offer
from tercel_core.data.readers.tables import SUFFIXES as TABLE_SUFFIXES
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.tasks import task_packages

HELD_OUT = {"val", "valid", "validation", "test", "testing", "eval", "evaluation", "holdout"}
SEEMS_TO_HOLD = {
    "shapes": "boxes, outlines or points in an unknown format",
    "labels": "labels in an unknown format",
    "notes": "notes on the images",
}


def ambiguous(files: Inventory, offers: list[Offer], clues: list[Clue]) -> InvalidInput:
    folders = dict.fromkeys("/".join(file.parts[:-1]) or "the top folder" for file in files.images)
    seen = [f"{len(files.images)} images, in {listing(folders, 4)}"]
    seen += [f"{o.reader.summary} ({_names(o.claim.files)})" for o in offers if o.claim.files]
    seen += [f"{SEEMS_TO_HOLD[clue.kind]} ({_names(clue.files)})" for clue in clues[:4]]
    readings = [
        offer.describe() for offer in offers if len(offer.classes) != 1 or offer.claim.files
    ]
    tasks = sorted({offer.task for offer in offers} & task_packages().keys())
    field = "dataset.format" + (f", or with task ({', '.join(tasks)})" if tasks[1:] else "")
    choice = (
        f"Possible readings: {'; '.join(readings)}. Choose one with {field}. If none is right,"
        if readings
        else "No reader fits, so dataset.format has none to choose. Instead,"
    )
    question = next((f"{o.claim.question} " for o in offers if o.claim.question), "")
    return InvalidInput(
        "ambiguous_layout",
        f"No single reading accounts for the data set. It has {'; '.join(seen)}. "
        f"{question}{choice} export "
        "the labels in a format that GET /tasks lists, such as COCO JSON or a table of classes.",
    )


def is_left_by(chosen: Offer, other: Offer) -> bool:
    """Whether the other reading has labels that the chosen one does not use."""
    is_refined = other.format in chosen.reader.refines
    return not is_refined and not set(other.claim.files) <= set(chosen.claim.files)


def with_leftovers(
    manifest: Manifest[Any], chosen: Offer, offers: list[Offer], clues: list[Clue]
) -> Manifest[Any]:
    used = set(chosen.claim.files)
    others = [offer for offer in offers if is_left_by(chosen, offer)]
    finer = [o for o in offers if chosen.format in o.reader.refines and not o.claim.doubt]
    left = {file: True for offer in others for file in offer.claim.files if file not in used}
    left |= {file: clue.kind != "notes" for clue in clues for file in clue.files}
    tables = [file for file in left if file.suffix in TABLE_SUFFIXES]
    formats = listing(f"'{offer.format}'" for offer in others)
    return (
        manifest.noting(
            "doubtful_layout",
            f"The data set is read as {chosen.format}, as asked, but may be something else",
            [chosen.format] * bool(chosen.claim.doubt) + [offer.format for offer in finer],
            "; ".join(filter(None, [chosen.claim.doubt, *(o.describe() for o in finer)])) + ".",
        )
        .noting(
            "several_mask_folders",
            "The masks that are read may be the wrong ones",
            [chosen.format] * bool(chosen.claim.question),
            chosen.claim.question,
        )
        .noting(
            "unused_annotations",
            f"Files that seem to label the images are not used by the format {chosen.format}",
            [file.name for file, labels in left.items() if labels and file not in tables],
            f"To read them, set dataset.format to {formats}."
            if others
            else "To use them, export them in a format that GET /tasks lists.",
        )
        .noting(
            "table_not_used",
            f"Tables of the images are not used by the format {chosen.format}",
            [file.name for file in tables],
            "To take classes from one, set dataset.table and dataset.label_column.",
        )
        .noting(
            "splits_not_used",
            "Folders that are named like held-out splits are not kept out of training",
            _folders_trained_on(manifest),
            "If they are splits, call them val and test.",
        )
        .noting(
            "unused_files",
            "Lists, sheets and notes that may be about the images are not used",
            [file.name for file, labels in left.items() if not labels and file not in tables],
            "If they give splits or classes, put those in a table with the images' names.",
        )
    )


def note_similar_classes(manifest: Manifest[Any]) -> Manifest[Any]:
    alike = defaultdict(list)
    for name in manifest.classes:
        plain = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").rstrip(".")
        alike[" ".join(plain.split())].append(name)
    return manifest.noting(
        "similar_classes",
        "Classes differ only in letter case, spacing or encoding, and are kept apart",
        [name for names in alike.values() if names[1:] for name in names],
        "If they are one class, spell it one way.",
    )


def _folders_trained_on(manifest: Manifest[Any]) -> list[str]:
    places = {(s.name.rpartition("/")[0], s.split in ("val", "test")) for s in manifest.samples}
    paths = [set(path.split("/")) for path, _ in places]
    others = set.intersection(*paths) | set(manifest.classes) if paths else set()
    names = {name for path, is_held_out in places if not is_held_out for name in path.split("/")}
    return sorted(name for name in names - others if HELD_OUT & set(words_of(spaced(name))))


def _names(files: Sequence[File]) -> str:
    return listing((file.name for file in files), 2)
