import gzip
import itertools
import subprocess
import sys
import tracemalloc
import zlib
from io import BytesIO

import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel.eulerangles import euler2mat
from PIL import Image

from tercel_core.data.decoding.cases import Stack
from tercel_core.data.decoding.masks import read_mask
from tercel_core.data.decoding.scans import paths_of, read_scan
from tercel_core.errors import InvalidInput, TercelError, TooLarge
from tests.support import scans

VALUES = np.arange(60, dtype="i2").reshape(3, 4, 5)
OBLIQUE = nibabel.affines.from_matvec(euler2mat(0.2, 0.1, -0.15) * [0.5, 1, 3], [7, -20, 31])
VOLUME = nibabel.Nifti1Image(VALUES, OBLIQUE)
ORIENTATIONS = st.builds(
    lambda axes, flips: np.array([axes, flips]).T,
    st.permutations([0, 1, 2]),
    st.sampled_from(list(itertools.product([1, -1], repeat=3))),
)


def shuffled(files):
    return [files[index] for index in np.random.default_rng(1).permutation(len(files))]


FORMS = {
    "series": lambda volume: Stack(tuple(shuffled(scans.series(volume))), "slices"),
    "zip": lambda volume: scans.zipped(
        {f"s/{n}": file for n, file in enumerate(shuffled(scans.series(volume)))}
        | {"README.txt": b"", "__MACOSX/._0": b"", "DICOMDIR": b""}
    ),
    "enhanced": scans.enhanced,
    "nrrd": scans.as_nrrd,
    "raw nrrd in RAS": lambda volume: scans.as_nrrd(volume, "right-anterior-superior", "raw"),
    "mha": lambda volume: b"".join(scans.as_metaimage(volume)),
    "compressed mha": lambda volume: b"".join(scans.as_metaimage(volume, compressed=True)),
}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=12)
@given(ORIENTATIONS, st.sampled_from(["axial", "coronal", "sagittal"]))
def test_every_format_equals_its_nifti_twin_and_gives_a_mask_in_its_place(form, turn, plane):
    scan = read_scan(FORMS[form](VOLUME.as_reoriented(turn)), plane)
    twin = read_scan(VOLUME.to_bytes(), plane)
    assert np.array_equal(scan.values, twin.values)
    assert scan.spacing == pytest.approx(twin.spacing, 1e-5)
    mask = gzip.decompress(scan.grid.encode_mask(scan.values[0].astype("u1")))
    upright = nibabel.as_closest_canonical(nibabel.Nifti1Image.from_bytes(mask))
    assert np.array_equal(upright.dataobj, VALUES)
    assert np.allclose(upright.affine, OBLIQUE, atol=1e-4)


@pytest.mark.parametrize(("image", "mask"), [("series", "nrrd"), ("mha", "enhanced")])
def test_a_mask_may_have_another_format_and_axis_order(image, mask):
    scan = read_scan(FORMS[image](VOLUME))
    found = read_mask(FORMS[mask](VOLUME.as_reoriented([[2, -1], [0, 1], [1, -1]])), scan)
    assert found.is_aligned
    assert np.array_equal(found.codes, scan.values[0])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda files: files[:2] + files[3:], "unevenly spaced, from 3 to 6 mm"),
        (lambda files: files + files[:1], "at one position"),
        (lambda files: [*files, scans.dicom(VALUES[..., 0].T)], "do not say where"),
        (lambda files: [*files, scans.dicom(VALUES[0])], "differ in size"),
    ],
)
def test_slices_that_make_no_regular_grid_are_refused(change, reason):
    with pytest.raises(InvalidInput, match=reason):
        read_scan(Stack(tuple(change(scans.series(VOLUME))), "slices"))


def test_a_zip_holds_one_scan():
    other = scans.series(VOLUME, SeriesInstanceUID="2.25.9")
    two = {str(n): file for n, file in enumerate(scans.series(VOLUME) + other)}
    for files in (two, {"README.md": b""}, {"inner": FORMS["zip"](VOLUME)}):
        with pytest.raises(InvalidInput, match="zip one DICOM series"):
            read_scan(scans.zipped(files))


def test_zipped_channels_go_in_the_order_of_their_names():
    names = ["a-t2w.nrrd", "a-t1c.nrrd", "a-t2f.nrrd", "a-t1n.nrrd"]
    volumes = (scans.as_nrrd(nibabel.Nifti1Image(VALUES * 0 + n, OBLIQUE)) for n in (3, 2, 0, 1))
    scan = read_scan(scans.zipped(dict(zip(names, volumes, strict=True))))
    assert scan.values[:, 0, 0, 0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("axis", [0, 3])
def test_an_nrrd_axis_that_is_not_in_space_holds_channels(axis):
    directions = np.insert((scans.TO_LPS @ OBLIQUE)[:3, :3].T, axis, np.nan, 0)
    header = {"space": "LPS", "space directions": directions}
    nrrd.write(file := BytesIO(), np.stack([VALUES, -VALUES], axis), header)
    twin = read_scan(VOLUME.to_bytes()).values[0]
    assert np.array_equal(read_scan(file.getvalue()).values, [twin, -twin])


def detached(suffix, name):
    if suffix == ".mhd":
        return scans.as_metaimage(VOLUME, name)
    header, _, data = scans.as_nrrd(VOLUME).partition(b"\n\n")
    return header + f"\ndata file: {name}\n".encode(), data


@pytest.mark.parametrize("suffix", [".mhd", ".nhdr"])
def test_a_detached_header_reads_only_beside_itself(tmp_path, suffix):
    header, data = detached(suffix, "a.raw")
    scans.write(tmp_path, {"in/a.raw": data, "in/.a": data, "out.raw": data})
    (tmp_path / "in/link.raw").symlink_to(tmp_path / "out.raw")
    (path := tmp_path / f"in/a{suffix}").write_bytes(header)
    assert np.array_equal(read_scan(path).values, read_scan(VOLUME.to_bytes()).values)
    assert paths_of(path) == (path, tmp_path / "in/a.raw")
    for name in ("../out.raw", tmp_path / "out.raw", "link.raw", ".a", "LIST", "a%d.raw 1 9 1"):
        path.write_bytes(detached(suffix, name)[0])
        with pytest.raises(InvalidInput, match="not one file in its own folder"):
            read_scan(path)


@pytest.mark.parametrize("suffix", [".mhd", ".nhdr"])
def test_an_uploaded_header_reads_nothing(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(scans.write(tmp_path, {"a.raw": detached(suffix, "")[1]}))
    for name in ("a.raw", tmp_path / "a.raw"):
        header = detached(suffix, name)[0]
        for upload in (header, scans.zipped({f"a{suffix}": header})):
            with pytest.raises(InvalidInput, match=r"send a \.mha or \.nrrd"):
                read_scan(upload)


PAGES = np.arange(5 * 6 * 7, dtype="u2").reshape(5, 6, 7)


def page_by_page():
    with tifffile.TiffWriter(file := BytesIO()) as writer:
        for page in PAGES:
            writer.write(page)
    return file.getvalue()


def by_pillow():
    first, *others = map(Image.fromarray, PAGES)
    first.save(file := BytesIO(), "TIFF", save_all=True, append_images=others)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        by_pillow(),
        page_by_page(),
        scans.as_tiff(PAGES, compression="lzw", predictor=True),
        scans.as_tiff(PAGES, ome=True, metadata={"axes": "ZYX"}, bigtiff=True),
        scans.as_tiff(PAGES.astype("f8")),
        scans.dicom(PAGES),
    ],
    ids=["pillow", "appended", "lzw", "ome", "float64", "dicom"],
)
def test_frames_are_slices_unless_an_image_is_wanted(content):
    scan = read_scan(content)
    assert np.array_equal(scan.values, PAGES[None])
    assert np.array_equal(read_mask(content, scan).codes, PAGES)
    first = read_scan(content, prefer="image")
    assert (first.shape, first.has_more_frames) == ((1, 6, 7), True)


def test_a_hyperstack_has_channels_but_no_time():
    both = np.stack([PAGES, PAGES + 1], 1)
    scan = read_scan(scans.as_tiff(both, imagej=True, metadata={"axes": "ZCYX"}))
    assert np.array_equal(scan.values, [PAGES, PAGES + 1])
    with pytest.raises(InvalidInput, match="each time point"):
        read_scan(scans.as_tiff(both, imagej=True, metadata={"axes": "TZYX"}))


def test_an_ome_tiff_opens_no_other_file(tmp_path):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="{name}">urn:uuid:{z}</UUID>'
        "</TiffData>"
        for z, name in enumerate([tmp_path / "a.tif", tmp_path / "secret.tif"])
    )
    description = (
        '<?xml version="1.0"?><OME UUID="urn:uuid:0"><Image><Pixels DimensionOrder="XYZCT" '
        f'Type="uint16" SizeX="7" SizeY="6" SizeZ="2" SizeC="1" SizeT="1">{planes}</Pixels></Image>'
        "</OME>"
    )
    own = scans.as_tiff(np.zeros((2, 6, 7), "u2"), description=description, metadata=None)
    scans.write(tmp_path, {"a.tif": own, "secret.tif": scans.as_tiff(PAGES[1])})
    assert tifffile.imread(tmp_path / "a.tif").any()
    assert not read_scan(tmp_path / "a.tif").values.any()


def claiming_too_much():
    many = scans.dicom_dataset(PAGES, Rows=9000, Columns=9000)
    stack = BytesIO()
    tiles = (zlib.compress(b"") for _ in range(5))
    options = {"tile": (9008, 9008), "compression": "zlib", "photometric": "minisblack"}
    tifffile.imwrite(stack, tiles, shape=(5, 9000, 9000), dtype="u1", **options)
    return {
        "dicom": scans.saved(many),
        "tiff": stack.getvalue(),
        "nrrd": scans.as_nrrd(VOLUME).replace(b"sizes: 3 4 5", b"sizes: 9000 9000 5"),
        "mha": FORMS["mha"](VOLUME).replace(b"= 3 4 5", b"= 9000 9000 5"),
    }


@pytest.mark.parametrize("form", ["dicom", "tiff", "nrrd", "mha"])
def test_a_volume_past_the_limit_is_refused_from_its_header(form):
    with pytest.raises(TooLarge, match="9000 x 9000"):
        read_scan(claiming_too_much()[form], prefer="volume")


def test_data_that_unpacks_past_its_header_is_not_unpacked(monkeypatch):
    zeros = bytes(2**26)
    header = scans.as_nrrd(VOLUME).partition(b"\n\n")[0] + b"\n\n"
    bombs = [
        header + gzip.compress(zeros, 1),
        scans.as_metaimage(VOLUME, compressed=True)[0] + zlib.compress(zeros, 1),
    ]
    tracemalloc.start()
    assert not any(read_scan(bomb).values.any() for bomb in bombs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(zeros) / 2
    monkeypatch.setattr("tercel_core.data.decoding.cases.ALWAYS_ALLOWED", 2**10)
    with pytest.raises(TooLarge, match="unpacks to over"):
        read_scan(scans.zipped({"a": zeros[: 2**22]}))


WHOLE = [*(FORMS[form](VOLUME) for form in ("zip", "enhanced", "nrrd", "mha")), by_pillow()]


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(WHOLE), st.integers(0, 900), st.binary(min_size=1, max_size=4), st.booleans()
)
def test_damaged_files_give_a_scan_or_our_error(content, position, noise, cut):
    position %= len(content)
    content = content[:position] + noise + content[position + len(noise) :]
    try:
        scan = read_scan(content[: -20 if cut else None])
    except TercelError:
        return
    assert scan.values.ndim == 4
    assert all(size > 0 for size in scan.spacing or ())


def test_ordinary_files_load_none_of_the_rare_formats_libraries(tmp_path):
    for name in ("a.png", "a.jpg", "a.tif"):
        Image.new("RGB", (4, 4)).save(tmp_path / name)
    script = (
        "import sys, pathlib; from tercel_core.data.decoding.scans import read_scan\n"
        f"for path in pathlib.Path({str(tmp_path)!r}).iterdir(): read_scan(path)\n"
        "print({'pydicom', 'nrrd', 'tifffile', 'imagecodecs', 'h5py'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
