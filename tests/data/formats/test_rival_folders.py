import numpy as np
import pytest

from tests.support.layouts import SCENES, Scene, each, side_of, write
from tests.support.masks import targets
from tests.support.reading import found, read, refusal


def vessels(scene):
    return scene.mask(255)


def field_of_view(scene):
    return scene._replace(x0=1, y0=1, x1=30, y1=22).mask(255)


# The images, the true masks, their folder's name, and the other masks.
LAYOUTS = {
    "the other folder is the one named as masks": (
        "{side}/images/{n}_{side}.tif",
        "{side}/1st_manual/{n}_manual1.gif",
        "1st_manual",
        "{side}/mask/{n}_{side}_mask.gif",
    ),
    "both are named as masks": ("images/{stem}.jpg", "gt/{stem}.png", "gt", "mask/{stem}.png"),
    "one has a further word": (
        "images/{side}/{stem}.jpg",
        "vessel_labels/{side}/{stem}.png",
        "vessel_labels",
        "masks/{side}/{stem}.png",
    ),
    "both are in one folder": (
        "photos/{stem}.jpg",
        "annotations/manual/{stem}.png",
        "manual",
        "annotations/fov/{stem}.png",
    ),
}


def written(folder, layout):
    images, truths, _, others = LAYOUTS[layout]
    return write(folder, each(images) | each(truths, vessels) | each(others, field_of_view))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_two_folders_of_masks_are_refused_until_one_is_chosen(tmp_path, layout):
    images, _, name, _ = LAYOUTS[layout]
    for task in (None, "segmentation"):
        refused = refusal(written(tmp_path, layout), task=task)
        assert refused.code == "ambiguous_layout"
        assert f"'{name}'" in refused.detail
        assert "dataset.mask_folder " in refused.detail
    manifest = read(tmp_path, mask_folder=name)
    assert (manifest.format, found(manifest)) == ("mask_folders", {})
    scenes = dict(zip(each(images), SCENES, strict=True))
    assert len(manifest.samples) == len(scenes)
    for sample, mask in zip(manifest.samples, targets(manifest), strict=True):
        assert np.array_equal(mask[0], scenes[sample.name].mask(1))
        assert "{side}" not in images or sample.split == side_of(scenes[sample.name])


@pytest.mark.parametrize("format", ["mask_folders", "first_match"])
def test_a_stored_format_reads_the_same_masks_and_says_what_else_there_is(tmp_path, format):
    manifest = read(written(tmp_path, next(iter(LAYOUTS))), format=format)
    assert all(mask.mean() > 0.7 for mask in targets(manifest))
    assert "several_mask_folders" in found(manifest)


@pytest.mark.parametrize(
    ("folder", "content"),
    [
        ("SegmentationObject", field_of_view),
        ("annotations_instance", field_of_view),
        ("coloured", lambda scene: np.uint8([(0, 0, 0), (250, 50, 83)])[scene.mask(1)]),
        ("depth", Scene.photo),
    ],
)
def test_objects_copies_and_photos_are_no_rivals(tmp_path, folder, content):
    files = each("JPEGImages/{stem}.jpg") | each("SegmentationClass/{stem}.png", vessels)
    manifest = read(write(tmp_path, files | each(folder + "/{stem}.png", content)))
    assert {s.target.pair.mask.parent.name for s in manifest.samples} == {"SegmentationClass"}


def test_a_wrong_choice_is_explained(tmp_path):
    written(tmp_path, next(iter(LAYOUTS)))
    assert "Did you mean '1st_manual'" in refusal(tmp_path, mask_folder="1st_manuel").detail
    assert "drop format" in refusal(tmp_path, mask_folder="mask", format="coco").detail
