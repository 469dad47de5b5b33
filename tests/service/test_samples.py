import gzip
import shutil
from concurrent.futures import ThreadPoolExecutor, as_completed
from io import BytesIO
from urllib.parse import parse_qs
from zipfile import ZipFile

import nibabel
import numpy as np
import pytest
from PIL import Image

from testkit.drawn_boxes import draw_boxes
from testkit.drawn_masks import draw_images, draw_volumes
from tests.support.data import paint_classes
from tests.support.datasets import checked, decide, pixels, ready, save_turned
from tests.support.servers import eventually
from tests.support.service import problem

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def names(tercel, dataset, **filters):
    return [sample["sample"] for sample in tercel.items(f"{dataset}/samples", **filters)]


def test_labels_are_listed_with_their_revisions_corrections(tercel, colours):
    dataset, slip = ready(tercel, colours), "val/blue/really red.png"
    files = sorted(path.relative_to(colours).as_posix() for path in colours.glob("*/*/*"))
    paged, cursor = [], "0"
    while cursor:
        page = tercel.get(f"{dataset}/samples", params={"limit": 20, "cursor": cursor}).json()
        paged, cursor = paged + page["items"], page["next"]
    assert sorted([s["sample"], s["split"], s["label"]] for s in paged) == [
        [name, *name.split("/")[:2]] for name in files
    ]
    assert np.array_equal(
        pixels(tercel, paged[30]["image_url"]), Image.open(colours / paged[30]["sample"])
    )
    varied = tercel.items(f"{dataset}/samples", varied=True, limit=3)
    assert [sample["label"] for sample in varied] == ["blue", "green", "red"]

    red = names(tercel, dataset, split="val", label="red")
    assert red == [name for name in files if name.startswith("val/red/")]
    decide(tercel, dataset, {"sample": slip, "action": "relabel", "label": "red"})
    decide(tercel, dataset, {"sample": red[0], "action": "exclude"})
    assert names(tercel, dataset, split="val", label="red") == [slip, *red[1:]]
    assert names(tercel, dataset, split="val", label="red", revision=1) == [slip, *red]
    assert slip not in names(tercel, dataset, label="blue")
    assert slip in names(tercel, dataset, label="blue", revision=0)
    assert problem(tercel.get(f"{dataset}/samples?label=rde"), 422) == "unknown_classes"
    assert problem(tercel.get(f"{dataset}/samples?revision=3"), 422) == "revision_not_found"
    assert problem(tercel.get(f"{dataset}/samples/1/mask"), 404) == "artifact_not_found"
    assert problem(tercel.get(f"{dataset}/samples/999/image"), 404) == "sample_not_found"
    tercel.delete(dataset)


def test_boxes_are_in_the_upright_images_pixels(tercel, root):
    drawn = draw_boxes(folder := root / "listed boxes", "yolo", train=8)
    turned = sorted(folder.glob("train/images/*"))[1]
    save_turned(turned, upright := np.asarray(Image.open(turned)))
    dataset = ready(tercel, folder)
    samples = {s["sample"]: s for s in tercel.items(f"{dataset}/samples", split="train")}
    for name, boxes in drawn["train"].items():
        (sample,) = (s for known, s in samples.items() if f"/{name}" in known.replace(".", "/."))
        assert [box["label"] for box in sample["boxes"]] == [box[0] for box in boxes]
        found = [[box[corner] for corner in CORNERS] for box in sample["boxes"]]
        assert np.allclose(found, [box[1:5] for box in boxes], atol=0.01)
    sample = samples[turned.relative_to(folder).as_posix()]
    assert (sample["height"], sample["width"]) == upright.shape[:2]
    assert np.array_equal(pixels(tercel, sample["image_url"]), upright)

    empty = next(name for name, sample in samples.items() if not sample["boxes"])
    box = {"label": "red", "box": [2, 3, 20, 500]}
    decide(tercel, dataset, {"sample": empty, "action": "accept_box", **box})
    (found,) = (s for s in tercel.items(f"{dataset}/samples", label="red") if s["sample"] == empty)
    assert found["boxes"] == [{"label": "red", "xmin": 2, "ymin": 3, "xmax": 20, "ymax": 64}]


def test_a_mask_holds_class_indices_whatever_its_file_holds(tercel, root):
    folder = draw_images(root / "listed masks", 8, shape=(400, 500))
    truths = {path.name: np.array(Image.open(path)) for path in folder.glob("masks/*")}
    for name, truth in truths.items():
        colours = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 0)], np.uint8)[truth]
        colours[:3], truth[:3] = (224, 224, 192), 255
        Image.fromarray(colours).save(folder / "masks" / name)
    samples = tercel.items(f"{ready(tercel, folder)}/samples")
    for sample in samples:
        truth = truths[sample["sample"].rpartition("/")[2]]
        assert np.array_equal(pixels(tercel, sample["mask_url"]), truth)
    assert pixels(tercel, samples[0]["mask_url"] + "&small=true").shape == (307, 384)
    assert pixels(tercel, samples[0]["image_url"] + "&small=true").shape == (307, 384, 3)


def test_a_volume_shows_its_fullest_slice_and_any_other(tercel, root):
    folder = draw_volumes(root / "listed volumes", 6, affine=np.diag([1.0, 1.0, -2.0, 1.0]))
    sample = tercel.items(f"{ready(tercel, folder)}/samples")[0]
    truth = np.asarray(nibabel.load(folder / sample["sample"].replace("images", "labels")).dataobj)
    areas = (truth > 0).sum((0, 1))
    assert (sample["slices"], areas[sample["slice"]]) == (len(areas), areas.max())
    assert (pixels(tercel, sample["mask_url"]) > 0).sum() == areas.max()
    masks = [pixels(tercel, f"{sample['mask_url']}&slice={n}") for n in range(len(areas))]
    assert [(mask > 0).sum() for mask in masks] == areas.tolist()
    assert pixels(tercel, sample["image_url"]).shape[:2] == masks[0].shape
    whole = gzip.decompress(tercel.get(sample["mask_nifti_url"]).content)
    assert np.array_equal(nibabel.Nifti1Image.from_bytes(whole).dataobj, truth)
    assert problem(tercel.get(f"{sample['mask_url']}&slice={len(areas)}"), 422)


def test_a_changed_file_is_not_shown_under_its_old_label(tercel, root):
    paint_classes(folder := root / "changing", 10)
    dataset = ready(tercel, folder)
    *_, changed = samples = tercel.items(f"{dataset}/samples")
    pixels(tercel, samples[0]["image_url"])
    shutil.copy(folder / samples[0]["sample"], folder / changed["sample"])
    assert problem(tercel.get(changed["image_url"]), 409) == "dataset_changed"
    assert problem(tercel.get(f"{dataset}/export"), 409) == "dataset_changed"
    assert pixels(tercel, samples[-2]["image_url"]).shape == (32, 40, 3)

    checked(tercel, tercel.post(f"{dataset}/check"))
    assert problem(tercel.get(samples[0]["image_url"]), 409) == "dataset_changed"
    shown = pixels(tercel, tercel.items(f"{dataset}/samples")[-1]["image_url"])
    assert np.array_equal(shown, Image.open(folder / samples[0]["sample"]))
    check = parse_qs(tercel.items(f"{dataset}/samples")[-1]["image_url"].split("?")[1])["check"][0]
    stored = tercel.home / "store/jobs" / check
    assert list(stored.glob(f"*/pictures/{len(samples)}-*"))
    tercel.delete(dataset)
    eventually(lambda: not stored.exists())


@pytest.mark.parametrize("change", ["check", "delete"])
def test_a_picture_overtaken_by_a_change_does_not_blame_the_store(tercel, root, change):
    dataset = ready(tercel, paint_classes(root / f"overtaken by {change}", 10))
    urls = [sample["image_url"].split("&batch")[0] for sample in tercel.items(f"{dataset}/samples")]
    with ThreadPoolExecutor(6) as pool:
        asked = [pool.submit(tercel.get, url) for url in urls[:6]]
        next(as_completed(asked))
        if change == "check":
            checked(tercel, tercel.post(f"{dataset}/check"))
        else:
            tercel.delete(dataset)
    assert {answer.result().status_code for answer in asked} <= {200, 404, 409}


def test_the_command_prints_the_report_and_writes_a_contact_sheet(tercel, colours, tmp_path):
    outside = shutil.copytree(colours, tmp_path / "outside")
    (outside / "train/red/broken.png").write_text("no image")
    sheet, table = tmp_path / "sheet.jpg", tmp_path / "findings.csv"
    done = tercel.command("check", outside, "--contact-sheet", sheet, "--findings", table)
    assert done.returncode == 0, done.stderr
    assert "Read for classification as class_folders" in done.stdout
    assert ["blue", "16", "7", "5"] in [line.split() for line in done.stdout.splitlines()]
    assert "unreadable_files: " in done.stdout
    assert "train/red/broken.png" in table.read_text()
    drawn = np.asarray(Image.open(BytesIO(sheet.read_bytes()))).reshape(-1, 3)
    strongest = np.bincount(drawn.argmax(1)[np.ptp(drawn, axis=1) > 80]) / len(drawn)
    assert strongest.min() > 0.15

    dataset_id = done.stdout.split()[2]
    assert tercel.command("export-dataset", dataset_id, tmp_path / "out.zip").returncode == 0
    assert len(ZipFile(tmp_path / "out.zip").namelist()) == 81
    refused = tercel.command("check", dataset_id, "--format", "coco")
    assert (refused.returncode, f"{dataset_id} (outside): failed" in refused.stdout) == (1, True)
