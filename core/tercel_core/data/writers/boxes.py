"""COCO and YOLO, both with their images in images/SPLIT."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

import yaml

from tercel_core.data.boxes import AnyBox, Boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.writers.archive import Archive
from tercel_core.spec.instances import Instance


def write_coco(manifest: Manifest[Boxes], archive: Archive) -> None:
    ids = {name: number for number, name in enumerate(manifest.classes, 1)}
    by_split: dict[str | None, list[tuple[int, str, Sample[Boxes]]]] = {}
    for number, (sample, _, name) in enumerate(_copied(manifest, archive), 1):
        by_split.setdefault(sample.split, []).append((number, name, sample))
    box_ids = count(1)
    for split, images in by_split.items():
        annotations = (
            {"id": next(box_ids), "image_id": number, "category_id": ids[box.label]}
            | _placed(box, sample.shape)
            for number, _, sample in images
            for box in sample.target.boxes
        )
        lists: dict[str, Iterator[dict[str, Any]]] = {
            "categories": ({"id": number, "name": name} for name, number in ids.items()),
            "images": (
                {"id": n, "file_name": name, "height": s.shape[0], "width": s.shape[1]}
                for n, name, s in images
            ),
            "annotations": annotations,
        }
        with archive.create(f"annotations/instances_{split}.json", is_text=True) as file:
            file.write(b'{"info": {"bbox": "x, y, width and height, in pixels"}')
            for key, entries in lists.items():  # One by one, as there may be millions.
                file.write(f',\n"{key}": ['.encode())
                for position, entry in enumerate(entries):
                    file.write(f"{',' * bool(position)}\n{json.dumps(entry)}".encode())
                file.write(b"]")
            file.write(b"}\n")


def write_yolo(manifest: Manifest[Boxes], archive: Archive) -> None:
    """The format cannot mark a box as ignored, so such boxes are left out."""
    ids = {name: number for number, name in enumerate(manifest.classes)}
    for sample, stem, _ in _copied(manifest, archive):
        height, width = sample.shape
        lines = (
            f"{ids[label]} {(left + right) / 2 / width:.9f} {(top + bottom) / 2 / height:.9f} "
            f"{(right - left) / width:.9f} {(bottom - top) / height:.9f}\n"
            for label, left, top, right, bottom, is_ignored, *_ in sample.target.boxes
            if not is_ignored
        )
        archive.write(f"labels/{sample.split}/{stem}.txt", "".join(lines))
    folders = {split: f"images/{split}" for split, size in manifest.counts().items() if size}
    config = folders | {"names": dict(enumerate(manifest.classes))}
    archive.write("data.yaml", yaml.safe_dump(config, allow_unicode=True, sort_keys=False))


def _copied(
    manifest: Manifest[Boxes], archive: Archive
) -> Iterator[tuple[Sample[Boxes], str, str]]:
    """Each sample with its stem and its file's name, once its image is in the archive."""
    for sample in archive.each(manifest):
        stem = archive.stem_for(sample.name, str(sample.split))
        name = archive.copy_upright(sample.path, f"images/{sample.split}/{stem}", sample.name)
        if clean := sample.target.clean:
            archive.copy_upright(clean, f"clean/{sample.split}/{stem}", clean.name)
        yield sample, stem, name.rpartition("/")[2]


def _placed(box: AnyBox, shape: tuple[int, ...]) -> dict[str, Any]:
    width, height = round(box.xmax - box.xmin, 6), round(box.ymax - box.ymin, 6)
    bbox = [box.xmin, box.ymin, width, height]
    placed = {"bbox": bbox, "area": width * height, "iscrowd": int(box.ignored)}
    if isinstance(box, Instance):
        placed |= {"area": box.area, "segmentation": box.rle(shape)}
    return placed
