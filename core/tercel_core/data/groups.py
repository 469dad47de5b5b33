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
from tercel_core.spec.dataset import DatasetSpec, SplitSpec, checked_pattern

# Some patterns take for ever to fail.
MATCH_SECONDS = 0.2


def apply_groups(
    manifest: Manifest[Target], files: list[File], spec: DatasetSpec
) -> tuple[Manifest[Target], SplitSpec]:
    """Also the split's settings, in which `group_by` stands as the column or pattern that it is."""
    split, samples = spec.split or SplitSpec(), manifest.samples
    own = "group_pattern" if split.group_pattern else "group_column"
    field = "dataset.group_by" if spec.group_by else f"dataset.split.{own}"
    if spec.group_by and getattr(split, own):
        raise InvalidInput("invalid_spec", f"Give {field} or dataset.split.{own}, not both.")
    listed, columns = _listed(spec.group_column, files, spec) if spec.group_column else ({}, [])
    pattern = split.group_pattern or spec.group_by
    lacking = f"no table of the images has {spec.group_column!r}. The columns are: "
    lacking += listing(dict.fromkeys(columns), 12) or "none"
    if listed:
        split = split.replace(group_column=spec.group_column)
        groups = [listed.get(sample.path) for sample in samples]
    elif pattern:
        split = split.replace(group_pattern=_checked(pattern, lacking))
        groups = [_matched(pattern, sample.name, field) for sample in samples]
    elif split.group_column:
        raise InvalidInput(
            "unknown_column", f"{field}: {lacking}. Correct it, or give dataset.split without it."
        )
    else:
        return manifest, split
    # A column's name that is also a word in the files' names finds itself in each.
    is_a_word = spec.group_by and not listed and set(groups) - {None} == {spec.group_by}
    if is_a_word or not any(groups):
        why = f" As for a column, {lacking}." if spec.group_by and not listed else ""
        raise InvalidInput(
            "no_groups",
            f"{field} tells no groups apart; the samples have names such as {samples[0].name}."
            f"{why} Correct it, or leave it out.",
        )
    pairs = list(zip(samples, groups, strict=True))
    grouped = replace(manifest, samples=[replace(s, group=g or s.group) for s, g in pairs])
    return grouped.noting(
        "ungrouped_files",
        f"Samples to which {field} gives no group are split one by one",
        [sample.name for sample, group in pairs if not group],
        "Check that they belong to none.",
    ), split


def note_parted_groups(manifest: Manifest[Target]) -> Manifest[Target]:
    sides = Counter(group for group, _ in {(s.group, s.split) for s in manifest.samples if s.group})
    return manifest.noting(
        "groups_across_splits",
        "Patients or other groups are in more than one given split, which flatters the scores",
        sorted(str(group) for group, count in sides.items() if count > 1),
        "Keep each in one split.",
    )


def _checked(pattern: str, lacking: str) -> str:
    try:
        return checked_pattern(pattern)
    except ValueError as error:
        raise InvalidInput("invalid_spec", f"dataset.group_by: {error}. And {lacking}.") from None


def _matched(pattern: str, name: str, field: str) -> str | None:
    """A pattern sees the file's name, or its whole path if it has a slash."""
    subject = name if "/" in pattern else name.rpartition("/")[2]
    try:
        match = regex.search(pattern, subject, timeout=MATCH_SECONDS)
    except TimeoutError:
        raise InvalidInput(
            "invalid_spec", f"{field} takes too long on {name}. Simplify it."
        ) from None
    return ("/".join(filter(None, match.groups())) or match[0]) if match else None


def _listed(column: str, files: list[File], spec: DatasetSpec) -> tuple[dict[Path, str], list[str]]:
    """Each image's cell in the column, and the names of all columns."""
    index, seen = ImageIndex(files), []
    groups: dict[Path, str] = {}
    for file in table_files(files, spec):
        if table := read_table(file, index, spec.image_column):
            seen += table.columns
            for name in (name for name in table.columns if plain(name) == plain(column)):
                rows = zip(table.column(table.image_column), table.column(name), strict=True)
                groups |= {image.path: g for path, g in rows if (image := index.find(path, file))}
    return groups, seen
