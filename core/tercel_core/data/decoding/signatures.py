"""Tells a file's format by its first bytes, and loads no library for it."""

import re
from io import BytesIO
from pathlib import Path
from typing import IO, Literal

Source = Path | bytes
Format = Literal["dicom", "hdf5", "heif", "metaimage", "nifti", "nrrd", "png", "tiff", "zip"]

SNIFFED_BYTES = 348
SIGNATURES: dict[Format, bytes] = {
    "png": rb"\x89PNG",
    "zip": rb"PK\x03\x04",
    "hdf5": rb"\x89HDF",
    # Old DICOM files have no preamble, and begin with one of the first few tags.
    "dicom": rb".{128}DICM|[\x02\x08]\x00[\x00\x01\x05\x08\x16]\x00",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "nifti": rb"\x1f\x8b|.{344}n\+1|.{4}n\+2",
    "nrrd": rb"NRRD000",
    "metaimage": rb"([^\n\x00]*\n)*? *(ObjectType|NDims) *=",
    "heif": rb".{4}ftyp(heic|heix|hevc|mif1|msf1)",
}
_ANY = re.compile(b"|".join(b"(?P<%s>%s)" % (k.encode(), v) for k, v in SIGNATURES.items()), re.S)


def open_binary(source: Source) -> IO[bytes]:
    return BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def format_of(source: Source) -> Format | None:
    """None for any other format, and for what is no ordinary file that can be opened."""
    try:
        if isinstance(source, Path) and not source.is_file():
            return None
        with open_binary(source) as file:
            match = _ANY.match(file.read(SNIFFED_BYTES))
    except OSError:
        return None
    return next(name for name in SIGNATURES if match[name]) if match else None
