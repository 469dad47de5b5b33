"""Chooses between class folders and a table of labels."""

from collections import defaultdict

from tercel_core.data.manifest import Manifest
from tercel_core.data.readers.class_folders import read_class_folders
from tercel_core.data.readers.image_index import ImageIndex
from tercel_core.data.readers.label_table import has_usual_label_column, read_label_tables
from tercel_core.data.readers.registry import Reader
from tercel_core.data.readers.tables import read_table, table_files
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import DatasetSpec


def read_classes(files: list[File], spec: DatasetSpec) -> Manifest[str]:
    manifest = _read(files, spec)
    alike = defaultdict(list)
    for name in manifest.classes:
        alike[" ".join(name.casefold().replace("_", " ").split())].append(name)
    return manifest.noting(
        "similar_classes",
        "Classes differ only in letter case or spacing, and are kept apart",
        [name for names in alike.values() if names[1:] for name in names],
        "If they are one class, spell it one way.",
    )


def _read(files: list[File], spec: DatasetSpec) -> Manifest[str]:
    candidates = table_files(files, spec)
    is_asked_for = bool(spec.table or spec.label_column or spec.image_column)
    if not candidates and not is_asked_for:
        return read_class_folders(files)
    folders = None if is_asked_for else _class_folders(files)
    try:
        by_table = _from_tables(candidates, files, spec, must_be_usual=folders is not None)
    except InvalidInput as error:
        if folders is None:
            raise
        return _despite_tables(folders, candidates, error.detail)
    if by_table is None:
        if folders is None:
            raise InvalidInput(
                "no_classes",
                f"There are no class folders, and no table ({listing(f.name for f in candidates)}) "
                "has a column of the images' names. Put each class in a folder, or list each "
                "image's file name and class in a CSV file; dataset.table names one.",
            )
        return folders
    if folders is None:
        return by_table
    if 2 * len(by_table.samples) < len(folders.samples):
        return _despite_tables(folders, candidates, "To use it, set dataset.table.")
    filed = {s.name: s.target for s in folders.samples if s.target in by_table.classes}
    return by_table.noting(
        "labels_differ_from_folders",
        "Images lie in another class's folder than the table gives them; the table counts",
        [s.name for s in by_table.samples if filed.get(s.name, s.target) != s.target],
        "Correct one of the two.",
    )


def _from_tables(
    candidates: list[File], files: list[File], spec: DatasetSpec, must_be_usual: bool
) -> Manifest[str] | None:
    index = ImageIndex(files)
    tables = [table for file in candidates if (table := read_table(file, index, spec.image_column))]
    # Beside class folders, a table of captions or of patients gives no classes.
    tables = [table for table in tables if not must_be_usual or has_usual_label_column(table)]
    return read_label_tables(tables, files, index, spec) if tables else None


def _class_folders(files: list[File]) -> Manifest[str] | None:
    try:
        manifest = read_class_folders(files)
    except InvalidInput as error:
        if error.code == "empty_dataset":
            raise
        return None
    return manifest if len(manifest.classes) > 1 else None


def _despite_tables(folders: Manifest[str], tables: list[File], remedy: str) -> Manifest[str]:
    what = "The classes are the folders', as the table does not label most of the images"
    return folders.noting("table_not_used", what, [file.name for file in tables], remedy)


READER = Reader(
    "classification", ("class_folders", "label_table"), lambda files: False, read_classes
)
