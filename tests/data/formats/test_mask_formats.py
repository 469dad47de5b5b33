import numpy as np
import pytest

from tercel_core.context import RunContext
from tercel_core.runs.evaluate import evaluate
from tercel_core.runs.train import train
from tests.support.damage import noticed_damage
from tests.support.layouts import (
    CLASSES,
    SCENES,
    Scene,
    each,
    labelme,
    run_lengths,
    side_of,
    table,
    write,
)
from tests.support.masks import mask_spec, targets
from tests.support.reading import found, read, refusal

COLOURS = np.array([(0, 0, 0), (250, 50, 83), (50, 183, 250)], "u1")
NAMED, NUMBERED = ["background", *CLASSES], ["background", "class_1", "class_2"]
ONE = ["background", "object"]
SIDES = ("train", "val", "test")


def white(scene):
    return scene.mask(255)


def half(which):
    return lambda s: s._replace(**{which: s.x0 + 4}).mask(255)


def runs(header, row, order="F"):
    rows = [row(s, run_lengths(s.mask(), order)) for s in SCENES]
    return each("train_images/{stem}.jpg") | {"train.csv": table(header, rows)}


LAYOUTS = {
    "mask_folders in camel case": (
        each("PNGImages/{stem}.png") | each("PedMasks/{stem}_mask.png", Scene.mask),
        NUMBERED,
    ),
    "mask_twins jpg": (
        each("{label}/Imgs/{stem}.jpg") | each("{label}/Imgs/{stem}.png", white),
        ["background", "class_1"],
    ),
    "mask_twins bmp": (each("{stem}.bmp") | each("{stem}.png", Scene.mask), NUMBERED),
    "voc_masks": (
        each("JPEGImages/{stem}.jpg")
        | each("SegmentationClass/{stem}.png", lambda s: COLOURS[s.mask()])
        | each("SegmentationObject/{stem}.png", white)
        | {"labelmap.txt": "# label:color\nbolt:250,50,83::\nbackground:0,0,0::\nnut:50,183,250::"}
        | {
            f"ImageSets/Segmentation/{side}.txt": "\n".join(
                s.stem for s in SCENES if side_of(s) == side
            )
            for side in SIDES
        },
        NAMED,
    ),
    "roboflow_masks": (
        each("{side}/{stem}.jpg")
        | each("{side}/{stem}_mask.png", Scene.mask)
        | each(
            "{side}/_classes.csv", lambda _: "Pixel Value, Class\n0, background\n1, bolt\n2, nut"
        ),
        NAMED,
    ),
    "cityscapes": (
        each("leftImg8bit/{side}/ulm/{stem}_leftImg8bit.png")
        | each(
            "gtFine/{side}/ulm/{stem}_gtFine_labelIds.png",
            lambda s: np.uint8([7, 24, 26])[s.mask()],
        )
        | each("gtFine/{side}/ulm/{stem}_gtFine_color.png", lambda s: COLOURS[s.mask()])
        | each("gtFine/{side}/ulm/{stem}_gtFine_polygons.json", lambda s: {"objects": [s.corners]}),
        NUMBERED,
    ),
    "object_masks in a folder for each case": (
        each("{stem}/images/{stem}.png")
        | each("{stem}/masks/{n}7.png", half("x0"))
        | each("{stem}/masks/{n}9.png", half("x1")),
        ONE,
    ),
    "object_masks by number": (
        each("{stem}.png")
        | each("{stem}_mask.png", half("x0"))
        | each("{stem}_mask_1.png", half("x1")),
        ONE,
    ),
    "run_lengths": (
        runs("ImageId,ClassId,EncodedPixels", lambda s, r: (s.name, s.label, r)),
        NAMED,
    ),
    "run_lengths with one cell for both": (
        runs("Image_Label,EncodedPixels", lambda s, r: (f"{s.name}_{s.label}", r)),
        NAMED,
    ),
    "run_lengths_by_row": (runs("id,annotation", lambda s, r: (s.stem, r), "C"), ONE),
}


def masks_by_scene(manifest):
    stems = [sample.path.stem.removesuffix("_leftImg8bit") for sample in manifest.samples]
    masks = dict(zip(stems, targets(manifest), strict=True))
    return np.concatenate([masks[scene.stem] for scene in SCENES])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_masks_are_read_as_they_were_drawn(tmp_path, layout):
    files, classes = LAYOUTS[layout]
    manifest = read(write(tmp_path, files))
    assert (manifest.format, manifest.classes) == (layout.split()[0], classes)
    assert [*found(manifest)] == ["objects_merged"] * layout.startswith("object_masks")
    expected = [scene.mask(None if classes[2:] else 1) for scene in SCENES]
    assert np.array_equal(masks_by_scene(manifest), expected)
    if layout in ("voc_masks", "roboflow_masks", "cityscapes"):
        sides = {s.path.stem.partition("_")[0]: s.split for s in manifest.samples}
        assert sides == {scene.stem: side_of(scene) for scene in SCENES}


def test_a_segmenter_learns_from_outlines_and_is_scored_on_them(tmp_path):
    outlines = each("{stem}.json", lambda scene: labelme(scene, "polygon"))
    data = write(tmp_path / "data", each("{stem}.jpg") | outlines)
    trained = train(
        mask_spec(data, train={"epochs": 1}), RunContext(tmp_path / "run", exports=False)
    )
    spec = {"kind": "evaluate", "model": "any", "dataset": {"path": str(data)}, "split": "all"}
    scores = evaluate(spec, trained.bundle, RunContext(tmp_path / "scoring")).scores
    assert list(scores["per_class"]) == CLASSES


def numbered(scene):
    mask = np.zeros_like(scene.mask(), "u2")
    for number in range(1, 2 + SCENES.index(scene) % 5):
        mask[4:9, 5 * number : 5 * number + 4] = number
    return mask


def test_numbered_objects_are_no_classes(tmp_path):
    write(tmp_path, each("images/{stem}.png") | each("masks/{stem}.png", numbered))
    assert "objects_numbered" in found(read(tmp_path))
    merged = read(tmp_path, task="segmentation")
    assert np.array_equal(masks_by_scene(merged), [numbered(scene) > 0 for scene in SCENES])
    assert "objects_merged" in found(merged)
    forced = read(tmp_path, format="mask_folders")
    assert (len(forced.classes), "doubtful_layout" in found(forced)) == (6, True)


def test_masks_under_unknown_names_are_offered_and_not_taken_for_a_class(tmp_path):
    write(tmp_path, each("Bilder/{stem}.png") | each("Umrisse/{stem}.png", white))
    assert "dataset.format 'mask_twins'" in refusal(tmp_path).detail
    assert len(read(tmp_path, format="mask_twins").samples) == len(SCENES)


def test_two_copies_of_each_photo_are_no_masks(tmp_path):
    write(tmp_path, each("{label}/{stem}.jpg") | each("{label}/{stem}.png"))
    assert read(tmp_path).classes == CLASSES


def test_bad_runs_leave_out_their_image_and_unlisted_images_are_empty(tmp_path):
    rows = [(s.name, run_lengths(s.mask())) for s in SCENES[3:]]
    rows += [("p0.jpg", "9 4 2 3"), ("p1.jpg", "700 400")]
    files = each("images/{stem}.jpg") | {"a.csv": table("id,rle", rows)}
    findings = found(read(write(tmp_path, files)))
    assert findings["unreadable_annotations"] == ["a.csv: p0.jpg"]
    assert findings["mask_size_differs"] == ["images/p1.jpg"]
    assert findings["no_label_file"] == ["images/p2.jpg"]


@pytest.mark.parametrize("layout", ["voc_masks", "roboflow_masks", "run_lengths"])
def test_damage_gives_a_manifest_or_our_error(tmp_path, layout):
    assert noticed_damage(write(tmp_path, LAYOUTS[layout][0]), layout)
