"""Reading a tensor's value, or a shape that depends on one, makes a host wait for a GPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tercel_core.engine.trainer import Trainer
from tercel_core.spec.tasks import task_packages
from tercel_core.tasks.whole_image import workload
from testkit.tiny_jobs import tiny_spec
from tests.support.data import quick_spec
from tests.support.runs import Run

READS = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "is_nonzero", "equal")


class Reads(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen, self.operations = [], 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        name, self.operations = function.overloadpacket.__name__, self.operations + 1
        is_masking = name == "index" and any(
            i is not None and i.dtype == torch.bool for i in arguments[1]
        )
        self.seen += [name] * (is_masking or name in READS or "unique" in name)
        return function(*arguments, **options or {})


def test_a_read_is_seen():
    with Reads() as reads:
        values = torch.ones(2)
        float(values.sum()), values[values > 0]
    assert reads.seen == ["_local_scalar_dense", "index"]


@pytest.mark.parametrize("task", [task for task in task_packages() if task != "anomaly"])
def test_a_step_reads_nothing_back(task, tmp_path, monkeypatch):
    reads, step = Reads(), Trainer._step

    def watched(*arguments):
        with reads:
            return step(*arguments)

    monkeypatch.setattr(Trainer, "_step", watched)
    Run(tmp_path / "run").train(tiny_spec(task, tmp_path, 10, max_steps_per_epoch=2))
    assert reads.operations > 100
    assert reads.seen == []


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_images_that_are_kept_on_the_device_give_the_same_batches(
    device, colours, tmp_path, monkeypatch
):
    batches, augment = [], workload.SquareWorkload.augment

    def noting(self, batch, *rest):
        batches.append(("pixels" in batch, (augmented := augment(self, batch, *rest))["images"]))
        return augmented

    monkeypatch.setattr(workload.SquareWorkload, "augment", noting)
    for room in (0, 2**30):
        monkeypatch.setattr(workload, "room_for_data", lambda device, room=room: room)
        Run(tmp_path / str(room), device=device).train(quick_spec(colours, train={"epochs": 1}))
    assert [was_sent for was_sent, _ in batches] == [True] * 4 + [False] * 4
    assert all(a.equal(b) for (_, a), (_, b) in zip(batches[:4], batches[4:], strict=True))
