"""Two ranks take the step that one takes on the whole batch, however unevenly it divides."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tercel_core.engine.process_group import SINGLE_PROCESS, DistributedGroup
from tercel_core.engine.stepper import Stepper
from tests.engine.test_stepper import Line


def step(group):
    line = Line(batch_size=5, accumulation=2)
    stepper = Stepper(line, line.settings, torch.device("cpu"), group)
    batch = {"x": line.x[:5], "y": torch.arange(5.0)[:, None]}
    values = stepper.step({name: rows[group.share(5)] for name, rows in batch.items()}, 0.1, 0)
    return line.weights(), values["loss"]


@pytest.mark.slow
def test_two_ranks_take_the_step_of_one(tmp_path):
    command = [sys.executable, "-m", "tests.engine.test_process_group", tmp_path]
    ranks = [subprocess.Popen([*command, n], cwd=Path(__file__).parents[2]) for n in "01"]
    assert [rank.wait() for rank in ranks] == [0, 0]
    for rank in "01":
        torch.testing.assert_close(torch.load(tmp_path / rank), step(SINGLE_PROCESS))


if __name__ == "__main__":
    import os

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    folder, rank = Path(sys.argv[1]), sys.argv[2]
    torch.save(
        step(DistributedGroup(int(rank), 2, torch.device("cpu"), folder / "rendezvous")),
        folder / rank,
    )
    torch.distributed.destroy_process_group()
