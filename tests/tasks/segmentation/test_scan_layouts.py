import json

import nibabel
import numpy as np
import pytest
from PIL import Image

from tercel_core.data.decoding.scans import read_scan
from tercel_core.tasks.segmentation.model import MaskModel
from tercel_core.tasks.segmentation.settings import SegmenterSettings
from testkit.reference_dice import png_mask
from tests.support import scans
from tests.support.data import encoded
from tests.support.masks import findings, read, targets

CASES = (1, 2, 12)
AFFINE = np.array([[0, 0, -4.0, 9], [1, 0, 0, 2], [0, -2, 0, 5], [0, 0, 0, 1]])


def labels(case):
    """No flip, turn or other order of slices leaves it as it is."""
    found = np.zeros((12, 10, 5), "i2")
    for index in range(5):
        found[index : index + 4, 1:5, index] = 1 + (index + case) % 2
    return found


def volume(values):
    return nibabel.Nifti1Image(values, AFFINE)


def picture(values):
    return encoded(Image.fromarray(np.ascontiguousarray(values, "u1")))


def assert_masks_overlay(manifest, channel=0):
    """Each test's images are their labels times a hundred."""
    assert len(manifest.samples) >= 2
    for sample, truth in zip(manifest.samples, targets(manifest), strict=True):
        assert np.array_equal(read_scan(sample.target.pair.image).values[channel], 100.0 * truth)


def series_files(image, mask, case, **fields):
    """Slices are numbered out of order."""
    numbers, pages = [3, 0, 11, 1, 2], labels(case).T
    slices = scans.series(volume(100 * labels(case)), SeriesInstanceUID=f"2.25.{case}", **fields)
    files = {image.format(case, n): content for n, content in zip(numbers, slices, strict=True)}
    if mask.endswith(".png"):
        contents = [picture(63 * page) for page in pages]
    elif mask.endswith(".dcm"):
        contents = scans.series(volume(labels(case)))
    else:
        turned = volume(labels(case)).as_reoriented([[1, -1], [2, 1], [0, 1]])
        contents = [scans.as_nrrd(turned) if mask.endswith(".nrrd") else turned.to_bytes()] * 5
    return files | {mask.format(case, n): c for n, c in zip(numbers, contents, strict=True)}


def write_series(folder, image="{0}/dicom/{1}.dcm", mask="{0}/masks/{1}.png"):
    for case in CASES:
        scans.write(folder, series_files(image, mask, case))
    return folder


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{0}/DICOM_anon/IMG-{1}.dcm", "{0}/Ground/IMG-{1}.png"),
        ("images/p{0}/1.2.840.{1}", "masks/p{0}/1.2.840.{1}.png"),
        ("images/p{0}_{1}.dcm", "masks/p{0}_{1}_mask.png"),
        ("images/p{0}_{1}.dcm", "labels/p{0}.nii"),
        ("imagesTr/p{0}/study/ct/IM{1}", "labelsTr/p{0}.nrrd"),
        ("p{0}/IM{1}", "p{0}/liver_mask.nii"),
        ("p{0}/scan/{1}.dcm", "p{0}/masks/{1}.dcm"),
    ],
)
def test_a_series_is_one_sample_under_its_masks(tmp_path, image, mask):
    manifest = read(write_series(tmp_path, image, mask))
    assert (manifest.format, len(manifest.samples), manifest.findings) == ("dicom_series", 3, [])
    assert {sample.target.facts.spacing for sample in manifest.samples} == {(2, 1, 4)}
    assert_masks_overlay(manifest)


def test_masks_of_other_names_go_in_order_with_a_finding(tmp_path):
    manifest = read(write_series(tmp_path, mask="{0}/masks/liver_{1:03}.png"))
    assert len(findings(manifest)["slices_matched_by_order"]) == 3
    assert_masks_overlay(manifest)


def test_what_is_not_part_of_a_whole_series_is_named(tmp_path):
    scout = scans.series(nibabel.Nifti1Image(labels(1), np.eye(4)), SeriesInstanceUID="2.25.1")[0]
    scans.write(write_series(tmp_path), {"1/dicom/scout.dcm": scout})
    (tmp_path / "2/masks/11.png").unlink()
    manifest = read(tmp_path)
    left_out = findings(manifest)["unpaired_files"]
    assert (len(left_out), left_out[0]) == (1 + 5 + 4, "1/dicom/scout.dcm")
    assert_masks_overlay(manifest)


def test_a_mask_that_two_series_could_have_goes_to_neither(tmp_path):
    write_series(tmp_path, "{0}/early/{1}.dcm", "{0}/mask.nii")
    scout = scans.dicom(labels(1)[0])
    scans.write(tmp_path, {"1/early/scout.dcm": scout})
    scans.write(tmp_path, series_files("{0}/late/{1}.dcm", "{0}/mask.nii", 2))
    assert [sample.target.pair.mask_name for sample in read(tmp_path).samples] == [
        "1/mask.nii",
        "12/mask.nii",
    ]


def test_chosen_slices_are_images_that_stay_with_their_series(tmp_path):
    for path in write_series(tmp_path).glob("*/*/11.*"):
        path.unlink()
    manifest = read(tmp_path)
    assert len(findings(manifest)["series_read_as_images"]) == len(manifest.samples) == 12
    assert len({(sample.name.split("/")[0], sample.group) for sample in manifest.samples}) == 3
    assert manifest.intensity == (0, 200)


def test_long_series_in_patients_folders_are_not_taken_for_classes(tmp_path):
    long = volume(np.tile(labels(1), 9))
    for case in CASES:
        files = {f"IM{n}": content for n, content in enumerate(scans.series(long))}
        scans.write(tmp_path / f"smith {case}", files | {"mask.nii": long.to_bytes()})
    manifest = read(tmp_path)
    assert (manifest.format, len(manifest.samples), manifest.findings) == ("dicom_series", 3, [])


def test_a_patients_series_stay_together(tmp_path):
    for case in range(4):
        files = series_files("{0}/dicom/{1}", "{0}/mask.nii", case, PatientID=f"p{case % 3}")
        scans.write(tmp_path, files)
    assert [sample.group for sample in read(tmp_path).samples] == ["p0", "p1", "p2", "p0"]


def content_of(values, suffix):
    forms = {
        ".nii": lambda: volume(values).to_bytes(),
        ".nrrd": lambda: scans.as_nrrd(volume(values)),
        ".mha": lambda: b"".join(scans.as_metaimage(volume(values))),
        ".tif": lambda: scans.as_tiff(values.T.astype("u2")),
        ".png": lambda: encoded(Image.fromarray(values.T[2].astype("u2"))),
    }
    return forms[suffix]()


NNUNET = ("imagesTr/c_{0:04}_{1}", "labelsTr/c_{0:04}", ["0000", "0001", "0002"])


@pytest.mark.parametrize(
    ("image", "mask", "channels", "suffix"),
    [
        *((*NNUNET, suffix) for suffix in (".nii", ".nrrd", ".mha", ".tif", ".png")),
        ("B_{0}/B_{0}_{1}", "B_{0}/B_{0}_seg", ["flair", "t1", "t1ce", "t2"], ".nii"),
        ("B-{0}-0/B-{0}-0-{1}", "B-{0}-0/B-{0}-0-seg", ["t2f", "t1n", "t1c", "t2w"], ".nii"),
        ("{0}/{1}", "{0}/mask", ["ADC", "T1", "T2"], ".nrrd"),
    ],
)
def test_a_cases_channel_files_are_one_sample(tmp_path, image, mask, channels, suffix):
    for case in CASES:
        contents = {image.format(case, c): labels(case) * 50 * n for n, c in enumerate(channels, 1)}
        contents[mask.format(case)] = labels(case)
        scans.write(tmp_path, {n + suffix: content_of(v, suffix) for n, v in contents.items()})
    (tmp_path / (image.format(2, channels[1]) + suffix)).unlink()
    manifest = read(tmp_path)
    assert findings(manifest).keys() == {"channels_differ"}
    assert {sample.target.facts.channels for sample in manifest.samples} == {len(channels)}
    assert_masks_overlay(manifest, channel=1)


def test_numbered_frames_with_a_mask_each_are_not_channels(tmp_path):
    for folder in ("images", "masks"):
        scans.write(tmp_path, {f"{folder}/v_{n:04}.png": picture(labels(n).T[0]) for n in range(3)})
    assert [sample.target.facts.is_volume for sample in read(tmp_path).samples] == [False] * 3


def test_stacks_are_volumes_unless_their_masks_have_one_frame(tmp_path):
    for case in CASES:
        stack, masks = content_of(100 * labels(case), ".tif"), content_of(labels(case), ".tif")
        scans.write(tmp_path / "whole", {f"images/{case}.tif": stack, f"masks/{case}.tif": masks})
        first = picture(labels(case).T[0])
        scans.write(tmp_path / "first", {f"images/{case}.tif": stack, f"masks/{case}.png": first})
    whole, first = read(tmp_path / "whole"), read(tmp_path / "first")
    assert (whole.samples[0].shape, whole.findings) == ((5, 10, 12), [])
    assert_masks_overlay(whole)
    assert (first.samples[0].shape, len(findings(first)["several_frames"])) == ((1, 10, 12), 3)


def test_a_detached_headers_data_is_paired_with_it_and_watched_for_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("tercel_core.data.stamps.FINE_TICK", 0)
    for case in CASES:
        for folder, scale in (("images", 100), ("labels", 1)):
            header, data = scans.as_metaimage(volume(scale * labels(case)), f"{case}.raw")
            scans.write(tmp_path / folder, {f"{case}.mhd": header, f"{case}.raw": data})
    before = read(tmp_path)
    assert (len(before.samples), before.findings) == (3, [])
    assert_masks_overlay(before)
    (tmp_path / "labels/1.raw").write_bytes(bytes(len(data)))
    changed = read(tmp_path).samples[0]
    assert changed.target.facts.census.pixels.keys() == {0}
    assert changed.target_digest != before.samples[0].target_digest


def with_legend(folder, legend, extra):
    for case in CASES:
        mask = labels(case)
        mask[-3:] = extra
        files = {f"imagesTr/{case}_0000.nii": labels(case), f"labelsTr/{case}.nii": mask}
        scans.write(folder, {name: content_of(values, ".nii") for name, values in files.items()})
    (folder / "dataset.json").write_text(json.dumps({"labels": {"background": 0, **legend}}))
    return folder


@pytest.mark.parametrize("classes", [None, ["a", "b", "c"]])
@pytest.mark.parametrize("value", [3, 40])
def test_nnunets_ignore_label_is_ignored(tmp_path, classes, value):
    manifest = read(
        with_legend(tmp_path, {"b": 1, "c": 2, "ignore": value}, value), classes=classes
    )
    assert (manifest.classes[1:], manifest.findings) == (["b", "c"], [])
    assert (targets(manifest)[0] == 255).sum() == 3 * 10 * 5


@pytest.mark.parametrize(
    ("regions", "classes"),
    [
        (
            {"all": [1, 2, 3], "core": [2, 3], "rim": 3},
            ["all without core", "core without rim", "rim"],
        ),
        ({"all": [1, 2, 3], "cyst": [2], "mass": 1}, ["mass", "cyst", "all without cyst and mass"]),
        ({"lung": [1, 2], "heart": 3}, ["lung (1)", "lung (2)", "heart"]),
    ],
)
def test_nnunets_regions_are_learnt_as_their_parts(tmp_path, regions, classes):
    manifest = read(with_legend(tmp_path, regions, 3))
    assert manifest.classes[1:] == classes
    assert findings(manifest).keys() == {"regions_as_classes"}


def untrained(**fields):
    usual = {"backbone": "light_unet", "width": 4, "dimensions": 2, "context_slices": 0}
    usual |= {"normalize": "zscore", "spacing": [1, 1], "patch_size": [8, 8], "mask_values": [0, 1]}
    usual |= dict.fromkeys(("plane", "window", "intensity", "image_size", "class_weights"))
    settings = SegmenterSettings(**usual, cross_entropy_weight=1, dice_weight=1, **fields)
    return MaskModel(["a", "b"], settings)


def test_files_are_joined_only_for_a_model_that_needs_them_together():
    slices = list(series_files("{0}/{1}", "mask.nii", 1).items())[:5]
    pictures = [(f"a_000{n}.png", picture(labels(1).T[n])) for n in (1, 0)]
    both = volume(np.stack([labels(1)] * 2, 3)).to_bytes()
    files = [*slices, *pictures, ("b_0000.nii", both), ("b_0001.nii", both)]

    def sizes(model):
        return [len(case.names) for case in model.cases(files)]

    assert sizes(untrained(takes_volumes=False, channels=1)) == [1] * 9
    assert sizes(untrained(takes_volumes=True, channels=1)) == [5, 1, 1, 1, 1]
    model = untrained(takes_volumes=True, channels=2)
    assert sizes(model) == [5, 2, 1, 1]
    given = model.read_case(model.cases(files)[1].source)
    answer = model.answer("a", given, model.infer([given])[0], None)
    assert png_mask(answer.mask_png).shape == (10, 12)
