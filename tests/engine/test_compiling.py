"""`train.compile` changes how fast a run learns, and not what it learns."""

from functools import partial

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd

from tercel_core.engine import stepper
from testkit.tiny_jobs import tiny_specs
from tests.support.data import quick_spec
from tests.support.runs import Run, same_weights

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def nothing_compiled_yet():
    torch.compiler.reset()


@pytest.mark.long
@pytest.mark.parametrize("task", ["classification", "segmentation", "detection"])
def test_the_losses_compile_as_one_graph_and_train_alike(task, tmp_path, monkeypatch):
    graphs = []

    def as_traced(graph, inputs):  # Generating code for a CPU takes minutes.
        graphs.append(graph)
        return graph.forward

    whole = partial(torch.compile, backend=as_traced, fullgraph=True)
    monkeypatch.setattr(stepper.torch, "compile", whole)
    spec = tiny_specs(tmp_path, 10, max_steps_per_epoch=2)[task]
    eager, compiled = (
        Run(tmp_path / str(wanted)).train(spec | {"train": spec["train"] | {"compile": wanted}})
        for wanted in (False, True)
    )
    assert graphs
    assert "compile_failed" not in compiled.warnings()
    assert same_weights(eager.served_weights(), compiled.served_weights())


def failing(stage, tries):
    def fail(*arguments):
        tries.append(arguments)
        raise RuntimeError("there is no compiler")

    def as_traced(graph, inputs):
        return graph.forward

    return {
        "compiling": fail,
        "compiling the backward pass": aot_autograd(fw_compiler=as_traced, bw_compiler=fail),
        "the backward pass": aot_autograd(fw_compiler=as_traced, bw_compiler=lambda *_: fail),
    }[stage]


@pytest.mark.parametrize("stage", ["compiling", "compiling the backward pass", "the backward pass"])
def test_a_run_whose_compiler_fails_trains_without_it(colours, tmp_path, monkeypatch, stage):
    backend = failing(stage, tries := [])
    monkeypatch.setattr(stepper.torch, "compile", partial(torch.compile, backend=backend))
    eager, compiled = (
        Run(tmp_path / str(wanted)).train(
            quick_spec(colours, train={"epochs": 1, "compile": wanted})
        )
        for wanted in (False, True)
    )
    assert tries
    assert "compile_failed" in compiled.warnings()
    ours, theirs = eager.served_weights(), compiled.served_weights()
    assert all(ours[name].equal(theirs[name]) for name in ours if "num_batches" not in name)


@pytest.mark.long
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_really_compiled_code_trains_alike(colours, tmp_path, monkeypatch, device):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "kernels"))
    train = {"epochs": 2, "precision": "fp32", "optimizer": "sgd"}
    eager, compiled = (
        Run(tmp_path / str(wanted), device=device).train(
            quick_spec(colours, train=train | {"compile": wanted})
        )
        for wanted in (False, True)
    )
    assert "compile_failed" not in compiled.warnings()
    assert list((tmp_path / "kernels").rglob("*.so"))
    torch.testing.assert_close(
        eager.served_weights(), compiled.served_weights(), atol=1e-3, rtol=1e-2
    )
