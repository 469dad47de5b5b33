import csv
import io
import json
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

from testkit.reference_dice import mask_of
from testkit.tiny_jobs import tiny_specs


def predicted(tercel, model, folder, **fields):
    spec = {"kind": "predict", "model": model, "dataset": {"path": str(folder)}, **fields}
    job = tercel.succeed(spec)
    return job, tercel.get(job["output"]["files"][0]).content


def test_classes_come_as_a_csv_in_which_names_stay_text(tercel, trained, colours, root):
    (folder := root / "unlabelled").mkdir()
    shutil.copy(colours / "test/red/0.png", folder / "=1+1.png")
    shutil.copy(colours / "test/blue/0.png", folder / 'é;"b".png')
    (folder / "broken.png").touch()
    job, content = predicted(tercel, "shared", folder)
    rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
    assert [(r["filename"], r["label"]) for r in rows] == [
        ("'=1+1.png", "red"),
        ('é;"b".png', "blue"),
    ]
    assert (job["output"]["failed"], job["warnings"][0]["samples"]) == (1, ["broken.png"])


@pytest.mark.long
def test_boxes_come_as_coco_and_masks_as_files(tercel, root):
    specs = tiny_specs(root / "batch", 20)
    boxes, masks = (tercel.succeed(specs[task])["id"] for task in ("detection", "segmentation"))
    coco = json.loads(predicted(tercel, boxes, root / "batch/detection", min_score=0)[1])
    image, first = coco["images"][0], coco["annotations"][0]
    sent = (root / "batch/detection" / image["file_name"]).read_bytes()
    answer = tercel.post(f"/predict?model={boxes}&min_score=0", content=sent).json()
    best = answer["predictions"][0]["boxes"][0]
    assert first["bbox"][2] == pytest.approx(best["xmax"] - best["xmin"], abs=0.01)
    assert coco["categories"][first["category_id"] - 1]["name"] == best["label"]

    images = root / "batch/segmentation/images"
    Image.open(images / "1.png").save(images / "1.bmp")
    archive = zipfile.ZipFile(io.BytesIO(predicted(tercel, masks, images)[1]))
    assert len(set(archive.namelist())) == 22
    expected = mask_of(tercel.predict(masks, images / "2.png").json()["predictions"][0])
    assert np.mean(np.asarray(Image.open(archive.open("2.png"))) == expected) > 0.999
