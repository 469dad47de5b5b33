"""Images anywhere, with their classes in one table or in one for each split."""

import re
from contextlib import suppress

from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.classes.class_folders import (
    are_credible,
    by_folders,
    names_a_table,
    read_class_folders,
)
from tercel_core.data.readers.classes.table_rows import manifest_of, read_rows, require_image_tables
from tercel_core.data.readers.clues import COORDINATES
from tercel_core.data.readers.columns import (
    LABEL_COLUMNS,
    give_shapes,
    plain,
)
from tercel_core.data.readers.inventory import Inventory, Key
from tercel_core.data.readers.registry import Claim, Reader
from tercel_core.data.readers.tables import SUFFIXES, Table, image_tables
from tercel_core.data.readers.text import listed_classes
from tercel_core.data.walk import natural_order
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import DatasetSpec

WHOLE_NUMBER = re.compile(r"(-?[0-9]{1,18})([.,]0*)?")
FRACTION = re.compile(r"-?[0-9]*[.,][0-9]*[1-9][0-9]*")
FEW_CLASSES = 10
NO_CLASS = re.compile(
    "(patient|study|video|lesion)(id)?|k?fold|width|height|date|licen[cs]e|url|caption|text|prompt"
)
LABEL_LIKE = re.compile("label|class|categor|diagnos|disease|defect|grade|breed|^dx$|^tags?$")


def claim_label_table(files: Inventory, spec: DatasetSpec) -> Claim | None:
    if are_credible(files) and not names_a_table(spec):
        return _claim_beside_folders(files, spec)
    try:
        if not (tables := image_tables(files, spec)):
            return Claim() if names_a_table(spec) else None
        doubt = _doubt(files.once(_labelled, Key(spec))) or _doubt_about(tables, spec)
    except InvalidInput:
        return Claim(files.ending(*SUFFIXES))
    return Claim([table.file for table in tables], doubt="" if spec.label_column else doubt)


def _claim_beside_folders(files: Inventory, spec: DatasetSpec) -> Claim | None:
    """A usual label column outranks the folders. Another that contradicts them raises a doubt."""
    folders, tables = read_class_folders(files), []

    def covers(manifest: Manifest[str]) -> bool:
        return 2 * len(manifest.samples) >= len(folders.samples) and not _doubt(manifest)

    with suppress(InvalidInput):
        tables = image_tables(files, spec)
        if (usual := label_tables(files, spec)) and covers(files.once(_labelled, Key(spec))):
            return Claim([table.file for table in usual], doubt=_doubt_about(usual, spec))
    for table in tables:
        for name in (name for name in table.columns if LABEL_LIKE.search(plain(name))):
            with suppress(InvalidInput):
                manifest = _from_tables([table], files, spec.replace(label_column=name))
                if covers(manifest) and _crosses(manifest, folders):
                    doubt = (
                        f"the column {name} contradicts the folders; dataset.label_column reads it"
                    )
                    return Claim([table.file], doubt=doubt)
    return None


def _labelled(files: Inventory, key: Key) -> Manifest[str]:
    tables = label_tables(files, key.dataset) or image_tables(files, key.dataset)
    return _from_tables(tables, files, key.dataset)


def read_label_table(files: Inventory, spec: DatasetSpec, _: str) -> Manifest[str]:
    remedy = "Put each class in a folder, or list each image's file name and class"
    require_image_tables(files, spec, remedy)
    manifest, folders = files.once(_labelled, Key(spec)), files.once(by_folders)
    is_checked = folders and len(folders.classes) > 1 and not names_a_table(spec)
    filed = {s.name: s.target for s in folders.samples} if folders and is_checked else {}
    classes = set(manifest.classes)
    return manifest.noting(
        "labels_differ_from_folders",
        "Images lie in another class's folder than the table gives them; the table counts",
        [s.name for s in manifest.samples if s.target != filed.get(s.name) in classes],
        "Correct one of the two.",
    )


def label_tables(files: Inventory, spec: DatasetSpec) -> list[Table]:
    """Beside class folders, a table of captions or of patients gives no classes."""
    tables = image_tables(files, spec)
    if names_a_table(spec) or not are_credible(files):
        return tables
    return list(filter(_has_usual_label_column, tables))


def _doubt_about(tables: list[Table], spec: DatasetSpec) -> str:
    for table in tables:
        others = [name for name in table.columns if name != table.image_column]
        if give_shapes(others):
            return f"{table.file.name} seems to list boxes or outlines, which no table reader reads"
        if len(others) == 1 and not spec.table and NO_CLASS.fullmatch(plain(others[0])):
            return f"{others[0]} is no usual name for classes; dataset.label_column confirms it"
    return ""


def _doubt(manifest: Manifest[str]) -> str:
    classes = manifest.classes
    if any(name[0] in "{[" and name[-1] in "]}" for name in classes):
        return "its labels are lists or records, not names"
    if any(COORDINATES.search(name) for name in classes):
        return "its labels hold coordinates"
    if len(classes) > FEW_CLASSES and any(FRACTION.fullmatch(name) for name in classes):
        return "its labels seem to be measurements, which need the task regression"
    if len({sample.target for sample in manifest.samples}) > max(
        FEW_CLASSES, 0.7 * len(manifest.samples)
    ):
        return "nearly every image has a label of its own"
    return ""


def _crosses(first: Manifest[str], second: Manifest[str]) -> bool:
    """False where one's classes only subdivide the other's."""
    theirs = {sample.name: sample.target for sample in second.samples}
    pairs = {(s.target, theirs[s.name]) for s in first.samples if s.name in theirs}
    return len(pairs) > max(len(first.classes), len(second.classes))


def _from_tables(tables: list[Table], files: Inventory, spec: DatasetSpec) -> Manifest[str]:
    rows = read_rows(tables, files, spec)
    labelled = {image: labels for image, labels in rows.labels.items() if len(labels) == 1}
    listed = listed_classes(files)
    names = _spellings({label for labels in labelled.values() for label in labels}, listed)
    if not labelled:
        raise InvalidInput(
            "no_classes",
            f"No row of {listing(t.file.name for t in tables)} gives an image one class. If the "
            "wrong column was read, set dataset.label_column.",
        )
    used = set(names.values())
    classes = [*(listed if used & set(listed) else []), *sorted(used, key=natural_order)]
    targets = {image: names[given] for image, (given,) in labelled.items()}
    return manifest_of("label_table", list(dict.fromkeys(classes)), targets, rows, files)


def _has_usual_label_column(table: Table) -> bool:
    return any(plain(name) in LABEL_COLUMNS for name in table.columns)


def _spellings(labels: set[str], listed: list[str]) -> dict[str, str]:
    """Numbered classes lose a spreadsheet's ".0", and take their names from a class list."""
    numbers = {label: WHOLE_NUMBER.fullmatch(label) for label in labels}
    if not all(numbers.values()):
        return {label: label for label in labels}
    whole = {label: match[1] for label, match in numbers.items() if match}
    fit_the_list = all(0 <= int(number) < len(listed) for number in whole.values())
    if fit_the_list and not set(whole.values()) <= set(listed):
        return {label: listed[int(number)] for label, number in whole.items()}
    return whole


READER = Reader(
    "label_table",
    "a table that gives each image one class",
    ("classification",),
    claim_label_table,
    read_label_table,
    refines=("class_folders", "nested_folders", "name_prefixes"),
)
