import numpy as np
import pytest
import torch

from tercel.drawn_demos import draw_seeds
from tercel_core.data.boxes import Boxes
from tercel_core.data.instances import instance_of
from tercel_core.data.manifest import Sample
from tercel_core.tasks.instance_segmentation.decoding import decode
from tercel_core.tasks.instance_segmentation.defaults import AUGMENTATION
from tercel_core.tasks.instance_segmentation.network import InstanceSettings, Votes
from tercel_core.tasks.instance_segmentation.scenes import Scene
from tercel_core.tasks.instance_segmentation.scorer import InstanceScorer
from tercel_core.tasks.objects.records import Resized
from tercel_core.tasks.shared_fields import WarpAugment
from tests.support.runs import Run
from tests.support.tiny_backbones import count_passes

# Four hundred squares that touch, and a ring around a disc, which share their middle.
CROWDED = 1 + np.arange(400).reshape(20, 20).repeat(8, 0).repeat(8, 1)
RADII = np.hypot(*np.mgrid[-79.5:80, -79.5:80])
NESTED = (RADII < 70).astype(int) + (RADII < 30)


def scene_of(numbers, zoom=1):
    """The original is `zoom` times the network's input."""
    large = numbers.repeat(zoom, 0).repeat(zoom, 1)
    objects = (
        instance_of("a", large == n, (0, 0), large.shape) for n in range(1, numbers.max() + 1)
    )
    given = Resized((numbers % 7 * 30).astype("u1")[..., None].repeat(3, 2), *large.shape)
    return given, (target := Boxes(tuple(objects))), Scene.of(given, target, ["a"])


@pytest.mark.parametrize(("numbers", "stride", "zoom"), [(CROWDED, 2, 1), (NESTED, 4, 3)])
def test_right_votes_give_every_object_back(numbers, stride, zoom):
    given, target, scene = scene_of(numbers, zoom)
    boxes = torch.from_numpy(
        scene.boxes()[scene.numbers[stride // 2 :: stride, stride // 2 :: stride]]
    )
    boxes = (
        boxes.permute(2, 0, 1)[None]
        + torch.randn(1, 4, *boxes.shape[:2], generator=torch.manual_seed(0)) / 3
    )
    foreground = torch.from_numpy(np.where(numbers, 6.0, -6.0)).float()[None, None]
    quality = torch.rand_like(boxes[:, :1]) + 2 - 9 * (boxes[:, 2:3] < 3)
    found = decode(Votes(foreground, boxes, quality, quality * 0), given, ["a"])
    settings = InstanceSettings(
        architecture="", backbone="", intensity=None, image_size=1, image_scale=1, thresholds=[0.3]
    )
    (scorer := InstanceScorer(["a"], settings)).add(Sample("a", None, target), given, found)
    scores = scorer.scores()
    assert (len(found.scores), sum(scores["errors"].values())) == (numbers.max(), 0)
    assert scores["mask_map50"] == pytest.approx(1)
    assert scores["mask_map"] > 0.85


def test_a_crop_moves_pixels_and_objects_together():
    scene, spec = scene_of(NESTED)[2], WarpAugment(**AUGMENTATION | {"quarter_turn": 0.3})
    for seed in range(12):
        crop = scene.crop([96, 192], spec, np.random.default_rng(seed))
        known = crop.numbers >= 0
        assert (crop.pixels[..., 0] == 30 * crop.numbers)[known].mean() > 0.93
        assert 0.4 < known.mean() < 1


def test_a_transformers_maps_are_computed_once_for_all_jobs(tmp_path, weights_folder, monkeypatch):
    draw_seeds(tmp_path / "data", 10)
    spec = {"task": "instance_segmentation", "dataset": {"path": str(tmp_path / "data")}}
    spec |= {"network": {"backbone": "test_vit", "width": 8}}
    spec |= {"train": {"epochs": 8, "image_size": 96, "stored_views": 1}}
    options = {"weights": weights_folder, "cache": tmp_path / "cache"}
    first = Run(tmp_path / "first", exports=True, **options).train(spec).result
    assert first.release.runtimes[0].passed
    passes, steps = count_passes(monkeypatch), []
    second = Run(
        tmp_path / "second", lambda _, e: e.type == "best" and steps.append(sum(passes)), **options
    )
    assert second.train(spec).result.val == first.val
    assert set(steps) == {0}
