"""NumPy and HDF5 files that hold an image and perhaps its label, as Synapse's do."""

import zipfile
from collections.abc import Container
from typing import IO

import numpy as np

from tercel_core.data.decoding.limits import require_bearable, unreadable

IMAGE_KEYS = ("image", "data")
LABEL_KEYS = ("label", "seg")
ZIP_MAGIC = b"PK\x03\x04"


def read_array(file: IO[bytes], keys: tuple[str, ...]) -> np.ndarray:
    """The first of these arrays that the file has, as (slice, row, column)."""
    is_zip = file.read(4) == ZIP_MAGIC
    file.seek(0)
    array = _from_npz(file, keys) if is_zip else _from_hdf5(file, keys)
    return array.reshape(-1, *array.shape[-2:])


def _from_npz(file: IO[bytes], keys: tuple[str, ...]) -> np.ndarray:
    npy = np.lib.format
    with zipfile.ZipFile(file) as archive:
        key = _first_of(keys, [name.removesuffix(".npy") for name in archive.namelist()])
        with archive.open(f"{key}.npy") as member:
            is_old = npy.read_magic(member) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
            shape, _, dtype = read_header(member)
            _require_plain(shape, dtype)
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)


def _from_hdf5(file: IO[bytes], keys: tuple[str, ...]) -> np.ndarray:
    import h5py

    with h5py.File(file, "r") as archive:
        key = _first_of(keys, list(archive))
        # HDF5 has three ways to point at other files on this machine.
        is_link = not isinstance(archive.get(key, getlink=True), h5py.HardLink)
        if is_link or archive[key].external or archive[key].is_virtual:
            raise unreadable(f"'{key}' refers to data outside the file")
        _require_plain(archive[key].shape, archive[key].dtype)
        return np.asarray(archive[key])


def _first_of(keys: tuple[str, ...], present: Container[str]) -> str:
    if found := next((key for key in keys if key in present), None):
        return found
    raise unreadable(f"it has no array named {' or '.join(keys)}")


def _require_plain(shape: tuple[int, ...], dtype: np.dtype) -> None:
    require_bearable(shape)
    if len(shape) not in (2, 3) or dtype.kind not in "buif" or dtype.itemsize > 8:
        raise unreadable(f"it holds {len(shape)}D {dtype}, not a slice or a volume of numbers")
