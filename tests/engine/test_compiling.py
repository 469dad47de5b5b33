"""`train.compile` changes how fast a run learns, and not what it learns."""

from functools import partial

import pytest
import torch

from tercel_core.engine import stepper
from testkit.tiny_jobs import tiny_specs
from tests.support.data import quick_spec
from tests.support.runs import Run, same_weights

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def nothing_compiled_yet():
    torch.compiler.reset()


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


def test_a_run_whose_compiler_fails_trains_without_it(colours, tmp_path, monkeypatch):
    tries, compile_with = [], torch.compile

    def broken(graph, inputs):
        tries.append(graph)
        raise RuntimeError("there is no compiler")

    monkeypatch.setattr(stepper.torch, "compile", lambda call: compile_with(call, backend=broken))
    eager, compiled = (
        Run(tmp_path / str(wanted)).train(
            quick_spec(colours, train={"epochs": 1, "compile": wanted})
        )
        for wanted in (False, True)
    )
    assert len(tries) == 1
    assert "compile_failed" in compiled.warnings()
    assert same_weights(eager.served_weights(), compiled.served_weights())
