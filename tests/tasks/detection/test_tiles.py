from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from tercel_core.context import RunContext
from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import InvalidInput
from tercel_core.inference.onnx_export import export_graph
from tercel_core.inference.predictor import Predictor
from tercel_core.spec.job import parse_spec
from tercel_core.tasks.detection import tiled_defaults
from tercel_core.tasks.detection.network import DetectorSettings
from tercel_core.tasks.detection.reading import read_levels, read_tile
from tercel_core.tasks.detection.task import TASK
from tercel_core.tasks.detection.tiled_training import in_tiles
from tercel_core.tasks.detection.tiles import detect_in_tiles
from tercel_core.tasks.objects.records import Detections
from testkit.drawn_survey import draw_photo, draw_survey
from testkit.onnx_example import by_example
from tests.support.boxes import box_spec
from tests.support.data import encoded
from tests.support.runs import Run


def settings(tile, tiled_size):
    return DetectorSettings(backbone="", intensity=None, image_size=tile, tiled_size=tiled_size)


def coloured_regions(given):
    """A detector that boxes whatever it sees of each rectangle, cut or not."""
    is_coloured = np.ptp(given.pixels, axis=2) > 90
    regions = ndimage.find_objects(ndimage.label(is_coloured)[0])
    boxes = np.array([(x.start, y.start, x.stop, y.stop) for y, x in regions], "f4").reshape(-1, 4)
    return Detections(boxes, np.ones(len(boxes), "f4"), np.zeros(len(boxes), int))


@pytest.mark.parametrize("shape", [(700, 1100), (1500, 600), (90, 900), (300, 129)])
@pytest.mark.parametrize("tiled_size", [500, 2000])
def test_each_object_is_found_once_and_whole_whatever_its_size(shape, tiled_size):
    for seed, small in enumerate([(9, 16), (12, 40), (30, 80)]):
        pixels, truth = draw_photo(np.random.default_rng(seed), shape, small, 60)
        given = read_levels(encoded(Image.fromarray(pixels), "BMP"), settings(128, tiled_size))
        found = detect_in_tiles(given, 128, coloured_regions).boxes
        errors = np.abs(found[:, None] - [box[1:] for box in truth]).max(2)
        assert sorted(errors.argmin(1)) == list(range(len(truth)))
        assert errors.min(1).max() <= max(shape) / 128


def test_a_training_tiles_boxes_lie_on_its_objects_and_every_object_is_taught(tmp_path):
    pixels, truth = draw_photo(np.random.default_rng(0), (600, 900), (12, 24), 30)
    Image.fromarray(pixels).save(path := tmp_path / "a.bmp")
    # Each object is a class of its own, to be told apart.
    boxes = Boxes(tuple(Box(str(n), *box[1:]) for n, box in enumerate(truth)))
    photo = Sample("a", path, boxes, "train", digest="a", shape=(600, 900))
    manifest = Manifest("coco", [], [photo, replace(photo, split="val")])
    train = parse_spec(box_spec("/a", train={"image_size": 128, "tiled_size": 700})).train
    tiled, taught = in_tiles(manifest, train), set()
    assert tiled.of("val") == manifest.of("val")
    for tile in tiled.of("train"):
        given = read_tile(path, tile.target.tile, settings(128, 700))
        assert given.pixels.shape[:2] == tile.shape
        seen = coloured_regions(given).boxes
        for box in (box for box in tile.target.boxes if not box.ignored):
            assert np.abs(seen - box[1:5]).max(1).min() <= 1
            taught.add(box.label)
    assert len(taught) == len(truth)


def resolved(tmp_path, shape, side, train=None, **top):
    boxes = Boxes((Box("a", 100, 100, 100 + side, 100 + side),))
    photos = [Sample(n, tmp_path, boxes, "train", digest=n, shape=shape) for n in "abcd"]
    photos += [replace(photos[0], split="val")] * 50
    spec = parse_spec(box_spec(tmp_path, train=train, task="detection", **top))
    given = Manifest("coco", ["a"], photos), torch.device("cpu"), RunContext(tmp_path)
    return TASK.resolve(spec, *given).train


@pytest.mark.parametrize(
    ("shape", "side", "train", "expected"),
    [
        ((3000, 4000), 40, {}, 1600),
        ((3000, 4000), 8, {}, 2048),
        ((900, 1200), 6, {}, 1200),
        ((3000, 4000), 100, {}, None),
        ((480, 640), 4, {}, None),
        ((3000, 4000), 40, {"image_size": 1024}, None),
        ((3000, 4000), 40, {"tiled_size": 0}, 0),
        ((3000, 4000), 400, {"tiled_size": 900}, 900),
    ],
)
def test_tiles_are_chosen_from_the_boxes_sizes(tmp_path, shape, side, train, expected):
    assert resolved(tmp_path, shape, side, train).tiled_size == expected


def test_a_short_budget_gets_fewer_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(tiled_defaults, "seconds_per_image", lambda *_: 0.1)
    sizes = [
        resolved(tmp_path, (3000, 4000), 8, {"max_minutes": m}).tiled_size for m in (1, 12, 30)
    ]
    # Twelve minutes allow 14 tiles a photo: four by three, and the whole.
    assert sizes == [1024, 1664, 2048]


def test_a_recipe_gets_no_tiles_and_a_size_that_gives_none_is_refused(tmp_path):
    assert resolved(tmp_path, (3000, 4000), 8, recipe="dehaze-detect").tiled_size is None
    with pytest.raises(InvalidInput, match=r"must be over train\.image_size, which is 320"):
        resolved(tmp_path, (3000, 4000), 400, {"tiled_size": 300})


@pytest.mark.long
def test_a_tiled_model_learns_and_its_onnx_file_answers_alike(tmp_path):
    data = tmp_path / "data"
    draw_survey(data, {"train": 8, "val": 1, "test": 1}, (200, 280), (12, 20), 30)
    train = {"image_size": 96, "tiled_size": 256, "batch_size": 6, "eval_interval": 4}
    spec = box_spec(data, train=train | {"epochs": 4})
    result = Run(tmp_path / "run").train(spec).result
    assert result.test["map50"] > 0.5
    predictor, example = Predictor(result.bundle), torch.zeros(1, 96, 96, 3, dtype=torch.uint8)
    (onnx := tmp_path / "model.onnx").write_bytes(export_graph(predictor.model, example))
    photo = data / "images/test 0.png"
    Image.open(photo).resize((1500, 900)).save(large := tmp_path / "large.jpg")
    Image.open(photo).crop((0, 0, 60, 50)).save(small := tmp_path / "small.png")
    files = [photo, large, small]
    served = predictor.predict([(f.name, f) for f in files], min_score=0.1)
    assert len(served[1].boxes) > 10
    for ours, theirs in zip(served, by_example(onnx, files, 0.1), strict=True):
        assert [pytest.approx(box.model_dump(), abs=0.01) for box in ours.boxes] == theirs["boxes"]
