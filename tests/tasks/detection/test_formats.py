import json
import shutil

import pytest

from tercel_core.errors import InvalidInput
from testkit.drawn_boxes import WRITERS, draw_boxes
from tests.support.boxes import boxes_by_split
from tests.support.masks import findings, read


def edit(path, change):
    path.write_text(change(path.read_text()))


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_format_gives_the_same_targets(tmp_path, format, encoding):
    expected = draw_boxes(tmp_path / "wrapped", format, train=6)
    for path in tmp_path.rglob("*.[txjy]*"):
        path.write_text(path.read_text() + "\n\n", encoding, newline="\r\n")
    manifest = read(tmp_path)
    assert (manifest.format, manifest.findings) == (format, [])
    assert boxes_by_split(manifest) == expected
    assert sorted(manifest.classes) == ["blue", "red"]


@pytest.mark.parametrize("format", WRITERS)
def test_a_missing_image_is_named(tmp_path, format):
    draw_boxes(tmp_path, format, train=4)
    next(tmp_path.rglob("train 1.png")).unlink()
    (missing,) = findings(read(tmp_path))["missing_images"]
    assert "train 1" in missing


def test_bad_boxes_are_dropped_or_clipped_and_counted(tmp_path):
    draw_boxes(tmp_path, "annotation_lines", train=4)
    bad = "5,5,5,9,0 200,5,300,9,0 9,9,2,2,1 -4.5,1.5,99,20,1 1,1,9,9,7"
    edit(
        tmp_path / "2007_train.txt", lambda text: text.replace("train 0.png ", f"train 0.png {bad}")
    )
    manifest = read(tmp_path)
    assert boxes_by_split(manifest)["train"]["train 0"] == [("blue", 0, 1.5, 96, 20)]
    assert {finding.code: (finding.count, finding.samples) for finding in manifest.findings} == {
        "degenerate_boxes": (3, ["JPEGImages/train 0.png"]),
        "clipped_boxes": (1, ["JPEGImages/train 0.png"]),
        "unknown_classes": (1, ["JPEGImages/train 0.png"]),
    }


def test_coco_crowds_unused_categories_and_broken_entries(tmp_path):
    draw_boxes(tmp_path, train=4)
    path = tmp_path / "annotations/instances_train2017.json"
    content = json.loads(path.read_text())
    content["categories"].append({"id": 99, "name": "unused"})
    content["annotations"][0]["iscrowd"] = 1
    content["annotations"][-1]["bbox"] = [1, 2]
    content["images"][0] |= {"width": 64, "height": 96}
    path.write_text(json.dumps(content))
    manifest = read(tmp_path)
    assert manifest.of("train")[1].target.boxes[0].ignored
    assert findings(manifest) == {
        "unreadable_annotations": ["annotations/instances_train2017.json: train 3.png"],
        "stated_size_differs": ["JPEGImages/train 0.png"],
        "empty_classes": ["unused"],
    }
    path.write_text(json.dumps(content)[:-9])
    with pytest.raises(InvalidInput, match="not valid COCO JSON"):
        read(tmp_path)


def test_voc_difficult_entities_and_no_lists(tmp_path):
    draw_boxes(tmp_path, "voc", train=4)
    shutil.rmtree(tmp_path / "ImageSets")
    edit(
        tmp_path / "Annotations/test 1.xml",
        lambda t: t.replace("<name>", "<difficult>1</difficult><name>"),
    )
    edit(tmp_path / "Annotations/val 1.xml", lambda t: '<!DOCTYPE a [<!ENTITY e "x">]>' + t)
    manifest = read(tmp_path)
    assert all(box.ignored for box in manifest.samples[1].target.boxes)
    assert findings(manifest) == {"unreadable_annotations": ["Annotations/val 1.xml"]}
    assert {sample.split for sample in manifest.samples} == {None}


def test_yolo_polygons_pixels_absent_files_and_names_that_yaml_would_change(tmp_path):
    draw_boxes(tmp_path, "yolo", train=4)
    (tmp_path / "data.yaml").write_text("train: /home/x/train/images\nnames:\n  1: no\n  0: 1.0x\n")
    (tmp_path / "train/labels/train 0.txt").write_text("1 0.25 0.25 0.5 0.25 0.5 0.5")
    (tmp_path / "train/labels/train 1.txt").write_text("0 40 30 10 10")
    (tmp_path / "train/labels/train 2.txt").unlink()
    manifest = read(tmp_path)
    train = boxes_by_split(manifest)["train"]
    assert (train["train 0"], train["train 2"]) == ([("no", 24, 16, 48, 32)], [])
    assert findings(manifest) == {
        "unreadable_annotations": ["train/labels/train 1.txt"],
        "polygons_as_boxes": ["train/labels/train 0.txt"],
        "no_label_file": ["train/images/train 2.png"],
        "misdirected_paths": ["train: '/home/x/train/images'"],
    }


def test_the_class_list_selects_or_names(tmp_path):
    draw_boxes(tmp_path, "yolo", train=4)
    assert read(tmp_path, classes=["blue"]).classes == ["blue"]
    (tmp_path / "data.yaml").unlink()
    assert read(tmp_path).classes == ["0", "1"]
    assert read(tmp_path, classes=["car", "bus"]).classes == ["car", "bus"]


@pytest.mark.parametrize(
    ("hazy", "clean"), [("FOG", "JPEGImages"), ("JPEGImages", "JPEGImages_clean")]
)
def test_hazy_and_clean_images_are_paired_by_name_not_by_position(tmp_path, hazy, clean):
    draw_boxes(tmp_path, "voc", train=4)
    shutil.copytree(tmp_path / "JPEGImages", tmp_path / ({hazy, clean} - {"JPEGImages"}).pop())
    (tmp_path / clean / "test 0.png").unlink()
    manifest = read(tmp_path)
    assert findings(manifest) == {"unpaired_hazy_files": [f"{hazy}/test 0.png"]}
    for sample in manifest.samples[1:]:
        assert (sample.path.parent.name, sample.target.clean) == (
            hazy,
            tmp_path / clean / sample.path.name,
        )


@pytest.mark.parametrize(
    ("name", "counts", "classes", "flaws"),
    [
        ("bccd", (205, 87, 72), 3, {"overlapping_lists": 1, "degenerate_boxes": 2}),
        ("aquarium", (448, 127, 63), 7, {"misdirected_paths": 2, "degenerate_boxes": 2}),
    ],
)
def test_the_real_sets_are_read_with_their_flaws(real_data, name, counts, classes, flaws):
    manifest = read(real_data / name)
    assert (tuple(manifest.counts().values()), len(manifest.classes)) == (counts, classes)
    assert flaws.items() <= {finding.code: finding.count for finding in manifest.findings}.items()
