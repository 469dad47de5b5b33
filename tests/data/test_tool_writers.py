"""Suggestions that are written for CVAT and Label Studio read back as they were."""

import base64
import json
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image

from tercel_core.context import RunContext
from tercel_core.data.readers.image_index import ImageIndex
from tercel_core.data.readers.shapes.cvat import parse_cvat
from tercel_core.data.readers.shapes.label_studio import parse_label_studio
from tercel_core.data.readers.shapes.shape_sets import ShapeSet
from tercel_core.data.walk import File
from tercel_core.data.writers.archive import Archive
from tercel_core.data.writers.suggestions import Suggested
from tercel_core.runs.queue_export import WRITERS
from tercel_core.spec.labelling import RankedImage
from tests.support.data import MARKUP, encoded

CLASSES = ["background", MARKUP, "b"]
# Its runs pass the longest that one word of Label Studio's can hold.
SHAPE = (150, 200)


def read_back(tool, target, answer, folder):
    size = {"height": SHAPE[0], "width": SHAPE[1]}
    item = RankedImage(
        sample="a", number=1, digest="0", why="diverse", reason="", suggested=answer, **size
    )
    with ZipFile(folder / "a.zip", "w") as zipped:
        suggested = Suggested.of("0.png", item, target, CLASSES)
        WRITERS[tool]([suggested], target, CLASSES, Archive(zipped, RunContext(folder)))
        zipped.extractall(folder)
    found, name = (
        ShapeSet(tool, ImageIndex([])),
        {"cvat": "annotations.xml"}.get(tool, "tasks.json"),
    )
    if tool == "label_studio":
        tasks = [
            t | {"annotations": t["predictions"]} for t in json.loads((folder / name).read_text())
        ]
        (folder / name).write_text(json.dumps(tasks))
    (parse_cvat if tool == "cvat" else parse_label_studio)(
        File(folder / name, (name,)), found, None
    )
    return found.items[0].shapes


@pytest.mark.parametrize("tool", WRITERS)
def test_masks(tool, tmp_path):
    mask = np.zeros(SHAPE, np.uint8)
    mask[:30] = np.random.default_rng(0).integers(0, 3, (30, SHAPE[1]))
    mask[-1, -1] = 2
    answer = {"classes": CLASSES, "mask_png": base64.b64encode(encoded(Image.fromarray(mask)))}
    painted = np.zeros_like(mask)
    for shape in read_back(tool, "masks", answer, tmp_path):
        shape.region.paint(painted, CLASSES.index(shape.label))
    np.testing.assert_array_equal(painted, mask)


@pytest.mark.parametrize("tool", WRITERS)
def test_boxes(tool, tmp_path):
    box = {"label": MARKUP, "xmin": 3.5, "ymin": 7, "xmax": 120, "ymax": 149.25}
    (shape,) = read_back(tool, "boxes", {"boxes": [box]}, tmp_path)
    scale = [*SHAPE[::-1]] * 2 if shape.region.is_relative else 1
    assert [shape.label, *np.multiply(shape.region.bounds(), scale).round(3)] == [*box.values()]
