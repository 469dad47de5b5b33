"""Two ranks, started by the real launcher."""

import psutil
import pytest
import torch

from tercel_core.engine.process_group import ProcessGroup
from tercel_core.errors import Interrupted
from tercel_core.spec.results import scalars
from testkit.tiny_jobs import tiny_specs
from tests.support.runs import Run

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    return tiny_specs(tmp_path_factory.mktemp("data"), 30, devices=2, precision="bf16")


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("task", "fields"),
    [
        ("classification", {"batch_size": 9, "accumulation": 2, "fit_head_first": True}),
        ("segmentation", {"preview_interval": 10}),
        ("detection", {"frozen_share": 0.5}),
    ],
)
def test_two_ranks_validate_as_one_does(specs, tmp_path, task, fields, device):
    if device == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    spec = {**specs[task], "train": specs[task]["train"] | fields}
    run = Run(tmp_path, device=device).train(spec)
    by_two, by_one = run.of("best")[-1].scores, run.result.val
    assert run.result.verification.passed
    assert by_two["samples"] == by_one["samples"] == run.result.manifest.counts()["val"]
    assert scalars(by_two) == pytest.approx(scalars(by_one), abs=1e-5)
    steps = [event.step for event in run.of("metrics", split="train")]
    assert steps == sorted(set(steps))
    assert not [
        p
        for p in psutil.Process().children()
        if "tercel_core.pipeline.distributed.rank" in p.cmdline()
    ]


@pytest.mark.slow
def test_two_ranks_checkpoint_loads_on_one(specs, tmp_path):
    def interrupt(run, event):
        if event.type == "best":
            run.context.interrupt.set()

    train = specs["classification"]["train"] | {"epochs": 30, "precision": "fp32"}
    with pytest.raises(Interrupted):
        Run(tmp_path, interrupt).train(specs["classification"] | {"train": train})
    alone = Run(tmp_path).train(specs["classification"] | {"train": train | {"devices": 1}})
    assert alone.of("resumed")[0].step > 0
    assert alone.result.verification.passed


@pytest.mark.parametrize("count", [0, 1, 7, 9])
def test_shares_hold_each_item_once_and_in_order(count):
    groups = [ProcessGroup() for _ in range(4)]
    for rank, group in enumerate(groups):
        group.rank, group.size = rank, 4
    assert [n for group in groups for n in range(count)[group.share(count)]] == list(range(count))
