"""Files without labels that are one scan together: a DICOM series, or the channels of a case."""

import zipfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from tercel_core.data.decoding.channels import channel_of
from tercel_core.data.decoding.limits import MAX_VOXELS, unreadable
from tercel_core.data.decoding.signatures import Source, format_of, open_binary
from tercel_core.data.walk import File, is_litter
from tercel_core.errors import TooLarge, listing

Named = Sequence[tuple[str, Source]]
MOST_MEMBERS = 10_000
# A volume at the limit, at 16 bits and with its headers. Scans do not compress a hundredfold.
LARGEST_UNZIPPED, LARGEST_RATIO, ALWAYS_ALLOWED = 3 * MAX_VOXELS, 100, 2**28


@dataclass(frozen=True)
class Stack:
    """One scan that is spread over several files."""

    paths: tuple[Source, ...]
    of: Literal["channels", "slices"]


@dataclass(frozen=True)
class Case:
    # Of its files, in the order in which they were given.
    names: list[str]
    source: Source | Stack


def find_cases(files: Named, is_channel: Callable[[Source], bool]) -> list[Case]:
    """Every file is in one, and each stands where its first file does.

    `is_channel` has the last word on files that are named like a case's channels.
    """
    slices: dict[PurePosixPath, list[int]] = defaultdict(list)
    channels: dict[str, dict[str, int]] = defaultdict(dict)
    groups: list[tuple[list[int], Literal["channels", "slices"]]] = []
    for index, (name, source) in enumerate(files):
        named = channel_of(name)
        if format_of(source) == "dicom":
            slices[PurePosixPath(name).parent].append(index)
        elif named and named[1] not in channels[named[0]]:
            channels[named[0]][named[1]] = index
        else:
            groups.append(([index], "channels"))
    for found in channels.values():
        indices = [found[channel] for channel in sorted(found)]
        are_one = len(indices) > 1 and is_channel(files[indices[0]][1])
        groups += [(at, "channels") for at in ([indices] if are_one else [[i] for i in indices])]
    for indices in slices.values():
        from tercel_core.data.decoding.dicom_series import find_series

        for series in find_series([files[index][1] for index in indices]):
            groups.append(([indices[member] for member in series.members], "slices"))
    return [
        Case(
            [files[index][0] for index in sorted(at)],
            Stack(tuple(files[index][1] for index in at), of) if at[1:] else files[at[0]][1],
        )
        for at, of in sorted(groups, key=lambda group: min(group[0]))
    ]


def unzipped(source: Source) -> Source | Stack | None:
    """The one scan in a zip file, in memory. None for NumPy's .npz, which is a zip file too."""
    with open_binary(source) as file, zipfile.ZipFile(file) as archive:
        if any(name.endswith(".npy") for name in archive.namelist()):
            return None
        members = [member for member in archive.infolist() if _may_be_scan(member)]
        _require_small(members, len(source) if isinstance(source, bytes) else source.stat().st_size)
        files = []
        for member in members:
            with archive.open(member) as content:
                files.append((member.filename, content.read(member.file_size)))
    cases = find_cases(files, is_channel=lambda _: True)
    if len(cases) != 1 or any(format_of(content) == "zip" for _, content in files):
        names = listing((case.names[0] for case in cases), most=3)
        raise unreadable(
            f"it holds {len(cases)} scans or archives{f': {names}' * bool(cases)}",
            "zip one DICOM series, or the channels of one case",
        )
    return cases[0].source


def _may_be_scan(member: zipfile.ZipInfo) -> bool:
    parts = PurePosixPath(member.filename.replace("\\", "/")).parts
    if member.is_dir() or not parts or any(map(is_litter, parts)):
        return False
    return parts[-1].upper() != "DICOMDIR" and not File(Path(), parts).is_document


def _require_small(members: list[zipfile.ZipInfo], packed: int) -> None:
    size = sum(member.file_size for member in members)
    most = min(LARGEST_UNZIPPED, max(ALWAYS_ALLOWED, LARGEST_RATIO * packed))
    if size > most or len(members) > MOST_MEMBERS:
        raise TooLarge(
            "volume_too_large",
            f"it unpacks to over {most:,} bytes or {MOST_MEMBERS:,} files; zip one scan at a time",
        )
    # Python unpacks the other methods without a bound.
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise unreadable("it is packed by an unusual method", "zip it with deflate")
