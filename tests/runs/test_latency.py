"""A model's time for one image, and the graphs of transformers and ConvNeXt."""

import time

import pytest
import torch

from tercel_core.data.manifest import Sample
from tercel_core.inference import latency, trials
from tercel_core.inference.quantising import is_mostly_linear, quantise_dynamically
from tercel_core.inference.runtimes import DYNAMIC_INT8, EXACT_ON_CPU, Runtime
from tercel_core.tasks.classification.model import ClassModel
from tercel_core.tasks.classification.network import ClassifierSettings
from tercel_core.tasks.model import Graph


def classifier(backbone, **settings):
    torch.manual_seed(0)
    config = ClassifierSettings(backbone=backbone, image_size=32, intensity=None, **settings)
    return ClassModel(["red", "green"], config)


@pytest.fixture
def sample(colours):
    return Sample("0.png", colours / "test/red/0.png", "red")


def test_timing_leaves_a_model_in_training_as_it_was(sample):
    model = classifier("test_resnet")
    model.network.train()
    weights = {name: value.clone() for name, value in model.network.state_dict().items()}
    random = torch.get_rng_state()
    assert latency.served_latency_ms(model, sample, None, exports=True) > 0
    assert all(module.training for module in model.network.modules())
    assert all(value.equal(weights[name]) for name, value in model.network.state_dict().items())
    assert torch.get_rng_state().equal(random)
    assert model.runtime is None


def test_pytorch_is_timed_where_the_export_fails(sample, monkeypatch):
    monkeypatch.setattr(trials, "export_graph", lambda model, example: b"no graph")
    monkeypatch.setattr(latency, "latency_ms", lambda model, *_: model.runtime_name)
    model = classifier("test_resnet")
    assert latency.served_latency_ms(model, sample, None, exports=True) == "torch-fp32-cpu"


@pytest.mark.parametrize(
    ("passes", "tiles", "expected"),
    [([0.09] * 4 + [0.01] * 11, 1, 10), ([0.4] * 2, 100, 40_000)],
    ids=["a busy moment is ignored", "most tiles are only counted"],
)
def test_latency_by_a_scripted_clock(sample, monkeypatch, passes, tiles, expected):
    model, now, remaining = classifier("test_resnet"), [0.0], list(passes)
    infer = model.infer.__func__

    def runtime(values):
        now[0] += remaining.pop(0)
        return [torch.zeros(1, 2), torch.zeros(1, 4)]

    model.runtime = runtime
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(
        ClassModel, "infer", lambda *given: [infer(*given) for _ in range(tiles)][-1]
    )
    assert latency.latency_ms(model, sample, None) == pytest.approx(expected)


class Maps(Graph):
    """As a dense task has it."""

    input_type = torch.uint8

    def __init__(self, network):
        axes = {0: "image", 1: "row", 2: "column"}
        super().__init__(network, axes, {"map": {0: "image", 2: "down", 3: "across"}})
        self.size_steps = {1: 32, 2: 32}

    def forward(self, pixels):
        return (self.network.backbone(pixels.permute(0, 3, 1, 2).float() / 255)[-1],)


@pytest.mark.parametrize(("backbone", "blocks"), [("test_vit", [1, 2]), ("test_convnext", None)])
def test_linear_backbones_export_at_any_size_and_in_int8(sample, monkeypatch, backbone, blocks):
    model = classifier(backbone, blocks=blocks)
    for name, value in model.network.eval().named_parameters():
        if name.endswith("gamma"):  # An untrained ConvNeXt's blocks do next to nothing.
            value.data.fill_(1)
    assert is_mostly_linear(model.network.backbone)
    monkeypatch.setattr(ClassModel, "graph", lambda self: Maps(self.network))
    pixels = torch.randint(256, (2, 64, 96, 3), dtype=torch.uint8)
    monkeypatch.setattr(trials, "graph_inputs", lambda *_: [pixels[:1, :32, :32].contiguous()])
    tried = trials.RuntimeTrials(model, [])
    for name in EXACT_ON_CPU:
        tried.try_exact(name)
    assert [check.passed for check in tried.checks] == [True, True], tried.checks

    graph = quantise_dynamically(tried.graph("fp32"), "linear")
    assert len(graph) < 0.75 * len(tried.graph("fp32"))
    int8 = Runtime(DYNAMIC_INT8, model, lambda _: graph)
    (exact,), (rounded,), (alone,) = model.run(pixels), int8(pixels), int8(pixels[:1])
    assert 1e-4 < (rounded - exact).norm() / exact.norm() < 0.03
    assert torch.allclose(alone, rounded[:1], atol=1e-5)
