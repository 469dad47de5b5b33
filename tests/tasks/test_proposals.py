"""What each task proposes, on a machine of scripted speed."""

import math
from types import SimpleNamespace

import pytest
import torch

from tercel_core.backbones.published import CONVNEXT, DEFAULT_BACKBONE, DINO_BASE, DINO_SMALL
from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.spec.job import parse_spec
from tercel_core.spec.results import Candidate
from tercel_core.tasks.detection.transformer_defaults import wanted_size
from tercel_core.tasks.registry import task_named
from tercel_core.tasks.search import Search

# Seconds for an image of 168 pixels square.
SPEEDS = {DEFAULT_BACKBONE: 0.01, DINO_SMALL: 0.04, CONVNEXT: 0.04, DINO_BASE: 0.16}
BOXES = Boxes((Box("fish", 0, 0, 30, 30),))


class Scripted(Search):
    def has_weights(self, backbone):
        return backbone not in self.context.lacking

    def seconds_per_image(self, backbone, height, width, is_training=False):
        is_mixed = is_training and self.spec.train.precision == "bf16"
        return SPEEDS[backbone] * height * width / 168**2 / (2 if is_mixed else 1)


def searched(
    task, images, minutes, scores=(), lacking=(), device="cpu", scored=200, is_trial=False, **fields
):
    """The proposals, in order. Each takes 20 seconds, or as long as it may."""
    sizes, target = (
        {"train": images, "val": 100, "test": 100},
        BOXES if task == "detection" else "a",
    )
    samples = [
        Sample("", None, target, s, shape=(480, 640)) for s, n in sizes.items() for _ in range(n)
    ]
    spec = parse_spec(
        {"task": task, "dataset": {"path": "/x"}, "train": {"max_minutes": minutes}, **fields}
    )
    parts = (
        spec,
        Manifest("", ["a"], samples),
        torch.device(device),
        SimpleNamespace(lacking=lacking, is_trial=is_trial),
    )
    tried, proposals, left = [], {}, 60 * (minutes or math.inf)
    while proposal := task_named(task).propose(
        Scripted(*parts, tried, left, proposals, lambda s: scored * s)
    ):
        network, size = proposal.network, proposal.train.get("image_size") or 160
        backbones = [network["backbone"], *network.get("settings", {}).get("more_backbones", [])]
        score = scores[len(tried)] if len(tried) < len(scores) else 0.5 + 0.01 * len(tried)
        latency = 1000 * sum(SPEEDS[name] for name in backbones) * (size / 168) ** 2
        tried.append(
            Candidate(
                name=proposal.name,
                architecture=network.get("architecture", "linear"),
                backbone=backbones[0],
                backbones=backbones,
                image_size=size,
                val=dict.fromkeys(("accuracy", "map"), score),
                is_too_slow=latency > fields.get("max_latency_ms", math.inf),
            )
        )
        best = max(
            (c for c in tried if not c.is_too_slow), key=lambda c: c.val["map"], default=None
        )
        for each in tried:
            each.chosen = each is best
        proposals[proposal.name], left = proposal, left - (proposal.seconds or 20)
    return proposals


def test_a_trial_affords_a_backbone_whose_testing_its_sweep_pays_for():
    job, trial = (searched("classification", 2000, 2, scored=3000, is_trial=t) for t in (0, 1))
    assert ["DINOv2" in " ".join(names) for names in (job, trial)] == [False, True]


def test_classifiers_go_from_cheap_to_costly():
    assert list(searched("classification", 2000, 60)) == [
        "frozen DINOv2 on 500 images",
        "frozen DINOv2",
        "frozen DINOv2 and ConvNeXt",
        "frozen, with augmented views",
        "fine-tuned ResNet-18",
        "fine-tuned ConvNeXt",
    ]
    assert list(searched("classification", 2000, 60, [0.5, 0.6, 0.7, 0.8, 0.1]))[-1] == (
        "last stages fine-tuned"
    )


@pytest.mark.parametrize(("minutes", "count"), [(None, 1), (10, 2)])
def test_a_perfect_classifier_ends_the_search_once_the_cheap_ones_are_tried(minutes, count):
    assert len(searched("classification", 300, minutes, [1.0, 1.0])) == count


def test_a_large_data_set_gets_a_head_on_as_many_images_as_there_is_time_for():
    found = searched("classification", 100_000, 10)
    assert 2000 < found["frozen DINOv2 and ConvNeXt"].train["head_images"] < 600 / 0.08


def test_convnext_is_tried_alone_where_scoring_two_backbones_would_not_fit():
    found = searched("classification", 800, 10, scored=8000)
    assert list(found)[1:3] == ["frozen DINOv2", "frozen ConvNeXt"]
    assert found["frozen ConvNeXt"].train["head_images"] == 800


@pytest.mark.parametrize("task", ["classification", "detection"])
def test_without_the_weights_or_the_time_the_task_has_its_one_network(task):
    assert not searched(task, 400, 10, lacking=[DINO_SMALL])
    assert not searched(task, 400, 0.4)


def test_a_limit_on_latency_finds_the_size_that_fits():
    found = searched("classification", 400, 20, max_latency_ms=6)
    assert list(found)[:2] == [f"frozen ResNet-18 at {size} pixels" for size in (160, 128)]
    assert found["distilled"].teacher == "frozen DINOv2 and ConvNeXt"
    assert found["distilled"].train["image_size"] == 128


def test_a_longer_budget_buys_a_detector_pixels_and_then_views():
    frozen = [searched("detection", 400, minutes)["frozen DINOv2"].train for minutes in (4, 10, 60)]
    assert frozen[0]["image_size"] < frozen[1]["image_size"] == frozen[2]["image_size"] == 588
    assert frozen[0]["stored_views"] == 1 < frozen[2]["stored_views"]


def test_quick_mixed_precision_buys_pixels_and_images():
    def trained(task, images, name):
        trains = [{"max_minutes": 4, "precision": each} for each in ("fp32", "bf16")]
        return [searched(task, images, 4, train=train)[name].train for train in trains]

    exact, mixed = trained("detection", 400, "frozen DINOv2")
    assert exact["image_size"] < mixed["image_size"]
    exact, mixed = trained("classification", 100_000, "frozen DINOv2")
    assert mixed["head_images"] > 1.5 * exact["head_images"]


@pytest.mark.parametrize(("images", "size"), [(9, 224), (10, 448)])
def test_a_rare_class_of_small_objects_gets_the_pixels_that_it_needs(images, size):
    boxes = Boxes((*[Box("cell", 0, 0, 100, 100)] * 19, Box("platelet", 0, 0, 40, 40)))
    assert wanted_size([Sample("", None, boxes, shape=(480, 640))] * images, 14) == size


def test_the_resnet_detector_gets_the_rest_where_it_leads():
    assert list(searched("detection", 400, 10, [0.5, 0.4]))[-1] == "fine-tuned ResNet-18"
    assert list(searched("detection", 400, 10, [0.4, 0.5]))[-1] == "frozen DINOv2"


@pytest.mark.parametrize("task", ["classification", "detection"])
def test_a_gpu_also_gets_the_larger_transformer(task):
    found = searched(task, 400, 600, device="cuda").values()
    assert any(DINO_BASE in str(each.network) for each in found)
