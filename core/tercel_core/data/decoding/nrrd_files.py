"""NRRD files, with their data attached or beside them."""

import bz2
import gzip
import math
from collections import deque
from io import BytesIO
from itertools import islice
from typing import IO, Any

import nrrd
import numpy as np

from tercel_core.data.decoding.detached import LONGEST_HEADER, data_file
from tercel_core.data.decoding.grid import Volume
from tercel_core.data.decoding.limits import require_bearable, unreadable
from tercel_core.data.decoding.signatures import Source, open_binary

UNPACKERS: dict[str, Any] = {"gzip": gzip.open, "gz": gzip.open, "bzip2": bz2.open, "bz2": bz2.open}
# The most that a value takes, as bytes and as text.
WIDEST, WIDEST_AS_TEXT = 8, 32
# What brings a space's axes to LPS. Any other space is taken to be LPS, as ITK takes it.
SIGNS = {
    **dict.fromkeys(("ras", "right-anterior-superior"), (-1, -1, 1)),
    **dict.fromkeys(("las", "left-anterior-superior"), (1, -1, 1)),
}
MILLIMETRES = {"m": 1e3, "cm": 10, "um": 1e-3, "micron": 1e-3, "microns": 1e-3, "nm": 1e-6}
SPATIAL_KINDS = ("domain", "space", "???", "none")


def data_name(source: Source) -> str | None:
    name: str | None = _header(source)[0].get("datafile")
    return name


def read_nrrd(source: Source) -> Volume:
    header, start = _header(source)
    sizes = [int(size) for size in header["sizes"]]
    require_bearable(sizes)
    if "datafile" in header:
        source, start = data_file(source, header.pop("datafile")), 0
    with open_binary(source) as file:
        file.seek(start)
        values = _values(header, file, math.prod(sizes))
    if values.dtype.kind not in "uif":
        raise unreadable("its values are not plain numbers")
    axes = _spatial_axes(header)
    if len(axes) < 2 or len(sizes) - len(axes) > 1:
        raise unreadable(f"it has {len(sizes)} axes, of which {len(axes)} lie in space")
    values = np.moveaxis(values, axes, range(len(axes)))
    values = values.reshape(*(*(sizes[axis] for axis in axes), 1)[:3], -1)
    is_measured = "spacedirections" in header or "spacings" in header
    return Volume.placed(values.T, *_geometry(header, axes), is_measured)


def _header(source: Source) -> tuple[dict[str, Any], int]:
    """The fields, each of which has two spellings, without their spaces; and where they end."""
    with open_binary(source) as file:
        start = BytesIO(file.read(LONGEST_HEADER))
    return {k.replace(" ", ""): v for k, v in nrrd.read_header(start).items()}, start.tell()


def _values(header: dict[str, Any], file: IO[bytes], count: int) -> np.ndarray:
    """pynrrd unpacks whatever follows a header, so it is handed no more than the sizes allow."""
    deque(islice(file, header.pop("lineskip", 0)), maxlen=0)
    if unpacker := UNPACKERS.get(header["encoding"]):
        file, header["encoding"] = unpacker(file), "raw"
    most = count * (WIDEST if header["encoding"] == "raw" else WIDEST_AS_TEXT) + LONGEST_HEADER
    content = BytesIO()
    while content.tell() < most and (piece := file.read(2**22)):
        content.write(piece)
    content.seek(0)
    return np.asarray(nrrd.read_data(header, content))


def _spatial_axes(header: dict[str, Any]) -> list[int]:
    if "spacedirections" in header:
        return [n for n, step in enumerate(header["spacedirections"]) if np.isfinite(step).all()][
            :3
        ]
    kinds = header.get("kinds") or ["domain"] * header["dimension"]
    return [axis for axis, kind in enumerate(kinds) if kind.lower() in SPATIAL_KINDS][:3]


def _geometry(header: dict[str, Any], axes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    steps, origin = np.zeros((3, 3)), np.zeros(3)
    if "spacedirections" in header:
        given = np.asarray(header["spacedirections"])[axes, :3]
    else:
        spacings = np.asarray(header.get("spacings", [1.0] * header["dimension"]))[axes]
        given = np.diag(np.nan_to_num(spacings, nan=1))
    steps[: len(axes), : given.shape[1]] = given
    if len(axes) == 2:
        normal = np.cross(steps[0], steps[1])
        steps[2] = normal / (np.linalg.norm(normal) or 1)
    start = np.nan_to_num(header.get("spaceorigin", origin))[:3]
    origin[: len(start)] = start
    unit = (header.get("spaceunits") or header.get("units") or ["mm"])[-1]
    signs = SIGNS.get(header.get("space", "").lower().removesuffix("-time"), (1, 1, 1))
    scale = np.multiply(signs, MILLIMETRES.get(unit, 1))
    return steps * scale, origin * scale
