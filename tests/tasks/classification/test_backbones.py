import pytest
import torch
from safetensors.torch import load_file

from tercel_core.backbones.backbone import Backbone
from tercel_core.errors import InvalidInput
from tercel_core.tasks.classification.architectures.linear import LinearClassifier
from tercel_core.tasks.classification.network import ClassifierSettings
from tests.support.data import quick_spec
from tests.support.runs import Run

FAMILIES = [
    "test_convnext",
    "test_efficientnet",
    "test_vit",
    "swin_tiny_patch4_window7_224",
    "coat_lite_tiny",
]


@pytest.fixture
def no_hub(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.mark.parametrize("backbone", FAMILIES)
def test_every_family_classifies_and_learns(backbone):
    settings = ClassifierSettings(
        backbone=backbone, head="multi_stage", image_size=64, intensity=None
    )
    network = LinearClassifier(settings, 3).train()
    logits = network(torch.rand(4, 3, 64, 64))
    logits[0, 0].backward()
    assert logits.shape == (4, 3)
    assert any(p.grad is not None and p.grad.any() for p in network.backbone.parameters())


def test_freezing_covers_the_stem_and_the_first_stages_with_their_statistics():
    backbone = Backbone("resnet18", 32)
    backbone.freeze(1)
    trained = {name.split(".")[1] for name, p in backbone.named_parameters() if p.requires_grad}
    assert trained == {"layer2", "layer3", "layer4"}
    assert not backbone.train().body.layer1[0].bn1.training
    assert backbone.body.layer2[0].bn1.training


def test_weights_come_from_the_operators_folder_and_the_head_is_fitted_first(
    colours, weights_folder, tmp_path, no_hub
):
    spec = quick_spec(colours, {"pretrained": True}, {"epochs": 1})
    run = Run(tmp_path, weights=weights_folder).train(spec)
    stem = load_file(weights_folder / "test_resnet.safetensors")["conv1.0.weight"]
    assert run.served_weights()["backbone.body.conv1.0.weight"].equal(stem)
    first = run.of("best")[0].best
    assert (first.step, first.value) == (0, pytest.approx(17 / 18))


@pytest.mark.parametrize("fields", [{}, {"frozen_statistics": False}, {"fit_head_first": False}])
def test_a_short_run_keeps_the_statistics_that_its_head_was_fitted_to(
    fields, colours, weights_folder, tmp_path, no_hub
):
    spec = quick_spec(colours, {"pretrained": True}, {"epochs": 1, **fields})
    state = Run(tmp_path, weights=weights_folder).train(spec).last_state()["network"]
    batches = {int(state[name]) for name in state if name.endswith("num_batches_tracked")}
    assert (batches == {0}) == (not fields)


def test_a_recipe_skips_the_head_stage(colours, weights_folder, tmp_path):
    spec = quick_spec(colours, {"pretrained": True}, {"epochs": 1}, recipe="plant-village")
    run = Run(tmp_path, weights=weights_folder).train(spec)
    assert run.of("best")[0].best.step > 0
    assert run.served_weights()["normalize.mean"].tolist() == pytest.approx([0.485, 0.456, 0.406])


def test_absent_weights_fail_if_asked_for_and_warn_otherwise(colours, tmp_path, no_hub):
    with pytest.raises(InvalidInput, match="TERCEL_WEIGHTS_DIR"):
        Run(tmp_path).train(quick_spec(colours, {"pretrained": True}))
    run = Run(tmp_path).train(quick_spec(colours, {"pretrained": None}, {"epochs": 1}))
    assert run.result.spec.network.pretrained is False
    assert "weights_unavailable" in run.warnings()


@pytest.mark.parametrize("name", ["resnet81", "resnet18.a1_in1kk"])
def test_an_unknown_backbone_gets_a_suggestion(colours, tmp_path, name):
    with pytest.raises(InvalidInput, match="Did you mean 'resnet"):
        Run(tmp_path).train(quick_spec(colours, {"backbone": name}))
