"""The data file that a .mhd or .nhdr header names, which is looked for only beside the header."""

from pathlib import Path

from tercel_core.data.decoding.limits import unreadable
from tercel_core.data.decoding.signatures import Source

# Only these may name a file, so a check can tell by a name whether more than one file matters.
HEADER_SUFFIXES = (".mhd", ".nhdr")
LONGEST_HEADER = 2**20


def data_file(header: Source, name: str) -> Path:
    if not isinstance(header, Path):
        raise unreadable("it is a header, with its data in another file", "send a .mha or .nrrd")
    if header.suffix.lower() not in HEADER_SUFFIXES:
        raise unreadable("its data is in another file", "name such a header .mhd or .nhdr")
    name = name.removeprefix("./")
    path = header.parent / name
    is_plain = name == path.name and not name.startswith(".")
    if not (is_plain and path.is_file() and path.resolve().parent == header.parent.resolve()):
        raise unreadable(
            f"its data, {name!r}, is not one file in its own folder",
            "put the file beside it, or save both as one .mha or .nrrd",
        )
    return path
