"""Layouts of tools and public data sets that have no reader. None is misread in silence."""

import json

import numpy as np
import pytest

from tests.support import layouts as to
from tests.support.layouts import CLASSES, SCENES, each, side_of, table, write
from tests.support.reading import found, read, refusal

# Folders that could pass for classes, so that only the annotations give the layout away.
AT_SITES = {f"{('north', 'south')[n < 6]}/{s.name}": s.photo() for n, s in enumerate(SCENES)}


def lines(line):
    return "".join(f"{line(scene)}\n" for scene in SCENES)


def sized(s):
    return {"x": s.x0, "y": s.y0, "width": s.size[0], "height": s.size[1]}


def supervisely(s):
    shape = {
        "classTitle": s.label,
        "geometryType": "rectangle",
        "points": {"exterior": s.corners[::2]},
    }
    return {"size": {"height": 24, "width": 32}, "tags": [], "objects": [shape]}


def darwin(s):
    return {"item": {"name": s.name}, "annotations": [{"name": s.label, "bounding_box": sized(s)}]}


def labelbox(s):
    objects = [
        {"name": s.label, "bounding_box": {"top": s.y0, "left": s.x0, "height": 6, "width": 9}}
    ]
    labels = [{"annotations": {"objects": objects}}]
    return json.dumps({"data_row": {"external_id": s.name}, "projects": {"a": {"labels": labels}}})


def datumaro(s):
    return {"id": s.stem, "annotations": [{"type": "bbox", "label_id": 0, "bbox": list(s.box)}]}


def coloured(s):
    return np.array([(0, 0, 0), (10, 20, 1), (30, 40, 2)], "u1")[s.mask()]


def sagemaker_line(name):
    box = {"class_id": 0, "left": 1, "top": 2, "width": 9, "height": 9}
    return json.dumps({"source-ref": f"s3://photos/{name}", "job": {"annotations": [box]}})


REFUSED = {
    "Supervisely": each("{label}s/img/{stem}.jpg")
    | each("{label}s/ann/{stem}.jpg.json", supervisely)
    | {"meta.json": {"classes": [{"title": name} for name in CLASSES]}},
    "Darwin": AT_SITES | each("releases/latest/annotations/{stem}.json", darwin),
    "Labelbox": AT_SITES | {"export-result.ndjson": lines(labelbox)},
    "Create ML": AT_SITES
    | {
        "a.json": [
            {"image": s.name, "annotations": [{"label": s.label, "coordinates": sized(s)}]}
            for s in SCENES
        ]
    },
    "Datumaro": AT_SITES | {"annotations/default.json": {"items": list(map(datumaro, SCENES))}},
    "TensorFlow CSV": AT_SITES
    | {"a.csv": table("filename,class,xmin,ymin,xmax,ymax", [(s.name, *s[1:]) for s in SCENES])},
    "RetinaNet CSV": each("{side}/{stem}.jpg")
    | {"a.csv": lines(lambda s: f"{s.name},{s.x0},{s.y0},{s.x1},{s.y1},{s.label}")},
    "Open Images": each("{side}/data/{stem}.jpg")
    | {
        "labels/detections.csv": table(
            "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax",
            [(s.stem, "xclick", f"/m/{s.label}", 1, 0.1, 0.5, 0.2, 0.6) for s in SCENES],
        )
    },
    "KITTI": each("training/image_2/{n:06d}.png")
    | each("testing/image_2/1{n:05d}.png")
    | each(
        "training/label_2/{n:06d}.txt", lambda s: f"Car 0.0 0 -1.5 {s.x0} {s.y0} {s.x1} {s.y1} 1 1"
    ),
    "DOTA": each("{side}/images/{stem}.png")
    | each(
        "{side}/labelTxt/{stem}.txt",
        lambda s: f"gsd:0.5\n{' '.join(map(str, np.ravel(s.corners)))} {s.label} 0",
    ),
    "ICDAR": AT_SITES
    | each("truth/gt_{stem}.txt", lambda s: f"{','.join(map(str, np.ravel(s.corners)))},EXIT"),
    "WIDER FACE": each("WIDER_{side}/images/{label}/{stem}.jpg")
    | {"split/wider_face_bbx_gt.txt": lines(lambda s: f"{s.name}\n1\n{s.x0} {s.y0} 10 6 0 0")},
    "MOT": {f"MOT17-0{n // 6}/img1/{n:06d}.jpg": s.photo() for n, s in enumerate(SCENES)}
    | {"MOT17-00/gt/gt.txt": lines(lambda s: f"1,1,{s.x0},{s.y0},10,6,1,1,1")},
    "Tiny ImageNet": each("train/{label}/images/{label}_{n}.JPEG")
    | each("val/images/val_{n}.JPEG")
    | {"val/val_annotations.txt": "".join(f"val_{n}.JPEG\tnut\t0\t3\t9\t8\n" for n in range(12))},
    "CUB": each("images/{label}/{stem}.jpg")
    | {
        "images.txt": lines(lambda s: f"{s.x0} {s.label}/{s.name}"),
        "bounding_boxes.txt": lines(lambda s: f"{s.x0} 60.0 27.0 325.0 304.0"),
    },
    "A list of names and classes": AT_SITES | {"list.txt": lines(lambda s: f"{s.name} {s.label}")},
    "A JSON object of classes": AT_SITES | {"a.json": {s.name: s.label for s in SCENES}},
    "A table whose classes cross the folders": AT_SITES
    | {"a.csv": table("image_id,dx,age", [(s.stem, s.label, s.x0) for s in SCENES])},
    "Crowd counts in MATLAB files": AT_SITES | each("truth/GT_{stem}.mat", lambda _: b"MATLAB\0\1"),
    "A SageMaker manifest of boxes": AT_SITES
    | {"output.manifest": "\n".join(map(sagemaker_line, AT_SITES))},
    "makesense.ai's CSV": each("{stem}.jpg")
    | {"a.csv": table("label_name,bbox_x,bbox_y,image_name", [(*s[1:4], s.name) for s in SCENES])},
    "Boxes in one cell": each("{stem}.jpg")
    | {"a.csv": table("id,boxes_of", [(s.stem, f"{s.label} 1 2 3 4") for s in SCENES])},
    "A table of patients alone": each("{stem}.jpg")
    | {"a.csv": table("file,patient_id", [(s.name, s.x0 // 4) for s in SCENES])},
    "Splits in Spanish": each("entrenamiento/{stem}.png") | each("prueba/{n}.png"),
    "Pairs for super-resolution": each("LR/{stem}.png") | each("HR/{stem}.png"),
    "Batches of unlabelled photos": {
        f"batch_{n % 3}/{s.name}": s.photo() for n, s in enumerate(SCENES)
    },
}
# Each is read as the format named, and a finding counts what that leaves out.
NOTED = {
    # Labelme numbers each file's labels anew, so the numbers are no classes.
    "Labelme's converted folders": (
        each("{stem}_json/img.png")
        | each("{stem}_json/label.png", lambda s: s.mask())
        | each("{stem}_json/label_viz.png"),
        "numbered_masks",
        "objects_by_pieces",
    ),
    "Pairs for denoising": (
        each("clean/{stem}.png") | each("noisy/{stem}.png", lambda s: s.photo() // 2 + 60),
        "class_folders",
        "paired_folders",
    ),
    "Binary masks in a folder for each class": (
        each("images/{stem}.jpg") | each("masks/{label}/{stem}.png", lambda s: s.mask(255)),
        "mask_folders",
        "nested_folders",
    ),
    "COCO in shares": (
        each("{stem}.jpg") | {"a.json": to.coco(lambda _: {"bbox": [0.1, 0.2, 0.3, 0.4]})},
        "coco",
        "boxes_in_shares",
    ),
    "ADE20K in full": (
        each("{side}/{label}/{stem}.jpg")
        | each("{side}/{label}/{stem}_seg.png", coloured)
        | each("{side}/{label}/{stem}_parts_1.png", coloured)
        | each("{side}/{label}/{stem}/instance_000_{stem}.png", lambda s: s.mask(255))
        | {"objects.txt": "bolt"},
        "mask_folders",
        "unpaired_files",
    ),
    "ImageNet's validation images with a mapping file": (
        each("train/{label}/{stem}.JPEG")
        | each("val/ILSVRC2012_val_{n:08d}.JPEG")
        | {"LOC_synset_mapping.txt": "bolt a bolt\nnut a nut"},
        "class_folders",
        "unlabelled_files",
    ),
    "Food-101's lists": (
        each("images/{label}/{stem}.jpg")
        | {"meta/test.txt": lines(lambda s: f"{s.label}/{s.stem}" * (side_of(s) == "test"))},
        "class_folders",
        "unused_files",
    ),
    "YOLO's oriented boxes": (
        each("images/{stem}.jpg") | each("labels/{stem}.txt", to.yolo_corners),
        "yolo",
        "polygons_as_boxes",
    ),
}


@pytest.mark.parametrize("layout", REFUSED)
def test_a_layout_without_a_reader_is_refused_with_a_remedy(tmp_path, layout):
    error = refusal(write(tmp_path, REFUSED[layout]))
    assert error.code in ("ambiguous_layout", "unsupported_layout")
    assert "dataset." in error.detail


@pytest.mark.parametrize("layout", NOTED)
def test_a_layout_that_is_read_in_part_says_so(tmp_path, layout):
    files, format, code = NOTED[layout]
    manifest = read(write(tmp_path, files))
    assert (manifest.format, code in found(manifest)) == (format, True)


def test_oxford_pets_have_boxes_and_masks_to_choose_from(tmp_path):
    files = each("images/{label}_{n}.jpg") | each("annotations/xmls/{label}_{n}.xml", to.voc)
    write(tmp_path, files | each("annotations/trimaps/{label}_{n}.png", lambda s: s.mask(1) + 1))
    detail = refusal(tmp_path).detail
    assert all(f"'{format}'" in detail for format in ("voc", "mask_folders", "name_prefixes"))
