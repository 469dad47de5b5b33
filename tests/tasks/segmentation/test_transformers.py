"""Segmenters on transformers, their competition, distillation, and mirror averaging."""

import pytest
import torch

from tercel_core.inference.bundle import load_bundle
from tercel_core.runs.train import train
from tercel_core.tasks.segmentation import candidates
from tercel_core.tasks.segmentation.model import MaskGraph
from tercel_core.tasks.segmentation.pseudo_labels import labelled_by
from testkit.drawn_masks import draw_images
from tests.support.runs import Run
from tests.support.tiny_backbones import count_passes


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    draw_images(folder := tmp_path_factory.mktemp("masks"), 20)
    network = {"backbone": "test_vit", "width": 8, "mirror_averaging": True}
    train = {"image_size": 48, "epochs": 25, "eval_interval": 25, "stored_views": 2}
    return {"dataset": {"path": str(folder)}, "network": network, "train": train}


@pytest.fixture(scope="module")
def frozen(spec, weights_folder, tmp_path_factory):
    return Run(tmp_path_factory.mktemp("frozen"), weights=weights_folder, exports=True).train(spec)


def test_a_head_on_stored_maps_learns_and_exports(frozen):
    assert frozen.result.test["dice"] > 0.7
    assert not [
        c.detail for c in frozen.result.release.runtimes if c.mode == "exact" and not c.passed
    ]


def test_a_second_job_computes_no_maps(frozen, spec, weights_folder, tmp_path, monkeypatch):
    passes, counts = count_passes(monkeypatch), []

    def note(run, event):
        if event.type == "metrics" and event.split == "train":
            counts.append(len(passes))

    run = Run(tmp_path, note, weights=weights_folder, cache=frozen.output / "cache")
    run.train(spec | {"train": spec["train"] | {"epochs": 2, "seed": 3}})
    assert counts[-1] == 0 < len(passes)


def test_mirror_averaging_makes_answers_symmetric(frozen):
    model = load_bundle(frozen.result.bundle).model
    tiles = torch.rand(1, model.config.channels, 48, 48)
    for graph, is_symmetric in ((model.graph(), True), (MaskGraph(model.network, False), False)):
        mirrored = graph(tiles.flip(-1))[0].flip(-1)
        assert torch.allclose(graph(tiles)[0], mirrored, atol=1e-5) == is_symmetric


def test_a_teachers_masks_teach_a_student(frozen, spec, tmp_path):
    teacher, manifest, run = (
        load_bundle(frozen.result.bundle).model,
        frozen.result.manifest,
        Run(tmp_path / "out"),
    )
    samples = manifest.of("test")
    taught = labelled_by(teacher, samples, manifest.classes, run.context)
    for pair in zip(samples, taught, strict=True):
        truth, given = (teacher.read_sample(sample, manifest).truth for sample in pair)
        assert (truth == given).mean() > 0.9

    draw_images(tmp_path / "more", 32)
    student = spec | {"network": {"width": 8, "pretrained": False}, "teacher": "t"}
    student |= {
        "train": {"epochs": 1, "batch_size": 1},
        "unlabelled": {"path": str(tmp_path / "more/images")},
    }
    train(student, run.context, teacher=frozen.result.bundle)
    assert run.last_state()["step"] >= len(manifest.of("train")) + 12


def test_the_better_of_two_trials_gets_the_rest(spec, weights_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "BACKBONES", {"ResNet": "test_resnet", "ViT": "test_vit"})
    monkeypatch.setattr(candidates, "are_photos", lambda profile: True)
    monkeypatch.setattr("tercel_core.tasks.defaults.BUDGET_EFFORT", 1)
    monkeypatch.setattr("tercel_core.tasks.segmentation.defaults.MOST_EPOCHS", 1)
    run = Run(tmp_path, weights=weights_folder)
    run.train({"dataset": spec["dataset"], "train": {"max_minutes": 5, "image_size": 32}})
    *trials, last = [e for e in run.events if hasattr(e, "candidates")][-1].candidates
    assert [each.name for each in trials] == ["ResNet, briefly", "ViT, briefly"]
    assert f"{last.name}, briefly" == next(
        each.name for each in trials if each.backbone == last.backbone
    )
