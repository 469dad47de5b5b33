"""A volume's place in space. It is turned to the order in which a radiologist looks, and back."""

import gzip
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tercel_core.data.decoding.limits import unreadable
from tercel_core.spec.training import Plane

# The direction in which slices, rows and columns advance.
DIRECTIONS: dict[Plane, str] = {"axial": "SPL", "coronal": "PIL", "sagittal": "LIP"}
# By NIfTI's code for the unit: metres and micrometres. All else is taken for millimetres.
MILLIMETRES = {1: 1000.0, 3: 0.001}
# DICOM's and ITK's axes point left, back and up. NIfTI's point right, forward and up.
FROM_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
LONGEST_NIFTI1_SIDE = 2**15 - 1


@dataclass(frozen=True)
class Volume:
    """Values as their file orders them: (channel, slice, row, column)."""

    values: np.ndarray
    # A NIfTI header, whatever the format. None where the file does not say where its voxels lie.
    header: Any = None
    has_palette: bool = False

    @classmethod
    def placed(
        cls, values: np.ndarray, steps: np.ndarray, origin: np.ndarray, is_measured: bool
    ) -> Self:
        """`steps` leads to the next column, row and slice. Both are in LPS millimetres."""
        affine = FROM_LPS @ _nibabel().affines.from_matvec(np.transpose(steps), origin)
        require_geometry(affine)
        is_long = max(values.shape[1:]) > LONGEST_NIFTI1_SIDE
        header: Any = _nibabel().Nifti2Header() if is_long else _nibabel().Nifti1Header()
        header.set_data_shape(values.shape[:0:-1])
        header.set_qform(affine, "scanner")
        header.set_sform(affine, "scanner")
        header.set_xyzt_units("mm" if is_measured else "unknown")
        return cls(values, header)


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

    @property
    def is_measured(self) -> bool:
        """A file that states no spacing is read with steps of 1, and no unit."""
        return bool(self.header["xyzt_units"] % 8) or int(np.isclose(self.spacing, 1).sum()) < 2

    def to_slices(self, array: np.ndarray) -> np.ndarray:
        return np.asarray(_nibabel().orientations.apply_orientation(array, self._turn()))

    def from_pages(self, pages: np.ndarray) -> np.ndarray:
        """An array whose last axes are the file's (slice, row, column), in slice order."""
        return self.to_slices(pages.T).transpose(*range(3, pages.ndim), 0, 1, 2)

    def coincides_with(self, other: Self) -> bool:
        return np.allclose(self._corners(), other._corners(), atol=0.1 * min(other.spacing))

    def slice_number(self, index: int) -> int:
        """A slice's index as the file counts it."""
        axis = int(np.argmin(self._turn()[:, 0]))
        return index if self._turn()[axis, 1] > 0 else self.file_shape[axis] - 1 - index

    def encode_mask(self, mask: np.ndarray) -> bytes:
        nibabel, orientations = _nibabel(), _nibabel().orientations
        back = orientations.ornt_transform(self._wanted(), orientations.io_orientation(self.affine))
        array = orientations.apply_orientation(mask, back).reshape(self.header.get_data_shape()[:3])
        is_second_version = isinstance(self.header, nibabel.Nifti2Header)
        kind: Any = nibabel.Nifti2Image if is_second_version else nibabel.Nifti1Image
        image = kind(array, None, self.header, dtype=np.uint8)
        image.header.extensions.clear()
        image.header["cal_min"] = image.header["cal_max"] = 0  # The scan's display range.
        return gzip.compress(image.to_bytes(), compresslevel=1)

    def _corners(self) -> np.ndarray:
        indices = np.stack(np.meshgrid(*([0, n - 1] for n in self.file_shape), indexing="ij"), -1)
        return self.to_slices(_nibabel().affines.apply_affine(self.affine, indices))

    def _wanted(self) -> np.ndarray:
        return np.asarray(_nibabel().orientations.axcodes2ornt(DIRECTIONS[self.plane]))

    def _turn(self) -> np.ndarray:
        stored = _nibabel().orientations.io_orientation(self.affine)
        return np.asarray(_nibabel().orientations.ornt_transform(stored, self._wanted()))


def plain_nifti(mask: np.ndarray) -> bytes:
    """For a volume that came with no geometry."""
    return gzip.compress(_nibabel().Nifti1Image(mask, np.eye(4)).to_bytes(), compresslevel=1)


def require_geometry(affine: np.ndarray) -> None:
    if not np.isfinite(affine[:3, :3]).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise unreadable("its affine is not a valid geometry")


def _nibabel() -> Any:
    """Imported at first use, as it imports pydicom and SciPy."""
    import nibabel

    return nibabel
