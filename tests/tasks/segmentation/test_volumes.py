import gzip
import itertools
import zipfile
from io import BytesIO

import h5py
import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tercel_core.data.decoding.masks import read_mask
from tercel_core.data.decoding.scans import read_scan
from tercel_core.errors import InvalidInput, TercelError, TooLarge
from tercel_core.inference.predictor import Predictor
from testkit.drawn_masks import draw_volumes, save_volume
from testkit.reference_dice import mask_of
from tests.support.masks import mask_spec
from tests.support.runs import Run

VOLUME = nibabel.Nifti1Image(np.arange(60, dtype="u1").reshape(3, 4, 5), np.diag([0.5, 1, 3, 1]))
ORIENTATIONS = st.builds(
    lambda axes, flips: np.array([axes, flips]).T,
    st.permutations([0, 1, 2]),
    st.sampled_from(list(itertools.product([1, -1], repeat=3))),
)


@given(ORIENTATIONS, st.sampled_from(["axial", "coronal", "sagittal"]))
def test_any_axis_order_gives_the_same_slices_and_a_mask_on_its_own_grid(orientation, plane):
    stored = VOLUME.as_reoriented(orientation)
    scan, twin = read_scan(stored.to_bytes(), plane), read_scan(VOLUME.to_bytes(), plane)
    assert np.array_equal(scan.values, twin.values)
    assert scan.spacing == twin.spacing
    mask = nibabel.Nifti1Image.from_bytes(gzip.decompress(scan.grid.encode_mask(scan.values[0])))
    assert np.array_equal(mask.dataobj, stored.dataobj)
    assert np.array_equal(mask.affine, stored.affine)
    axis = stored.shape.index(scan.shape[0])
    in_file = np.asarray(stored.dataobj).take(scan.grid.slice_number(0), axis)
    assert set(in_file.flat) == set(scan.values[0, 0].flat)


def test_axial_slices_have_the_front_on_top_and_the_patients_right_on_the_left():
    scan = read_scan(VOLUME.to_bytes())
    assert (scan.shape, scan.spacing) == ((5, 4, 3), (3, 1, 0.5))
    assert scan.values[0, 0, 0, 0] == VOLUME.dataobj[-1, -1, 0]


def test_scaled_values_and_other_units_are_converted():
    image = nibabel.Nifti1Image(np.full((2, 2, 2), 12, "i2"), np.diag([500.0, 500, 500, 1]))
    image.header.set_slope_inter(2, -1024)
    image.header.set_xyzt_units("micron")
    scan = read_scan(image.to_bytes())
    assert (scan.values.max(), scan.spacing) == (-1000, (0.5, 0.5, 0.5))
    mask = gzip.decompress(scan.grid.encode_mask(np.ones((2, 2, 2), "u1")))
    assert nibabel.Nifti1Image.from_bytes(mask).get_fdata().max() == 1


def test_a_mask_is_matched_in_space_if_its_header_allows_and_else_by_index(tmp_path):
    scan = read_scan(VOLUME.to_bytes())
    nibabel.save(VOLUME.as_reoriented([[1, -1], [0, 1], [2, 1]]), tmp_path / "turned.nii")
    save_volume(tmp_path / "careless.nii", np.asarray(VOLUME.dataobj), np.diag([-1, 1, 1, 1]))
    masks = [read_mask(tmp_path / name, scan) for name in ("turned.nii", "careless.nii")]
    assert [mask.is_aligned for mask in masks] == [True, False]
    assert all(np.array_equal(mask.codes, scan.values[0]) for mask in masks)


def test_interpolated_labels_are_refused(tmp_path):
    save_volume(tmp_path / "mask.nii", np.full((3, 4, 5), 0.5, "f4"))
    with pytest.raises(InvalidInput, match="nearest neighbour"):
        read_mask(tmp_path / "mask.nii", read_scan(VOLUME.to_bytes()))


def only_a_header(format, shape):
    file = BytesIO()
    if format == "nifti":
        header = VOLUME.header.copy()
        header.set_data_shape(shape)
        return gzip.compress(header.binaryblock + bytes(4))
    if format == "h5":
        with h5py.File(file, "w") as archive:
            archive.create_dataset("image", shape, "f4", chunks=True)
    else:
        with zipfile.ZipFile(file, "w") as archive, archive.open("image.npy", "w") as member:
            fields = {"shape": shape, "descr": "<f4", "fortran_order": False}
            np.lib.format.write_array_header_1_0(member, fields)
    return file.getvalue()


@pytest.mark.parametrize("format", ["nifti", "npz", "h5"])
def test_a_volume_past_the_limit_is_refused_from_its_header(format):
    with pytest.raises(TooLarge, match="9000 x 9000 x 9000 voxels"):
        read_scan(only_a_header(format, (9000,) * 3))


def test_array_files_may_hold_neither_pickles_nor_links(tmp_path):
    np.savez(tmp_path / "pickle.npz", image=np.array([[{}]], object))
    with (
        h5py.File(tmp_path / "other.h5", "w") as other,
        h5py.File(tmp_path / "link.h5", "w") as link,
    ):
        other["image"] = np.ones((2, 2))
        link["image"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "image")
    for name, reason in (
        ("pickle.npz", "not a slice or a volume"),
        ("link.h5", "outside the file"),
    ):
        with pytest.raises(InvalidInput, match=reason):
            read_scan(tmp_path / name)


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 400), st.binary(min_size=1, max_size=8), st.booleans())
def test_damaged_volumes_give_a_scan_or_our_error(position, noise, cut):
    content = VOLUME.to_bytes()
    content = content[:position] + noise + content[position + len(noise) :]
    try:
        scan = read_scan(gzip.compress(content)[: -20 if cut else None])
    except TercelError:
        return
    assert all(size > 0 for size in scan.spacing)


def test_areas_are_in_millimetres_only_where_the_file_has_a_spacing(tmp_path):
    spec = mask_spec(draw_volumes(tmp_path / "data", 5), train={"epochs": 1})
    predictor, values = (
        Predictor(Run(tmp_path / "run").train(spec).result.bundle),
        np.ones((9, 8, 7), "u1"),
    )
    save_volume(tmp_path / "measured.nii.gz", values, np.diag([0.5, 2, 3, 1]))
    save_volume(tmp_path / "plain.nii.gz", values)
    measured, plain = predictor.predict(
        [(n, tmp_path / f"{n}.nii.gz") for n in ("measured", "plain")]
    )
    counts = np.bincount(mask_of(dict(measured)).ravel(), minlength=3)
    assert measured.areas == dict(zip(measured.classes, counts, strict=True))
    assert (measured.size_unit, [*measured.sizes.values()]) == ("mm3", pytest.approx(3 * counts))
    assert (sum(plain.areas.values()), plain.sizes, plain.size_unit) == (values.size, None, None)
