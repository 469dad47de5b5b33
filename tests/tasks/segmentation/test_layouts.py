import json
from pathlib import Path

import numpy as np
import pytest

from tercel_core.data.readers.choice import Layout
from tercel_core.data.readers.masks.mask_folders import read_mask_folders
from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec
from testkit.drawn_masks import as_synapse, draw_images, draw_volumes, save_image, save_volume
from tests.support.masks import findings, read, targets


def files(*names):
    return [File(Path(name), tuple(name.split("/"))) for name in sorted(names)]


def task_of(found):
    return Layout.of(found, DatasetSpec(path=".")).choose().task


@pytest.mark.parametrize(
    ("image", "mask", "split"),
    [
        ("images/{}.JPG", "masks/{}.png", None),
        ("road masks/v2/img/a {}.jpg", "road masks/v2/Ground Truth/a {}_mask.png", None),
        ("cells/{}.tif", "cells/{}-seg.tif", None),
        ("valid/images/{}.jpg", "valid/labels/{}.png", "val"),
        ("images/train/{}.jpg", "annotations/train/{}.png", "train"),
        ("test_images/{}.jpg", "test_masks/{}.png", "test"),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png", None),
        ("imagesTr/liver_{}.nii.gz", "labelsTr/liver_{}.nii.gz", "train"),
        ("imagesTr/liver_{}_0000.nii.gz", "labelsTr/liver_{}.nii.gz", "train"),
        ("img/img000{}.nii.gz", "label/label000{}.nii", None),
        ("case_{}/imaging.nii.gz", "case_{}/segmentation.nii.gz", None),
        ("volume-{}.nii", "segmentation-{}.nii", None),
    ],
)
def test_images_find_their_masks(image, mask, split):
    found = files(
        *(pattern.format(n) for n in (1, 2, 12) for pattern in (image, mask)), "README.md"
    )
    manifest = read_mask_folders(found)
    pairs = {sample.name: (sample.target.mask_name, sample.split) for sample in manifest.samples}
    assert pairs == {image.format(n): (mask.format(n), split) for n in (1, 2, 12)}
    assert (task_of(found), manifest.findings) == ("segmentation", [])


@pytest.mark.parametrize("classes", [("mask", "no_mask"), ("with_mask", "bare"), ("cat", "dog")])
def test_class_folders_are_not_taken_for_masks(classes):
    found = files(*(f"{name}/{n}.jpg" for name in classes for n in range(3)))
    assert task_of(found) == "classification"


def test_unpaired_files_are_named_and_slices_grouped_by_patient():
    paired = [f"{folder}/p7_slice{n}.png" for folder in ("images", "masks") for n in (1, 2)]
    manifest = read_mask_folders(files(*paired, "images/a.png", "masks/b.png"))
    assert findings(manifest) == {"unpaired_files": ["images/a.png", "masks/b.png"]}
    assert [sample.group for sample in manifest.samples] == ["p7", "p7"]


@pytest.mark.parametrize(
    "labels", [{"0": "air", "1": "liver", "2": "tumour"}, {"air": 0, "tumour": 2, "liver": 1}]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_dataset_json_names_the_classes_unless_the_spec_does(tmp_path, labels, encoding):
    (draw_volumes(tmp_path, 2) / "dataset.json").write_text(
        json.dumps({"labels": labels}), encoding
    )
    assert read(tmp_path).classes == ["air", "liver", "tumour"]
    assert read(tmp_path, classes=["a", "b", "c"]).classes == ["a", "b", "c"]


@pytest.mark.parametrize("content", ["{", '{"labels": []}', '{"labels": {"whole": []}}'])
def test_an_unusable_dataset_json_is_named(tmp_path, content):
    (draw_volumes(tmp_path, 1) / "dataset.json").write_text(content)
    with pytest.raises(InvalidInput, match=r"dataset\.json cannot be used"):
        read(tmp_path)


def test_nnunet_channel_files_make_one_sample(tmp_path):
    for channel in range(2):
        save_volume(tmp_path / f"imagesTr/a_000{channel}.nii.gz", np.full((4, 4, 4), channel, "f4"))
    save_volume(tmp_path / "labelsTr/a.nii.gz", np.ones((4, 4, 4), "u1"))
    (sample,) = read(tmp_path).samples
    assert (sample.target.facts.channels, sample.shape) == (2, (4, 4, 4))


def test_synapse_slices_are_joined_into_the_volumes_that_they_came_from(tmp_path):
    source = draw_volumes(tmp_path / "nifti", 7)
    manifest = read(as_synapse(source, tmp_path / "synapse"))
    assert manifest.counts() == {"train": 6, "val": 0, "test": 1}
    assert {sample.shape for sample in manifest.samples} == {(16, 20, 24)}
    per_slice = [
        [(m == 1).sum((1, 2)).tolist() for m in targets(x)] for x in (manifest, read(source))
    ]
    assert sorted(per_slice[0]) == sorted(per_slice[1])


def test_synapse_lists_decide_and_what_they_miss_is_named(tmp_path):
    folder = as_synapse(draw_volumes(tmp_path / "nifti", 7), tmp_path / "synapse")
    first, *others = (folder / "lists/train.txt").read_text().split()
    lines = [f"C:\\data\\{name.upper()}.npz " for name in others] + ["", "case9999_slice000"]
    (folder / "lists/train.txt").write_text("\r\n".join(lines), "utf-8-sig")
    assert findings(read(folder)) == {
        "unlisted_files": [f"train_npz/{first}.npz"],
        "missing_files": ["case9999_slice000"],
    }


def test_masks_of_another_size_and_labels_past_the_list_are_named(tmp_path):
    draw_images(tmp_path, 8)
    save_image(tmp_path / "masks/0.png", np.zeros((5, 6), "u1"))
    save_image(tmp_path / "masks/1.png", np.full((32, 40), 7, "u1"))
    manifest = read(tmp_path, classes=["ground", "a", "b"])
    assert findings(manifest) == {
        "mask_size_differs": ["images/0.png"],
        "labels_past_classes": ["masks/1.png"],
    }
    assert "masks/0.png, the mask is 6 x 5 and the image 40 x 32" in manifest.findings[0].detail
    with pytest.raises(InvalidInput, match=r"labels \(2, 7\) past the list of 2 classes: masks/1"):
        read(tmp_path, classes=["ground", "a"])


def test_images_beside_volumes_are_refused(tmp_path):
    with pytest.raises(InvalidInput, match="mixes"):
        read(draw_volumes(draw_images(tmp_path, 1), 1))


def test_the_hippocampus_set_has_260_pairs_and_three_strays(real_data):
    manifest = read(real_data / "msd-hippocampus")
    assert (len(manifest.samples), len(manifest.classes)) == (260, 3)
    assert [(finding.code, finding.count) for finding in manifest.findings] == [
        ("unpaired_files", 3)
    ]
