"""Scores /predict's answers with other libraries, and none of Tercel's code."""

import base64
import contextlib
import io

import numpy as np
from PIL import Image
from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.stats import spearmanr
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score


def tag_scores(truths: list[list[str]], answers: list[dict]) -> dict[str, float]:
    tags = list(answers[0]["scores"])
    flags = [[tag in truth for tag in tags] for truth in truths]
    given = [[tag in [each["label"] for each in a["labels"]] for tag in tags] for a in answers]
    scores = [[answer["scores"][tag] for tag in tags] for answer in answers]
    return {
        "map": average_precision_score(flags, scores),
        "macro_f1": f1_score(flags, given, average="macro"),
    }


def value_scores(truths: list[float], answers: list[dict]) -> dict[str, float]:
    values = np.array([answer["value"] for answer in answers])
    return {"mae": np.abs(values - truths).mean(), "spearman": spearmanr(values, truths).statistic}


def fault_scores(are_faulty: list[bool], answers: list[dict]) -> dict[str, float]:
    alarms = [a["anomalous"] for a, faulty in zip(answers, are_faulty, strict=True) if not faulty]
    return {
        "auroc": roc_auc_score(are_faulty, [answer["score"] for answer in answers]),
        "false_alarm_rate": np.mean(alarms),
    }


def heat_of(answer: dict) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(answer["heat_png"]))))


def encoded(mask: np.ndarray) -> dict:
    rle = masks.encode(np.asfortranarray(mask, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def mask_scores(truths: list[list[dict]], answers: list[dict], most=3000) -> dict[str, float]:
    """Each true object has a `label` and an `rle`."""
    labels = sorted({each["label"] for truth in truths for each in truth})

    def entries(images: list[list[dict]]) -> list[dict]:
        return [
            {"image_id": image, "category_id": labels.index(each["label"]), "iscrowd": 0}
            | {"segmentation": dict(each["rle"]), "score": each.get("score")}
            | {"area": int(masks.area(each["rle"]))}
            for image, objects in enumerate(images)
            for each in objects
            if each["label"] in labels
        ]

    ground = COCO.__new__(COCO)
    ground.dataset = {
        "info": {},
        "images": [
            {"id": n, "height": a["height"], "width": a["width"]} for n, a in enumerate(answers)
        ],
        "categories": [{"id": number} for number in range(len(labels))],
        "annotations": [entry | {"id": n} for n, entry in enumerate(entries(truths), 1)],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        ground.createIndex()
        found = ground.loadRes(entries([answer["instances"] for answer in answers]))
        evaluation = COCOeval(ground, found, "segm")
        evaluation.params.maxDets = [most]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][:, :, :, 0, 0]
    return {"mask_map": precision.mean(), "mask_map50": precision[0].mean()}
