"""Scores boxes with pycocotools, and none of Tercel's code."""

import contextlib
import io

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from testkit.drawn_boxes import coco_content


def coco_scores(truths: list[list[tuple]], answers: list[list[dict]], classes: list[str]):
    """mAP and mAP50. A truth is (label, xmin, ymin, xmax, ymax); an answer is /predict's boxes."""
    ground = COCO.__new__(COCO)
    ground.dataset = {"info": {}, **coco_content(dict(enumerate(truths)), classes)}
    for annotation in ground.dataset["annotations"]:
        annotation |= {"iscrowd": 0, "area": annotation["bbox"][2] * annotation["bbox"][3]}
    results = [
        {"image_id": image, "category_id": 3 * classes.index(box["label"]), "score": box["score"]}
        | {"bbox": [box["xmin"], box["ymin"], box["xmax"] - box["xmin"], box["ymax"] - box["ymin"]]}
        for image, boxes in enumerate(answers)
        for box in boxes
    ]
    if not results:
        return 0.0, 0.0
    with contextlib.redirect_stdout(io.StringIO()):
        ground.createIndex()
        evaluation = COCOeval(ground, ground.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(evaluation.stats[0]), float(evaluation.stats[1])
