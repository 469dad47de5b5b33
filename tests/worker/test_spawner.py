import signal
import subprocess
import sys

import pytest

from tercel_worker.endings import Ending, log_tail
from tercel_worker.orders import RANK_LOST

PRELOAD_WITHOUT_CUDA = """
import os, threading, torch
torch._C._cuda_getDeviceCount = torch._C._cuda_init = lambda: os._exit(7)
from tercel_worker.spawner import preload
preload()
assert threading.active_count() == 1
"""


def test_what_the_spawner_loads_starts_neither_cuda_nor_a_thread():
    subprocess.run([sys.executable, "-c", PRELOAD_WITHOUT_CUDA], check=True)


@pytest.mark.parametrize(
    ("code", "kernel_killed", "blamed"),
    [
        (-signal.SIGKILL, True, True),
        (RANK_LOST, True, True),
        (-signal.SIGKILL, False, False),
        (-signal.SIGSEGV, True, False),
    ],
)
def test_only_the_kernels_own_kills_are_blamed_on_memory(code, kernel_killed, blamed):
    assert Ending.of(code, kernel_killed).is_out_of_memory == blamed


def test_a_logs_tail_holds_no_part_of_a_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "z" * 40)
    monkeypatch.setenv("TERCEL_BROKER_URL", "redis://:qqqqqqqqqq@queue/0")
    (tmp_path / "log").write_text(f"{'z' * 40}{'.' * 1440} qqqqqqqqqq amqp://me:qq@host")
    assert log_tail(tmp_path / "log").endswith("... [hidden] amqp://me:[hidden]@host")
    assert "z" not in log_tail(tmp_path / "log")
