import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from tercel_core.data.instances import instance_of
from tercel_core.spec.instances import Instance
from tercel_core.spec.review import Decision
from testkit.reference_scores import encoded
from tests.support.layouts import (
    HEIGHT,
    SCENES,
    WIDTH,
    coco,
    each,
    labelme,
    via,
    write,
    yolo_corners,
)
from tests.support.reading import found, read, refusal

TASK = "instance_segmentation"
PHOTOS = each("images/{stem}.jpg")


def masks_of(sample):
    masks = []
    for one in sample.target.boxes:
        masks.append(mask := np.zeros(sample.shape, bool))
        mask[int(one.ymin) : int(one.ymax), int(one.xmin) : int(one.xmax)] = one.window(len(mask))
    return masks


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40)))
def test_run_lengths_are_cocos_both_ways(mask):
    instance = instance_of("a", mask, (0, 0), mask.shape)
    assert instance == Instance.decoded("a", encoded(mask), mask.shape)
    if mask.any():
        left, top, right, bottom = map(int, instance[1:5])
        assert np.array_equal(instance.window(len(mask)), mask[top:bottom, left:right])
        assert instance.area == mask.sum()


@pytest.mark.parametrize("counts", ["0", "9", "o" * 40, "O1", "`0`0"])
def test_run_lengths_that_do_not_fill_their_image_are_no_mask(counts):
    assert Instance.decoded("a", {"size": [4, 4], "counts": counts}, (4, 4)) is None
    rle = {"size": [4, 4], "counts": counts}
    with pytest.raises(ValueError, match="add up to its size"):
        Decision(sample="a", action="accept_box", label="a", box=[0, 0, 1, 1], rle=rle)


@pytest.mark.parametrize(
    "labels",
    [
        {"a.json": coco(lambda s: {"segmentation": [np.ravel(s.corners).tolist()]})},
        {"a.json": coco(lambda s: {"segmentation": encoded(s.mask(1))})},
        each("labels/{stem}.txt", yolo_corners) | {"data.yaml": "names: [bolt, nut]"},
        each("images/{stem}.json", lambda s: labelme(s, "polygon")),
        {"via.json": {s.name: via(s, "polygon") for s in SCENES}},
    ],
    ids=["coco polygons", "coco run lengths", "yolo", "labelme", "via"],
)
def test_each_format_gives_the_same_objects(tmp_path, labels):
    manifest = read(write(tmp_path, PHOTOS | labels), task=TASK)
    samples = {sample.path.stem: sample for sample in manifest.samples}
    for scene in SCENES:
        assert [each[:5] for each in samples[scene.stem].target.boxes] == [scene[1:]]
        assert np.array_equal(masks_of(samples[scene.stem]), [scene.mask() > 0])


def test_outlines_stay_boxes_unless_asked_and_a_finding_names_the_choice(tmp_path):
    labels = {"a.json": coco(lambda s: {"segmentation": encoded(s.mask(1))})}
    (finding,) = [
        f for f in read(write(tmp_path, PHOTOS | labels)).findings if "polygons" in f.code
    ]
    assert f"task to '{TASK}'" in finding.detail


def test_an_objects_parts_are_one_object_and_a_crowd_is_ignored(tmp_path):
    parts = [[0, 0, 4, 0, 4, 4, 0, 4], [8, 0, 12, 0, 12, 4, 8, 4]]
    content = coco(lambda s: {"segmentation": parts, "iscrowd": int(s.stem == "p1")})
    grouped = [
        {"label": "a", "points": np.reshape(p, (4, 2)).tolist(), "group_id": 0} for p in parts
    ]
    of_labelme = each("images/{stem}.json", lambda s: labelme(s, "polygon") | {"shapes": grouped})
    for name, labels in {"coco": {"a.json": content}, "labelme": of_labelme}.items():
        for sample in read(write(tmp_path / name, PHOTOS | labels), task=TASK).samples:
            (only,) = sample.target.boxes
            assert (only.area, only.xmax) == (32, 12)
            assert only.ignored == (name == "coco" and sample.path.stem == "p1")


def touching(scene, values=(1, 2)):
    mask = scene.mask(1).astype("u2") * values[0]
    mask[scene.y1 : scene.y1 + 3, scene.x0 : scene.x1] = values[1]
    return mask


@pytest.mark.parametrize(
    "files",
    [
        PHOTOS | each("masks/{stem}.png", lambda s: touching(s, (300, 7000))),
        each("PNGImages/{stem}.png")
        | each("PedMasks/{stem}_mask.png", lambda s: touching(s).astype("u1"))
        | each("Annotation/{stem}.txt", lambda s: f'Bounding box for object 1 "a" : {s.box}'),
        each("{stem}/images/{stem}.png")
        | each("{stem}/masks/1.png", lambda s: (touching(s) == 1).astype("u1") * 255)
        | each("{stem}/masks/2.png", lambda s: (touching(s) == 2).astype("u1") * 255),
    ],
    ids=["numbered", "a few numbers", "a file for each"],
)
def test_masks_keep_touching_objects_apart(tmp_path, files):
    manifest = read(write(tmp_path, files), task=TASK, classes=["cell"])
    assert (manifest.classes, len(manifest.samples)) == (["cell"], len(SCENES))
    assert all([each.area for each in s.target.boxes] == [60, 30] for s in manifest.samples)


def test_a_plain_mask_gives_its_pieces_and_says_so(tmp_path):
    def apart(scene):
        (mask := scene.mask(255))[-2:, -2:] = 255
        return mask

    folder = write(tmp_path, PHOTOS | each("masks/{stem}.png", apart))
    Image.new("L", (WIDTH + 1, HEIGHT)).save(folder / "masks/p0.png")
    manifest = read(folder, task=TASK)
    assert all([each.area for each in s.target.boxes] == [60, 4] for s in manifest.samples)
    assert found(manifest).keys() >= {"objects_by_pieces", "mask_size_differs"}


def test_boxes_alone_are_refused_with_the_task_that_takes_them(tmp_path):
    labels = {"a.json": coco(lambda s: {"bbox": [*s.box[:2], *s.size]})}
    assert "detection" in refusal(write(tmp_path, PHOTOS | labels), task=TASK).detail
