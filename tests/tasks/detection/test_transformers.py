"""Detectors on transformers: a head on stored maps, distillation, and DETR."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torchvision.ops import box_iou

from tercel_core.backbones.published import DETR
from tercel_core.backbones.weights import find_weights
from tercel_core.errors import InvalidInput
from tercel_core.inference.bundle import load_bundle
from tercel_core.runs.train import train
from tercel_core.spec.training import AugmentSpec
from tercel_core.tasks.detection.decoding import decode
from tercel_core.tasks.detection.loss import IGNORED, PADDING
from tercel_core.tasks.detection.pseudo_labels import labelled_by
from tercel_core.tasks.detection.records import Candidates
from tercel_core.tasks.detection.set_loss import set_losses
from tercel_core.tasks.detection.views import View
from testkit.drawn_boxes import draw_boxes
from testkit.tiny_jobs import TINY
from tests.support.runs import Run
from tests.support.tiny_backbones import count_passes


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    draw_boxes(folder := tmp_path_factory.mktemp("boxes"))
    return folder


def spec_of(folder, network=(), **train):
    network = {"backbone": "test_vit", "width": 32, "head_depth": 1, **dict(network)}
    return {
        "dataset": {"path": str(folder)},
        "network": network,
        "train": {"image_size": 96, **train},
    }


@pytest.fixture(scope="module")
def frozen(folder, weights_folder, tmp_path_factory):
    run = Run(tmp_path_factory.mktemp("frozen"), weights=weights_folder, exports=True)
    return run.train(spec_of(folder, epochs=40, eval_interval=40, stored_views=2))


def test_a_head_on_stored_maps_learns_exports_and_checks_every_label(frozen):
    assert frozen.result.spec.network.architecture == "simple_pyramid"
    assert frozen.result.test["map50"] > 0.6
    assert all(check.passed for check in frozen.result.release.runtimes if check.mode == "exact")
    (reviewed,) = [event for event in frozen.events if type(event).__name__ == "Reviewed"]
    assert reviewed.review.labels_checked == 32 + reviewed.review.samples


def test_a_second_job_computes_no_maps(frozen, folder, weights_folder, tmp_path, monkeypatch):
    passes, counts = count_passes(monkeypatch), []

    def note(run, event):
        if event.type == "metrics":
            counts.append(len(passes))

    run = Run(tmp_path, note, weights=weights_folder, cache=frozen.output / "cache")
    run.train(spec_of(folder, epochs=2, stored_views=2, seed=5))
    assert counts[-1] == 0 < len(passes)


def test_views_that_there_is_no_time_for_are_never_computed(folder, weights_folder, tmp_path):
    run = Run(tmp_path, weights=weights_folder)
    run.context.started -= 400
    manifest = run.train(spec_of(folder, epochs=2, stored_views=3, max_minutes=10)).result.manifest
    stored = list(tmp_path.glob("cache/**/*-pixels.npy"))
    assert len(stored) == len(manifest.of("train") + manifest.of("val"))


def test_the_last_blocks_train_where_they_are_not_frozen(folder, weights_folder, tmp_path):
    spec = spec_of(folder, {"frozen_stages": 1}, epochs=1)
    run = Run(tmp_path / "a", weights=weights_folder).train(spec)
    assert (run.result.spec.train.stored_views, run.result.spec.train.layer_decay) == (0, 0.8)
    spec["train"]["stored_views"] = 1
    with pytest.raises(InvalidInput, match="stored_views needs"):
        Run(tmp_path / "b", weights=weights_folder).train(spec)


@pytest.mark.parametrize("number", range(4))
def test_a_views_boxes_lie_on_its_objects(number):
    pixels, spec = (
        np.zeros((50, 70, 3), np.uint8),
        AugmentSpec(horizontal_flip=0.5, vertical_flip=0.5, zoom=0.3),
    )
    pixels[10:30, 5:20] = 255
    view = View.of(number, "ab", pixels.shape, 14, spec)
    rows, columns = (view.pixels(pixels, "ab", 14, spec)[..., 0] > 127).nonzero()
    seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert view.boxes(np.array([[5, 10, 20, 30]]))[0] == pytest.approx(seen, abs=1)


def test_only_like_boxes_of_one_class_vote():
    corners = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 12], [0, 0, 11, 10], [20, 20, 30, 30]])
    scores = torch.tensor([[0.8, 0], [0.4, 0], [0, 0.7], [0.5, 0]])
    found = decode(scores, corners, np.ones(4), 40, 40, 0.5, 0.6)
    assert found.boxes == pytest.approx(np.array([[0, 0, 10, 10.4], corners[2], corners[3]]))


def test_a_teachers_boxes_teach_a_student(frozen, folder, tmp_path):
    draw_boxes(tmp_path / "more", train=6, shape=(64, 80))
    spec = {
        "dataset": {"path": str(folder)},
        "network": TINY,
        "train": {"epochs": 1},
        "teacher": "t",
    }
    with pytest.raises(InvalidInput, match="Give unlabelled"):
        train(spec, Run(tmp_path / "a").context, teacher=frozen.result.bundle)
    run = Run(tmp_path / "b")
    train(
        spec | {"unlabelled": {"path": str(tmp_path / "more")}},
        run.context,
        teacher=frozen.result.bundle,
    )
    assert run.last_state()["step"] > 32 / 4

    samples, teacher = frozen.result.manifest.of("test"), load_bundle(frozen.result.bundle).model
    taught = labelled_by(teacher, samples, teacher.classes, run.context)
    best = [
        box_iou(*(torch.tensor(s.target.corners()) for s in pair))
        for pair in zip(samples, taught, strict=True)
    ]
    assert torch.cat([(each > 0.5).any(1) for each in best]).float().mean() > 0.6


def test_each_object_is_matched_to_one_query_and_ignored_ones_cost_nothing():
    guesses = torch.tensor([[[50.0, 50, 70, 70], [0, 0, 10, 10], [20, 20, 40, 40], [0, 0, 10, 11]]])
    boxes, labels = guesses[:, [1, 2, 0, 0]], torch.tensor([[1, 0, IGNORED, PADDING]])
    logits = torch.tensor([[[9.0, 9], [-9, 9], [9, -9], [-9, -9]]])
    found = Candidates(logits, guesses, None, torch.tensor([100.0]))
    assert set_losses(found, boxes, labels)["detection_loss"] < 1e-3
    logits[0, 3, 1] = 9
    assert set_losses(found, boxes, labels)["class_loss"] == pytest.approx(9 / 2, abs=0.01)


@pytest.mark.slow
@pytest.mark.long
def test_detr_starts_from_coco(folder, tmp_path):
    spec = spec_of(folder, image_size=64, epochs=1, max_steps_per_epoch=1, batch_size=2)
    run = Run(tmp_path).train(spec | {"network": {"architecture": "detr", "pretrained": True}})
    assert [(each.weights, each.licence) for each in run.result.release.licences] == [
        (DETR, "apache-2.0")
    ]
    published, served = load_file(find_weights(DETR, None)), run.served_weights()
    assert served["body.backbone.model.conv1.weight"].equal(
        published["model.backbone.conv_encoder.model.conv1.weight"]
    )
    moved = (
        served["body.decoder.layers.5.mlp.fc1.weight"]
        - published["model.decoder.layers.5.fc1.weight"]
    )
    assert 0 < moved.abs().max() < 1e-3
