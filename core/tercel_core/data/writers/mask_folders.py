"""images/SPLIT and masks/SPLIT, with class indices in the masks and their names in dataset.json."""

import gzip
import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from tercel_core.data.decoding.grid import DIRECTIONS
from tercel_core.data.decoding.scans import Scan
from tercel_core.data.labelled import Decoded
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.folder_names import MASK_WORDS
from tercel_core.data.writers.archive import Archive

WORD = re.compile(r"[^\W0-9_]+")


def write(
    decode: Callable[[Sample[Any]], Decoded], manifest: Manifest[Any], archive: Archive
) -> None:
    for sample in archive.each(manifest):
        # An image that is named "label_1" would be taken for a mask.
        name = WORD.sub(lambda word: "x" * (word[0].lower() in MASK_WORDS) + word[0], sample.name)
        decoded, stem = decode(sample), archive.stem_for(name, str(sample.split))
        image, mask = (f"{folder}/{sample.split}/{stem}" for folder in ("images", "masks"))
        assert decoded.mask is not None
        if decoded.scan.is_volume:
            _write_volume(decoded.scan.values, decoded.scan, image, sample.name, archive)
            _write_volume(decoded.mask[None], decoded.scan, mask, sample.name, archive)
        else:
            archive.copy_upright(sample.path, image, sample.name)
            with archive.create(f"{mask}.png", sample.name) as file:
                Image.fromarray(decoded.mask[0]).save(file, "PNG", compress_level=3)
    archive.write("dataset.json", json.dumps({"labels": dict(enumerate(manifest.classes))}))


def _write_volume(values: np.ndarray, scan: Scan, stem: str, origin: str, archive: Archive) -> None:
    """As NIfTI, whatever it was: on its own grid, or else in voxels of a millimetre."""
    import nibabel
    from nibabel import orientations

    array = np.moveaxis(values, 0, 3) if len(values) > 1 else values[0]
    affine = scan.grid.affine if scan.grid else np.diag([-1.0, -1.0, 1.0, 1.0])
    sliced = orientations.axcodes2ornt(DIRECTIONS[scan.grid.plane if scan.grid else "axial"])
    back = orientations.ornt_transform(sliced, orientations.io_orientation(affine))
    array = orientations.apply_orientation(array, back)
    kind: Any = nibabel.Nifti1Image if max(array.shape) < 2**15 else nibabel.Nifti2Image
    dtype = {"b1": np.uint8, "f2": np.float32}.get(array.dtype.str[1:], array.dtype)
    volume = kind(array.astype(dtype, copy=False), affine, dtype=dtype)
    volume.header["xyzt_units"] = scan.grid.header["xyzt_units"] if scan.grid else 0
    with (
        archive.create(f"{stem}.nii.gz", origin) as file,
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) as packed,
    ):
        volume.to_stream(packed)
