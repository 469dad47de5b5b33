"""MetaImage files: a header of `key = value` lines, and the values after it or beside it.

ITK is not used, as it opens whatever file a header names, and reads only from a path.
"""

import configparser
import math
import os
import re
import zlib
from collections.abc import Mapping

import numpy as np

from tercel_core.data.decoding.detached import LONGEST_HEADER, data_file
from tercel_core.data.decoding.grid import Volume
from tercel_core.data.decoding.limits import require_bearable, unreadable
from tercel_core.data.decoding.signatures import Source, open_binary

LAST_LINE = re.compile(rb"^[ \t]*ElementDataFile.*\n?", re.MULTILINE)
TYPES = {
    "CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4",
    "LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8",
    "FLOAT": "f4", "DOUBLE": "f8",
}  # fmt: skip


def data_name(source: Source) -> str | None:
    name = _header(source)[0]["ElementDataFile"]
    return None if name.upper() == "LOCAL" else name


def read_metaimage(source: Source) -> Volume:
    header, start = _header(source)
    sizes = [int(size) for size in header["DimSize"].split()]
    channels = int(header.get("ElementNumberOfChannels", "1"))
    require_bearable((*sizes, channels)[: len(sizes) + (channels != 1)])
    kind = TYPES.get(header["ElementType"].removeprefix("MET_").removesuffix("_ARRAY"))
    if not (kind and 2 <= len(sizes) <= 4 and header.getboolean("BinaryData", True)):
        raise unreadable("it is not a slice or a volume of binary numbers")
    is_big = any(header.getboolean(f"{key}ByteOrderMSB") for key in ("BinaryData", "Element"))
    dtype = np.dtype(kind).newbyteorder(">" if is_big else "<")
    if name := data_name(source):
        source, start = data_file(source, name), 0
    length, skip = channels * math.prod(sizes) * dtype.itemsize, header.getint("HeaderSize", 0)
    with open_binary(source) as file:
        end = file.seek(0, os.SEEK_END)
        file.seek(max(start, end - length if skip < 0 else start + skip))
        if header.getboolean("CompressedData"):
            # The 32 accepts both zlib's and gzip's framing.
            content = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(file.read(), length)
        else:
            content = file.read(min(length, end))
    if len(content) < length:
        raise unreadable("its data ends early")
    columns, rows, slices = (*sizes, 1)[:3]
    values = np.frombuffer(content, dtype).reshape(-1, slices, rows, columns, channels)
    values = np.moveaxis(values, 4, 0).reshape(-1, slices, rows, columns)
    is_measured = "ElementSpacing" in header or "ElementSize" in header
    return Volume.placed(values, *_geometry(header, len(sizes)), is_measured)


def _header(source: Source) -> tuple[configparser.SectionProxy, int]:
    with open_binary(source) as file:
        start = file.read(LONGEST_HEADER)
    if not (last := LAST_LINE.search(start)):
        raise unreadable("its header has no ElementDataFile")
    parser = configparser.ConfigParser(delimiters="=", interpolation=None, strict=False)
    lines = os.fsdecode(start[: last.end()]).splitlines()
    parser.read_file(["[image]", *map(str.strip, lines)])
    return parser["image"], last.end()


def _geometry(header: Mapping[str, str], axes: int) -> tuple[np.ndarray, np.ndarray]:
    def field(default: np.ndarray, *names: str) -> np.ndarray:
        text = next((header[name] for name in names if name in header), None)
        return np.array(text.split(), float).reshape(default.shape) if text else default

    directions = field(np.eye(axes), "TransformMatrix", "Orientation", "Rotation")
    spacing = field(np.ones(axes), "ElementSpacing", "ElementSize")
    steps, origin, known = np.eye(3), np.zeros(3), min(axes, 3)
    steps[:known, :known] = (directions * spacing[:, None])[:known, :known]
    origin[:known] = field(np.zeros(axes), "Offset", "Position", "Origin")[:known]
    return steps, origin
