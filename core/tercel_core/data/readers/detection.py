"""Chooses the reader for a detection data set, and pairs hazy images with clean ones by name."""

import re
from collections.abc import Callable
from dataclasses import replace

from tercel_core.data.boxes import Boxes
from tercel_core.data.manifest import Manifest
from tercel_core.data.readers import annotation_lines, coco, voc, yolo
from tercel_core.data.readers.image_index import stem_of
from tercel_core.data.readers.registry import Reader
from tercel_core.data.walk import File, split_in
from tercel_core.errors import InvalidInput

Read = Callable[[list[File]], Manifest[Boxes]]
FORMATS: list[tuple[Callable[[list[File]], list[File]], Read]] = [
    (coco.coco_files, coco.read_coco),
    (voc.voc_files, voc.read_voc),
    (yolo.yolo_files, yolo.read_yolo),
    (annotation_lines.line_files, annotation_lines.read_annotation_lines),
]
HAZY_WORDS = {"fog", "foggy", "haze", "hazy"}
CLEAN_WORDS = {"clean", "clear"}


def has_boxes(files: list[File]) -> bool:
    return any(find(files) for find, _ in FORMATS)


def read_boxes(files: list[File]) -> Manifest[Boxes]:
    partners, unpaired = _clean_partners([file for file in files if not file.is_document])
    cleans = set(partners.values())
    inputs = [file for file in files if file not in cleans]
    read = next((read for find, read in FORMATS if find(inputs)), None)
    if read is None:
        raise InvalidInput(
            "no_annotations",
            "There are no boxes. Add COCO JSON, Pascal VOC XML, YOLO text or annotation lines.",
        )
    manifest, clean_of = read(inputs), {hazy.path: clean.path for hazy, clean in partners.items()}
    samples = [
        replace(sample, target=replace(sample.target, clean=clean_of.get(sample.path)))
        for sample in manifest.samples
    ]
    return replace(manifest, samples=samples).noting(
        "unpaired_hazy_files",
        "Hazy or clean images have no partner, and teach detection only",
        unpaired,
        "Give each pair one name.",
    )


def _clean_partners(images: list[File]) -> tuple[dict[File, File], list[str]]:
    """Beside a folder that is named hazy, a plain one is clean; beside a clean one, it is hazy."""
    roles: dict[str, dict[object, File]] = {"hazy": {}, "clean": {}, "plain": {}}
    words = [set(re.findall("[a-z]+", " ".join(image.parts[:-1]).lower())) for image in images]
    everywhere = set.intersection(*words) if words else set()
    for image, own in zip(images, words, strict=True):
        telling = own - everywhere
        role = "clean" if telling & CLEAN_WORDS else "hazy" if telling & HAZY_WORDS else "plain"
        roles[role][split_in(image.parts[:-1]), stem_of(image.parts[-1])] = image
    hazy, clean = roles["hazy"] or roles["plain"], roles["clean"] or roles["plain"]
    if hazy is clean or not hazy.keys() & clean.keys():
        return {}, []
    unpaired = sorted((hazy | clean)[key].name for key in hazy.keys() ^ clean.keys())
    return {hazy[key]: clean[key] for key in hazy.keys() & clean.keys()}, unpaired


READER = Reader(
    "detection",
    ("coco", "voc", "yolo", "annotation_lines"),
    has_boxes,
    lambda files, _: read_boxes(files),
)
