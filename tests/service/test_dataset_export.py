import gzip
import hashlib
import json
import os
import shutil
import zipfile
from io import BytesIO

import nibabel
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from testkit.drawn_boxes import draw_boxes
from testkit.drawn_masks import draw_images, draw_volumes
from tests.support.data import paint_classes
from tests.support.datasets import checked, decide, pixels, ready, save_turned
from tests.support.scans import as_tiff, write
from tests.support.servers import eventually
from tests.support.service import problem

AWKWARD = ["a/b: c?", "..", "=CMD()", "Rust", "rust", "train", "NUL", "é 猫", "yes", "#1, 'x'"]


def contents(tercel, dataset, with_ignored=True):
    """Each sample as all that it is but its name."""

    def digest(url):
        found = pixels(tercel, url)
        return found.shape, hashlib.md5(found.tobytes()).hexdigest()

    def boxes(found):
        return sorted([b.pop("label"), *(round(v, 2) for v in b.values())] for b in found or [])

    def content(s):
        volume = "mask_nifti_url" in s and gzip.decompress(tercel.get(s["mask_nifti_url"]).content)
        volume = volume and nibabel.Nifti1Image.from_bytes(volume)
        return repr([
            s["split"], s.get("label"), boxes(s.get("boxes")),
            with_ignored and boxes(s.get("ignored_boxes")),
            [digest(s[url]) for url in ("image_url", "mask_url") if url in s],
            volume and (volume.affine.round(4).tolist(), np.asarray(volume.dataobj).tobytes()),
        ])  # fmt: skip

    return sorted(map(content, tercel.items(f"{dataset}/samples")))


def read_back(tercel, dataset, format, with_ignored=True):
    answer = tercel.get(f"{dataset}/export", params={"format": format})
    assert answer.status_code == 200, answer.text
    again = checked(tercel, tercel.post("/datasets", files={"file": ("again.zip", answer.content)}))
    assert again["status"] == "ready", again["error"]
    assert sorted(again["classes"]) == sorted(tercel.get(dataset).json()["classes"])
    assert contents(tercel, f"/datasets/{again['id']}", with_ignored) == contents(
        tercel, dataset, with_ignored
    )
    archive = zipfile.ZipFile(BytesIO(answer.content))
    assert len({name.lower() for name in archive.namelist()}) == len(archive.namelist())
    return again, archive


def test_class_folders_keep_generated_splits_and_corrections(tercel, root):
    paint_classes(folder := root / "exported classes", 6)
    dataset = ready(tercel, folder)
    split_of = {s["sample"]: s["split"] for s in tercel.items(f"{dataset}/samples")}
    twin = next(n for n in "012345" if split_of[f"red/{n}.png"] == split_of[f"blue/{n}.png"])
    decide(
        tercel,
        dataset,
        {"sample": f"red/{twin}.png", "action": "relabel", "label": "blue"},
        {"sample": "green/0.png", "action": "exclude"},
    )
    again, archive = read_back(tercel, dataset, "class_folders")
    assert (again["format"], sum(again["splits"].values())) == ("class_folders", 17)
    moved = f"{split_of[f'red/{twin}.png']}/blue/{twin}-2.png"
    assert archive.read(moved) == (folder / f"red/{twin}.png").read_bytes()
    before = zipfile.ZipFile(BytesIO(tercel.get(f"{dataset}/export?revision=0").content))
    assert sorted(before.namelist()) == sorted(f"{s}/{name}" for name, s in split_of.items())
    assert problem(tercel.get(f"{dataset}/export?format=coco"), 422) == "unknown_format"
    # Unlike a glob, a walk passes over a folder that is being removed.
    eventually(
        lambda: all("export.zip" not in names for *_, names in os.walk(tercel.home / "store"))
    )


@pytest.mark.parametrize("classes", [AWKWARD, ["images", "test"]], ids=["unsafe", "parts"])
def test_classes_that_no_folder_can_be_named_after_come_back(tercel, root, classes):
    paint_classes(folder := root / f"exported table {len(classes)}", len(classes) + 1)
    files = sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/*"))
    rows = ({"file_name": name, "label": classes[n % len(classes)]} for n, name in enumerate(files))
    (folder / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    _, archive = read_back(tercel, ready(tercel, folder), "class_folders")
    assert all(".." not in name.split("/") and ":" not in name for name in archive.namelist())


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_boxes_come_back_and_pycocotools_opens_them(tercel, root, tmp_path, format):
    draw_boxes(folder := root / f"exported {format}", "coco", train=6)
    for file in folder.glob("annotations/*"):
        content = json.loads(file.read_text())
        for category, name in zip(content["categories"], AWKWARD[::-9], strict=True):
            category["name"] = name
        content["annotations"][0]["iscrowd"] = 1
        if "train" in file.name:  # Two images whose names differ only in their suffixes.
            named = (image["file_name"] for image in content["images"][1:3])
            first, second = (next(folder.rglob(name)) for name in named)
            save_turned(first, np.asarray(Image.open(first)))
            content["images"][2]["file_name"] = second.rename(first.with_suffix(".jpeg")).name
        file.write_text(json.dumps(content))
    dataset = ready(tercel, folder)
    sample = tercel.items(f"{dataset}/samples")[0]["sample"]
    box = {"action": "accept_box", "label": AWKWARD[0], "box": [1.5, 2, 30, 40.25]}
    decide(tercel, dataset, {"sample": sample, **box})
    again, archive = read_back(tercel, dataset, format, with_ignored=format == "coco")
    assert again["format"] == format
    if format == "coco":
        archive.extractall(tmp_path)
        coco = COCO(tmp_path / "annotations/instances_train.json")
        train = tercel.items(f"{dataset}/samples", split="train")
        assert len(coco.getAnnIds(iscrowd=False)) == sum(len(s["boxes"]) for s in train)
        assert len(coco.getAnnIds(iscrowd=True)) == 1
        for image in coco.imgs.values():
            stored = Image.open(tmp_path / "images/train" / image["file_name"])
            assert stored.size == (image["width"], image["height"]) == (96, 64)


def test_masks_come_back_with_their_ignored_pixels(tercel, root):
    folder = draw_images(root / "exported masks", 8)
    for path in folder.glob("masks/*"):
        levels = np.array([0, 90, 180], np.uint8)[Image.open(path)]
        levels[0, :2] = 7
        Image.fromarray(levels).save(path)
    image, mask = (sorted(folder.glob(f"{kind}/*"))[0] for kind in ("images", "masks"))
    save_turned(image, np.asarray(Image.open(image)))
    for path in (image, mask):
        (path.parent / "more").mkdir()
        shutil.copy(path, path.parent / "more")
    dataset = ready(tercel, folder, classes=["sky", *AWKWARD[:2]], mask_values=[0, 90, 180])
    again, archive = read_back(tercel, dataset, "mask_folders")
    assert again["classes"] == ["sky", *AWKWARD[:2]]
    masks = [Image.open(archive.open(n)) for n in archive.namelist() if n.startswith("masks/")]
    assert (len(masks), np.unique(masks).tolist()) == (9, [0, 1, 2, 255])


def test_outlines_become_masks_even_if_their_images_are_named_like_masks(tercel, root):
    paint_classes(root / "exported outlines", 6, ("red",))
    for path in list((folder := root / "exported outlines/red").iterdir()):
        image = path.rename(path.with_stem(f"label_{path.stem}"))
        points = [[2, 3], [30, 5 + int(path.stem)], [9, 25]]
        shapes = [{"label": "leaf", "points": points, "shape_type": "polygon"}]
        content = {"shapes": shapes, "imagePath": image.name, "imageHeight": 32, "imageWidth": 40}
        image.with_suffix(".json").write_text(json.dumps(content))
    read_back(tercel, ready(tercel, folder, task="segmentation"), "mask_folders")


@pytest.mark.long
def test_volumes_come_back_on_their_grids(tercel, root):
    affine = np.array([[0, 0, -3.0, 5], [1.5, 0, 0, 6], [0, -1.0, 0, 7], [0, 0, 0, 1]])
    folder = draw_volumes(root / "exported volumes", 5, affine=affine)
    _, archive = read_back(tercel, ready(tercel, folder), "mask_folders")
    name = next(name for name in archive.namelist() if name.startswith("images/"))
    written = nibabel.Nifti1Image.from_bytes(gzip.decompress(archive.read(name)))
    given = nibabel.load(folder / "images" / name.rpartition("/")[2])
    assert np.array_equal(written.dataobj, given.dataobj)


@pytest.mark.long
def test_stacks_with_no_geometry_come_back_slice_for_slice(tercel, root):
    rng, files = np.random.default_rng(0), {}
    for number in range(5):
        mask = np.zeros((6, 20, 28), np.uint8)
        mask[1:3, 2:8, 4 + number : 14] = 1
        image = rng.integers(0, 99, mask.shape, np.uint8) + 150 * mask
        files |= {f"images/{number}.tif": as_tiff(image), f"masks/{number}.tif": as_tiff(mask)}
    write(root / "exported stacks", files)
    dataset = ready(tercel, root / "exported stacks")
    export = tercel.get(f"{dataset}/export?format=mask_folders").content
    again = checked(tercel, tercel.post("/datasets", files={"file": ("again.zip", export)}))

    def slices(address):
        return sorted(
            (
                s["split"],
                *(
                    pixels(tercel, f"{s[url]}&slice=1").tobytes()
                    for url in ("image_url", "mask_url")
                ),
            )
            for s in tercel.items(f"{address}/samples")
        )

    assert slices(f"/datasets/{again['id']}") == slices(dataset)
