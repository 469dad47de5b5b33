"""Drawn detection data, and writers for each annotation format."""

import json
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np

from testkit.drawn_masks import save_image

COLOURS = {"red": (210, 40, 40), "blue": (40, 60, 220)}
CLASSES = list(COLOURS)
Annotations = dict[str, dict[str, list[tuple]]]


def draw_scene(rng: np.random.Generator, shape: tuple[int, int], count: int):
    """Noise with up to one coloured rectangle in each quarter."""
    pixels, boxes = rng.integers(100, 140, (*shape, 3), np.uint8), []
    height, width = shape[0] // 2, shape[1] // 2
    for quarter in rng.permutation(4)[:count]:
        label, (rows, columns) = (
            str(rng.choice(CLASSES)),
            rng.integers(12, min(height, width) - 2, 2),
        )
        top = int(quarter // 2 * height + rng.integers(height - rows))
        left = int(quarter % 2 * width + rng.integers(width - columns))
        pixels[top : top + rows, left : left + columns] = COLOURS[label]
        boxes.append((label, left, top, left + int(columns), top + int(rows)))
    return pixels, boxes


def draw_boxes(folder: Path, format: str = "coco", train: int = 32, shape=(64, 96)) -> Annotations:
    """Writes a data set, and returns its boxes by split and image. Each first image has none."""
    rng, annotations = np.random.default_rng(0), {}
    for split, count in {
        "train": train,
        "val": max(2, train // 4),
        "test": max(2, train // 4),
    }.items():
        annotations[split] = {}
        for number in range(count):
            pixels, boxes = draw_scene(rng, shape, rng.integers(2, 5) * (number > 0))
            annotations[split][f"{split} {number}"] = boxes
            place = f"{split}/images" if format == "yolo" else "JPEGImages"
            save_image(folder / place / f"{split} {number}.png", pixels)
    for name, text in WRITERS[format](annotations, shape).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return annotations


def coco_content(images: dict[str, list[tuple]], classes: list[str]) -> dict:
    """With gaps in the category ids, and annotation ids from 1."""
    boxes = [(image, *box) for image, own in enumerate(images.values()) for box in own]
    return {
        "images": [{"id": n, "file_name": f"{name}.png"} for n, name in enumerate(images)],
        "categories": [{"id": 3 * n, "name": name} for n, name in enumerate(classes)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": 3 * classes.index(label)}
            | {"bbox": [x0, y0, x1 - x0, y1 - y0]}
            for n, (image, label, x0, y0, x1, y1) in enumerate(boxes, 1)
        ],
    }


def _coco(annotations: Annotations, shape) -> dict[str, str]:
    return {
        f"annotations/instances_{split}2017.json": json.dumps(coco_content(images, CLASSES))
        for split, images in annotations.items()
    }


def _voc(annotations: Annotations, shape) -> dict[str, str]:
    box = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>"
        "<ymax>{}</ymax></bndbox></object>"
    )
    size = "<size><height>{}</height><width>{}</width></size>".format(*shape)
    files = {}
    for split, images in annotations.items():
        files[f"ImageSets/Main/{split}.txt"] = "\n".join(images)
        for name, boxes in images.items():
            objects = "\n".join(box.format(escape(label), *rest) for label, *rest in boxes)
            files[f"Annotations/{name}.xml"] = f"<annotation>{size}{objects}</annotation>"
    return files


def _yolo(annotations: Annotations, shape) -> dict[str, str]:
    files, (height, width) = {"data.yaml": f"names: {CLASSES}\n"}, shape
    for split, images in annotations.items():
        files["data.yaml"] += f"{split}: {split}/images\n"
        for name, boxes in images.items():
            files[f"{split}/labels/{name}.txt"] = "".join(
                f"{CLASSES.index(label)} {(x0 + x1) / 2 / width} {(y0 + y1) / 2 / height} "
                f"{(x1 - x0) / width} {(y1 - y0) / height}\n"
                for label, x0, y0, x1, y1 in boxes
            )
    return files


def _lines(annotations: Annotations, shape) -> dict[str, str]:
    files = {"model_data/voc_classes.txt": "\n".join(CLASSES)}
    for split, images in annotations.items():
        files[f"2007_{split}.txt"] = "\n".join(
            f"D:\\elsewhere\\JPEGImages\\{name}.png "
            + " ".join(",".join(map(str, [*rest, CLASSES.index(label)])) for label, *rest in boxes)
            for name, boxes in images.items()
        )
    return files


WRITERS = {"coco": _coco, "voc": _voc, "yolo": _yolo, "annotation_lines": _lines}
