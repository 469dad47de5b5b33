"""COCO's average precision, by faster-coco-eval."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from tercel_core.data.boxes import AnyBox
from tercel_core.spec.instances import Instance
from tercel_core.tasks.objects.records import Detections

ANY_SIZE = {"any": [0, 1e10]}


def average_precisions(
    images: Sequence[tuple[tuple[AnyBox, ...], Detections]], classes: list[str], most: int
) -> dict[str, tuple[float, float]]:
    """AP over IoU 0.5 to 0.95, and at 0.5, for each class that has a true object.

    Only the `most` best of a class in an image count. Masks are compared where there are any.
    """
    number = {name: index for index, name in enumerate(classes, 1)}
    truths, results = [], []
    for image, (truth, found) in enumerate(images, 1):
        rows = zip(found.labels.tolist(), found.boxes.tolist(), found.scores.tolist(), strict=True)
        true = [_entry(image, number[b.label], b[1:5], iscrowd=int(b.ignored)) for b in truth]
        given = [_entry(image, label + 1, box, score=score) for label, box, score in rows]
        for entry, each in zip(true + given, truth + (found.masks or ()), strict=False):
            if isinstance(each, Instance):
                entry |= {"segmentation": each.rle(found.shape), "area": each.area}
        truths += true
        results += given
    present = {box.label for truth, _ in images for box in truth if not box.ignored}
    if not results or not present:
        return dict.fromkeys(present, (0.0, 0.0))
    # From 1, because a match to the annotation with id 0 reads as no match.
    content = {
        "images": [
            {"id": image, **dict(zip(("height", "width"), found.shape, strict=False))}
            for image, (_, found) in enumerate(images, 1)
        ],
        "categories": [{"id": index, "name": name} for name, index in number.items()],
        "annotations": [{**entry, "id": index} for index, entry in enumerate(truths, 1)],
    }
    ground, kind = COCO(content), "bbox" if images[0][1].masks is None else "segm"
    evaluation = COCOeval_faster(ground, ground.loadRes(results), kind, ranges=ANY_SIZE)
    evaluation.params.maxDets = [most]
    evaluation.evaluate()
    evaluation.accumulate()
    # Its axes are IoU, recall, class, object size and number of detections.
    precision = np.asarray(evaluation.eval["precision"])[:, :, :, 0, -1].mean(1)
    columns = {name: precision[:, number[name] - 1] for name in present}
    return {name: (float(column.mean()), float(column[0])) for name, column in columns.items()}


def _entry(image: int, category: int, corners: Sequence[float], **more: float) -> dict[str, Any]:
    left, top, right, bottom = corners
    width, height = right - left, bottom - top
    box = [left, top, width, height]
    return {"image_id": image, "category_id": category, "bbox": box, "area": width * height, **more}
