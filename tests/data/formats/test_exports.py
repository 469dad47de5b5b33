"""What labelling tools export is read as it was drawn."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from scipy.spatial import Delaunay

from tercel_core.data.decoding.regions import Drawing, Outline
from tests.support import layouts as to
from tests.support.damage import noticed_damage
from tests.support.layouts import CLASSES, SCENES, each, table, write
from tests.support.masks import targets
from tests.support.reading import found, read, refusal

PHOTOS = each("images/{stem}.jpg")
NAMES = {"data.yaml": "names: [bolt, nut]"}
VIA_COLUMNS = "filename,file_size,file_attributes,region_shape_attributes,region_attributes"


def via_row(scene):
    (region,) = to.via(scene, "rect")["regions"]
    return [scene.name, 1, "{}", *map(json.dumps, region.values())]


def via_1(scene):
    entry = to.via(scene, "polygon")
    return entry | {"regions": {"0": entry["regions"][0]}}


def cvat_polygon(s):
    return f'<polygon label="{s.label}" points="{";".join(f"{x},{y}" for x, y in s.corners)}"/>'


def cvat_mask(s):
    width, height = s.size[0] + 1, s.size[1]
    runs = to.alternating(s.mask()[s.y0 : s.y1, s.x0 - 1 : s.x1].ravel())
    where = f'left="{s.x0 - 1}" top="{s.y0}" width="{width}" height="{height}"'
    return f'<mask label="{s.label}" rle="{", ".join(map(str, runs))}" {where}/>'


def studio_min(scene):
    label = [to.studio_value(scene, "rectanglelabels") | to.STUDIO_SIZE]
    return {"image": f"/data/local-files/?d=a%20b/{scene.name}", "id": 1, "label": label}


def packed_runs(scene):
    coded = coco_mask.encode(np.asfortranarray(scene.mask(1)))
    return {"segmentation": coded | {"counts": coded["counts"].decode()}}


def studio(kind):
    return {"project.json": [to.studio_task(scene, kind) for scene in SCENES]}


BOXES = {
    "labelme": each("images/{stem}.json", lambda s: to.labelme(s, "rectangle")),
    "via 2": {"via.json": {s.name: to.via(s, "rect") for s in SCENES}},
    "via project": {"a.json": {"_via_img_metadata": {s.name: to.via(s, "rect") for s in SCENES}}},
    "via csv": {"via.csv": table(VIA_COLUMNS, map(via_row, SCENES))},
    "cvat": {"annotations.xml": to.cvat(to.cvat_box)},
    "label_studio": studio("rectanglelabels"),
    "label_studio min": {"min.json": [studio_min(scene) for scene in SCENES]},
    "label_studio csv": {
        "project.csv": table(
            "annotation_id,id,image,label,lead_time",
            [[1, 1, to.studio_address(s), json.dumps(studio_min(s)["label"]), 2.5] for s in SCENES],
        )
    },
}
OUTLINES = {
    "labelme": each("json/{stem}.json", lambda s: to.labelme(s, "polygon")),
    "via 1": {"via_region_data.json": {s.name: via_1(s) for s in SCENES}},
    "cvat polygons": {"annotations.xml": to.cvat(cvat_polygon)},
    "cvat masks": {"annotations.xml": to.cvat(cvat_mask)},
    "label_studio polygons": studio("polygonlabels"),
    "label_studio brush": studio("brushlabels"),
}
EITHER = {
    "coco polygons": {
        "a.json": to.coco(lambda s: {"segmentation": [np.ravel(s.corners).tolist()]})
    },
    "coco runs": {"a.json": to.coco(packed_runs)},
    "yolo": each("labels/{stem}.txt", to.yolo_corners) | NAMES,
}
TAGS = {
    "labelme": each(
        "images/{stem}.json",
        lambda s: {"flags": {c: c == s.label for c in CLASSES}, "shapes": [], "imagePath": s.name},
    ),
    "cvat": {"annotations.xml": to.cvat(lambda s: f'<tag label="{s.label}"/>')},
    "label_studio": studio("choices"),
    "label_studio csv": {
        "project.csv": table(
            "annotation_id,annotator,choice,id,image,lead_time",
            [[n, 1, s.label, n, to.studio_address(s), 2.5] for n, s in enumerate(SCENES, 1)],
        )
    },
}


def boxes(manifest):
    return {s.path.stem: [tuple(box[:5]) for box in s.target.boxes] for s in manifest.samples}


def assert_boxes(manifest):
    assert boxes(manifest) == {scene.stem: [scene[1:]] for scene in SCENES}


def assert_masks(manifest):
    assert manifest.classes == ["background", *CLASSES]
    masks = dict(zip((s.path.stem for s in manifest.samples), targets(manifest), strict=True))
    assert np.array_equal([masks[s.stem][0] for s in SCENES], [s.mask() for s in SCENES])


@pytest.mark.parametrize("export", BOXES)
def test_boxes_are_read_for_detection(tmp_path, export):
    manifest = read(write(tmp_path, PHOTOS | BOXES[export]))
    assert (manifest.format, list(found(manifest))) == (export.split()[0], ["rare_classes"])
    assert_boxes(manifest)


@pytest.mark.parametrize("export", OUTLINES)
def test_outlines_are_masks_unless_boxes_are_asked_for(tmp_path, export):
    manifest = read(write(tmp_path, PHOTOS | OUTLINES[export]))
    assert (manifest.format, manifest.findings) == (export.split()[0], [])
    assert_masks(manifest)
    assert_boxes(read(tmp_path, task="detection"))


@pytest.mark.parametrize("export", EITHER)
def test_coco_and_yolo_outlines_are_boxes_unless_masks_are_asked_for(tmp_path, export):
    assert_boxes(read(write(tmp_path, PHOTOS | EITHER[export])))
    assert_masks(read(tmp_path, task="segmentation"))


@pytest.mark.parametrize("export", TAGS)
def test_tags_are_classes(tmp_path, export):
    manifest = read(write(tmp_path, PHOTOS | TAGS[export]))
    assert {s.path.stem: s.target for s in manifest.samples} == {s.stem: s.label for s in SCENES}


def test_boxes_become_masks_only_with_a_finding_or_not_at_all(tmp_path):
    drawn = read(write(tmp_path / "a", PHOTOS | BOXES["cvat"]), task="segmentation")
    assert "boxes_as_masks" in found(drawn)
    write(tmp_path / "b", PHOTOS | {"a.json": to.coco(to.coco_box)})
    assert "no outline" in refusal(tmp_path / "b", task="segmentation", format="coco").detail


def test_rotated_boxes_become_the_boxes_around_them(tmp_path):
    studio_tasks = studio("rectanglelabels")
    for task in studio_tasks["project.json"]:
        task["annotations"][0]["result"][0]["value"]["rotation"] = 90
    turned = {"attributes": {"rotation": 90.0}}
    exports = [
        # The first two turn about the middle, and Label Studio about the top left corner.
        ({"a.json": to.coco(lambda s: to.coco_box(s) | turned)}, (10, 3, 16, 13)),
        ({"a.xml": to.cvat(lambda s: to.cvat_box(s, 'rotation="90"'))}, (10, 3, 16, 13)),
        (studio_tasks, (2, 5, 8, 15)),
    ]
    for number, (files, corners) in enumerate(exports):
        assert SCENES[6].box == (8, 5, 18, 11)
        assert boxes(read(write(tmp_path / str(number), PHOTOS | files)))["p6"] == [
            ("bolt", *corners)
        ]


@pytest.mark.parametrize(
    ("points", "shape"),
    [
        (" 0.1 0.2 2" * 17, "kpt_shape: [17, 3]"),
        (" 0.1 0.2" * 4, "kpt_shape: [4, 2]"),
        (" .1 .2 2" * 2, ""),
    ],
)
def test_yolo_poses_give_their_boxes_and_a_finding(tmp_path, points, shape):
    labels = each("labels/{stem}.txt", lambda scene: to.yolo(scene, points))
    manifest = read(write(tmp_path, PHOTOS | labels | {"data.yaml": f"names: {CLASSES}\n{shape}"}))
    assert_boxes(manifest)
    assert len(found(manifest)["keypoints_not_used"]) == len(SCENES)


def test_cvat_tracks_label_the_frames_that_show_them(tmp_path):
    shapes = "".join(to.cvat_box(s, f'frame="{n}" outside="0"') for n, s in enumerate(SCENES))
    gone = to.cvat_box(SCENES[0], 'frame="1" outside="1"')
    xml = f'<annotations><meta/><track id="0" label="car">{shapes}{gone}</track></annotations>'
    manifest = read(write(tmp_path, each("images/frame_{n:06d}.PNG") | {"annotations.xml": xml}))
    assert boxes(manifest)["frame_000001"] == [("car", *SCENES[1].box)]


def test_points_and_broken_files_are_counted(tmp_path):
    point = {"label": "tip", "points": [[1, 1]], "shape_type": "point"}
    with_point = to.labelme(SCENES[0], "rectangle")
    with_point["shapes"].append(point)
    broken = {"images/p0.json": with_point, "images/p1.json": '{"imagePath": "", "shapes": [{'}
    findings = found(read(write(tmp_path, PHOTOS | BOXES["labelme"] | broken)))
    assert findings["unused_shapes"] == ["images/p0.jpg"]
    assert findings["unreadable_annotations"] == ["images/p1.json"]


def test_classes_that_were_typed_in_two_ways_are_named(tmp_path):
    typed = {"images/p0.json": to.labelme(SCENES[0]._replace(label="Bolt"), "rectangle")}
    manifest = read(write(tmp_path, PHOTOS | BOXES["labelme"] | typed))
    assert found(manifest)["similar_classes"] == ["Bolt", "bolt"]


def test_via_asks_which_attribute_is_the_class(tmp_path):
    entries = {s.name: to.via(s, "rect") for s in SCENES}
    for entry in entries.values():
        entry["regions"][0]["region_attributes"]["light"] = "day"
    write(tmp_path, PHOTOS | {"via.json": entries})
    assert "kind, light. Name it in dataset.label_column" in refusal(tmp_path).detail
    assert_boxes(read(tmp_path, label_column="kind"))


def test_drawn_masks_are_checked_again_when_a_new_class_renumbers_them(tmp_path):
    data = write(tmp_path / "data", PHOTOS | OUTLINES["labelme"])
    before = read(data, tmp_path / "cache")
    write(data, {"json/p0.json": to.labelme(SCENES[0]._replace(label="anchor"), "polygon")})
    after = read(data, tmp_path / "cache")
    assert after.classes == ["background", "anchor", *CLASSES]
    # Its own file is as it was, and its class now has another number.
    assert [set(m.samples[1].target.facts.census.pixels) for m in (before, after)] == [
        {0, 2},
        {0, 3},
    ]


def test_a_polygon_has_the_pixels_whose_centres_are_inside():
    rng, centres = np.random.default_rng(0), np.indices((20, 30))[::-1].reshape(2, -1).T + 0.5
    for _ in range(20):
        points = rng.uniform(-5, 35, (3, 2))
        drawn = Drawing((), ((1, Outline.of(points)),)).codes((20, 30))
        assert np.array_equal(drawn.ravel(), Delaunay(points).find_simplex(centres) >= 0)


DESCRIBED = {
    f"{name} ({n})": files
    for n, group in enumerate((BOXES, OUTLINES, EITHER))
    for name, files in group.items()
}


@pytest.mark.parametrize("export", DESCRIBED)
def test_damage_gives_a_manifest_or_our_error(tmp_path, export):
    assert noticed_damage(write(tmp_path, PHOTOS | DESCRIBED[export]), export)
