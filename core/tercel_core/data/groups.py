"""Samples that a user wants on one side of a split, such as a patient's or a plant's."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import regex

from tercel_core.data.manifest import Manifest, Target
from tercel_core.data.readers.columns import plain
from tercel_core.data.readers.image_index import ImageIndex
from tercel_core.data.readers.tables import read_table, table_files
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.dataset import DatasetSpec

# Some patterns take for ever to fail.
MATCH_SECONDS = 0.2


def apply_groups(
    manifest: Manifest[Target], files: list[File], spec: DatasetSpec
) -> Manifest[Target]:
    pattern, column = (
        (spec.split.group_pattern, spec.split.group_column) if spec.split else ("", "")
    )
    if pattern:
        field, groups = "group_pattern", [_matched(pattern, s.name) for s in manifest.samples]
    elif column:
        listed = _listed(column, files, spec)
        field, groups = "group_column", [listed.get(s.path) for s in manifest.samples]
    else:
        return manifest
    if not any(groups):
        raise InvalidInput(
            "no_groups",
            f"dataset.split.{field} gives no sample a group; they have names such as "
            f"{manifest.samples[0].name}. Correct it, or give dataset.split without it.",
        )
    pairs = list(zip(manifest.samples, groups, strict=True))
    return replace(manifest, samples=[replace(s, group=g or s.group) for s, g in pairs]).noting(
        "ungrouped_files",
        f"Samples to which dataset.split.{field} gives no group are split one by one",
        [sample.name for sample, group in pairs if not group],
        "Check that they belong to none.",
    )


def note_parted_groups(manifest: Manifest[Target]) -> Manifest[Target]:
    sides = Counter(group for group, _ in {(s.group, s.split) for s in manifest.samples if s.group})
    return manifest.noting(
        "groups_across_splits",
        "Patients or other groups are in more than one given split, which flatters the scores",
        sorted(str(group) for group, count in sides.items() if count > 1),
        "Keep each in one split.",
    )


def _matched(pattern: str, name: str) -> str | None:
    """A pattern sees the file's name, or its whole path if it has a slash."""
    subject = name if "/" in pattern else name.rpartition("/")[2]
    try:
        match = regex.search(pattern, subject, timeout=MATCH_SECONDS)
    except TimeoutError:
        raise InvalidInput(
            "invalid_spec", f"dataset.split.group_pattern takes too long on {name}. Simplify it."
        ) from None
    return ("/".join(filter(None, match.groups())) or match[0]) if match else None


def _listed(column: str, files: list[File], spec: DatasetSpec) -> dict[Path, str]:
    index, seen = ImageIndex(files), []
    groups: dict[Path, str] = {}
    for file in table_files(files, spec):
        if table := read_table(file, index, spec.image_column):
            seen += table.columns
            for name in (name for name in table.columns if plain(name) == plain(column)):
                rows = zip(table.column(table.image_column), table.column(name), strict=True)
                groups |= {image.path: g for path, g in rows if (image := index.find(path, file))}
    if not groups:
        raise InvalidInput(
            "unknown_column",
            f"dataset.split.group_column: no table of the images has {column!r}. The columns are: "
            f"{listing(dict.fromkeys(seen), 12) or 'none'}. Correct it, or give dataset.split "
            "without it.",
        )
    return groups
