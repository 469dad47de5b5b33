"""NIfTI files, turned to the order in which a radiologist looks at slices, and back."""

import gzip
import logging
from dataclasses import dataclass
from io import BytesIO
from typing import IO, Any, cast

import nibabel
import numpy as np
from nibabel import orientations

from tercel_core.data.volume_limit import require_bearable, unreadable
from tercel_core.spec.training import Plane

GZIP_MAGIC = b"\x1f\x8b"
HEADER_BYTES = 540
LARGEST_EXTENSIONS = 2**24
# The direction in which slices, rows and columns advance.
DIRECTIONS: dict[Plane, str] = {"axial": "SPL", "coronal": "PIL", "sagittal": "LIP"}
# By NIfTI's code for the unit: metres and micrometres. All else is taken for millimetres.
MILLIMETRES = {1: 1000.0, 3: 0.001}

# nibabel logs each small repair that it makes to a header.
logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Grid:
    """Where a volume's voxels lie, and the plane in which it is sliced."""

    header: Any
    plane: Plane

    @property
    def affine(self) -> np.ndarray:
        return np.asarray(self.header.get_best_affine())

    @property
    def file_shape(self) -> tuple[int, ...]:
        return (*self.header.get_data_shape(), 1, 1)[:3]

    @property
    def spacing(self) -> tuple[float, ...]:
        """In millimetres, in slice order."""
        unit = int(self.header["xyzt_units"]) % 8
        sizes = np.linalg.norm(self.affine[:3, :3], axis=0) * MILLIMETRES.get(unit, 1.0)
        return tuple(sizes[np.argsort(self._turn()[:, 0])].tolist())

    def to_slices(self, array: np.ndarray) -> np.ndarray:
        return np.asarray(orientations.apply_orientation(array, self._turn()))

    def slice_number(self, index: int) -> int:
        """A slice's index as the file counts it."""
        axis = int(np.argmin(self._turn()[:, 0]))
        return index if self._turn()[axis, 1] > 0 else self.file_shape[axis] - 1 - index

    def encode_mask(self, mask: np.ndarray) -> bytes:
        back = orientations.ornt_transform(self._wanted(), orientations.io_orientation(self.affine))
        array = orientations.apply_orientation(mask, back).reshape(self.header.get_data_shape()[:3])
        is_second_version = isinstance(self.header, nibabel.Nifti2Header)
        kind: Any = nibabel.Nifti2Image if is_second_version else nibabel.Nifti1Image
        image = kind(array, None, self.header, dtype=np.uint8)
        image.header.extensions.clear()
        image.header["cal_min"] = image.header["cal_max"] = 0  # The scan's display range.
        return gzip.compress(image.to_bytes(), compresslevel=1)

    def _wanted(self) -> np.ndarray:
        return np.asarray(orientations.axcodes2ornt(DIRECTIONS[self.plane]))

    def _turn(self) -> np.ndarray:
        stored = orientations.io_orientation(self.affine)
        return np.asarray(orientations.ornt_transform(stored, self._wanted()))


def is_nifti(start: bytes) -> bool:
    return start.startswith(GZIP_MAGIC) or start[344:347] == b"n+1" or start[4:7] == b"n+2"


def read_nifti(file: IO[bytes], plane: Plane) -> tuple[np.ndarray, Grid]:
    """Values as (channel, slice, row, column), in the file's own type unless it scales them."""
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
    grid = Grid(image.header, plane)
    return np.moveaxis(grid.to_slices(values.reshape(*grid.file_shape, -1, order="F")), 3, 0), grid


def read_nifti_mask(file: IO[bytes], scan: Grid) -> tuple[np.ndarray, bool]:
    """The mask in the scan's slice order, and whether its header puts it where the scan is.

    If it does not, the header is taken to be wrong, and voxels are matched by their indices.
    """
    values, own = read_nifti(file, scan.plane)
    if len(values) != 1:
        raise unreadable(f"a mask must have one channel, not {len(values)}")
    if np.allclose(_corners(own), _corners(scan), atol=0.1 * min(scan.spacing)):
        return values[0], True
    back = orientations.ornt_transform(own._wanted(), orientations.io_orientation(own.affine))
    return scan.to_slices(orientations.apply_orientation(values[0], back)), False


def plain_nifti(mask: np.ndarray) -> bytes:
    """For a volume that came with no geometry."""
    return gzip.compress(nibabel.Nifti1Image(mask, np.eye(4)).to_bytes(), compresslevel=1)


def _corners(grid: Grid) -> np.ndarray:
    indices = np.stack(np.meshgrid(*([0, n - 1] for n in grid.file_shape), indexing="ij"), -1)
    return grid.to_slices(nibabel.affines.apply_affine(grid.affine, indices))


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
    directions = header.get_best_affine()[:3, :3]
    if not np.isfinite(directions).all() or np.linalg.matrix_rank(directions) < 3:
        raise unreadable("its affine is not a valid geometry")
    stream.seek(0)
    return kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)
