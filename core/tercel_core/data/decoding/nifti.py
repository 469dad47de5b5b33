"""NIfTI files."""

import gzip
import logging
from io import BytesIO
from typing import IO, Any, cast

import nibabel
import numpy as np

from tercel_core.data.decoding.grid import Volume, require_geometry
from tercel_core.data.decoding.limits import require_bearable, unreadable

GZIP_MAGIC = b"\x1f\x8b"
HEADER_BYTES = 540
LARGEST_EXTENSIONS = 2**24

# nibabel logs each small repair that it makes to a header.
logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)


def read_nifti(file: IO[bytes]) -> Volume:
    """The values are in the file's own type, unless it scales them."""
    image = _open(file)
    values, slope, intercept = (
        image.dataobj.get_unscaled(),
        image.dataobj.slope,
        image.dataobj.inter,
    )
    if (slope, intercept) != (1, 0):
        values = values.astype(np.float32)
        values *= slope
        values += intercept
    return Volume(values.reshape(*(*values.shape, 1, 1)[:3], -1, order="F").T, image.header)


def _open(file: IO[bytes]) -> Any:
    """Check the header before anything past it is decompressed."""
    compressed = file.read(2) == GZIP_MAGIC
    file.seek(0)
    stream = cast(IO[bytes], gzip.GzipFile(fileobj=file)) if compressed else file
    start = stream.read(HEADER_BYTES)
    if start[344:347] != b"n+1" and start[4:7] != b"n+2":
        raise unreadable("it is compressed, but is not NIfTI")
    kind: Any = nibabel.Nifti2Image if start[4:7] == b"n+2" else nibabel.Nifti1Image
    header = kind.header_class(BytesIO(start).read(kind.header_class.sizeof_hdr))
    require_bearable(header.get_data_shape())
    if header.get_data_dtype().kind not in "uif" or header.get_data_dtype().itemsize > 8:
        raise unreadable(f"its values are {header.get_value_label('datatype')}, not plain numbers")
    if header.get_data_offset() > LARGEST_EXTENSIONS:
        raise unreadable("its header is implausibly long")
    require_geometry(header.get_best_affine())
    stream.seek(0)
    return kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)
