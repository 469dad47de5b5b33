"""`network.weights`."""

import pytest
import timm
import torch
from safetensors.torch import save_file

from tercel_core.backbones.backbone import build_backbone
from tercel_core.backbones.matching import require_match
from tercel_core.backbones.own_weights import own_weights
from tercel_core.errors import Interrupted, InvalidInput
from tercel_core.runs.train import train
from tercel_core.spec.job import parse_spec
from tests.support.data import quick_spec
from tests.support.runs import Run


def state_of(backbone="test_resnet", **options):
    torch.manual_seed(1)
    return timm.create_model(backbone, **options).state_dict()


@pytest.mark.parametrize("classes", [0, 5])
@pytest.mark.parametrize(
    ("backbone", "blocks", "recorded_classes"),
    [("test_convnext", None, 1000), ("test_vit", [2, 6], 1000), ("test_vit", [2, 6], 0)],
)
def test_a_file_loads_with_or_without_a_classifier(
    tmp_path, monkeypatch, backbone, blocks, recorded_classes, classes
):
    record = timm.models._registry._model_pretrained_cfgs[backbone]
    monkeypatch.setattr(record, "num_classes", recorded_classes)  # DINOv2's record has none.
    save_file(state := state_of(backbone, num_classes=classes), file := tmp_path / "a.safetensors")
    require_match(file, backbone)
    loaded = build_backbone(backbone, 160, file, blocks=blocks).body.state_dict()
    assert all(any(value.equal(given) for given in state.values()) for value in loaded.values())


def without(name):
    return lambda file: save_file({k: v for k, v in state_of().items() if k != name}, file)


def with_tensor(name, value):
    return lambda file: save_file(state_of() | {name: value}, file)


def cut_short(file):
    save_file(state_of(), file)
    file.write_bytes(file.read_bytes()[:-9])


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: None, "does not exist"),
        (lambda file: file.mkdir(), "is no file"),
        (lambda file: file.touch(), "is damaged"),
        (cut_short, "is damaged"),
        (lambda file: torch.save(state_of(), file), "is a pickle"),
        (lambda file: torch.save({}, file, _use_new_zipfile_serialization=False), "is a pickle"),
        (lambda file: save_file(state_of(), file, {"tercel": "{}"}), "init_from"),
        (without("bn1.running_var"), r"1 missing \(bn1.running_var\)"),
        (with_tensor("layer1.7.conv1.weight", torch.ones(1)), r"1 unknown \(layer1.7"),
        (with_tensor("bn1.bias", torch.ones(3)), r"1 of another shape \(bn1.bias\)"),
        (with_tensor("bn1.bias", torch.full([32], torch.nan)), "NaN or infinity in bn1.bias"),
    ],
)
def test_a_file_that_cannot_be_used_whole_is_refused(tmp_path, write, cause):
    write(tmp_path / "a.safetensors")
    with pytest.raises(InvalidInput, match=f"^network.weights: .*{cause}"):
        require_match(own_weights("a.safetensors", [tmp_path]), "test_resnet")


def test_a_link_is_followed_only_within_the_data_roots(tmp_path):
    (root := tmp_path / "root").mkdir()
    for name, target in {"in": root / "blob", "out": tmp_path / "blob"}.items():
        save_file(state_of(), target)
        (root / f"{name}.safetensors").symlink_to(target)
    require_match(own_weights("in.safetensors", [root]), "test_resnet")
    for path in ("out.safetensors", "../blob", str(tmp_path / "blob")):
        with pytest.raises(InvalidInput, match=r"^network.weights: .* outside the data roots"):
            own_weights(path, [root])
    with pytest.raises(InvalidInput, match="Rename it"):
        own_weights("blob", [root])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"network": {"weights": "a"}}, "need network.backbone"),
        (
            {"network": {"weights": "a", "backbone": "b", "pretrained": False}},
            "pretrained is false",
        ),
        ({"network": {"weights": "a", "backbone": "b"}, "init_from": "c"}, "init_from gives"),
    ],
)
def test_weights_that_would_go_unused_are_refused(fields, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_spec({"dataset": {"path": "/leaves"}, **fields})


def test_a_run_starts_from_the_file_resumes_and_passes_its_origin_on(colours, tmp_path):
    def interrupt(run, event):
        if event.type == "metrics" and event.step:
            run.context.interrupt.set()

    save_file(state := state_of(), file := tmp_path / "ours.safetensors")
    spec = quick_spec(colours, {"pretrained": None, "weights": file.name}, {"epochs": 2})
    roots = {"data_roots": [colours, tmp_path]}
    with pytest.raises(Interrupted):
        Run(tmp_path / "a", interrupt, **roots).train(spec)
    run = Run(tmp_path / "a", **roots).train(spec)
    assert run.of("resumed")[0].step > 0
    assert run.served_weights()["backbone.body.conv1.0.weight"].equal(state["conv1.0.weight"])
    file.unlink()
    again = {"dataset": spec["dataset"], "train": {"epochs": 1}}
    later = train(again, Run(tmp_path / "b").context, earlier_model=run.result.bundle)
    for trained in (run.result, later):
        assert trained.release.model_dump()["licences"] == [{"weights": file.name, "licence": None}]
