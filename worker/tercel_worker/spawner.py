"""Loads torch once, and forks a process for each order: python -m tercel_worker.spawner SOCKET.

An order comes with a socket of its own, which is told the process's id and later its exit code.
This process runs no thread, no tensor operation and no CUDA call, so it is safe to fork.
"""

import gc
import importlib
import os
import select
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from tercel_core import subprocesses
from tercel_core.preloading import load_torch_and_timm
from tercel_core.spec.tasks import architecture_modules, task_packages
from tercel_core.watchdog import HEARTBEAT_SECONDS
from tercel_worker.orders import HAND_BACK_SIGNAL, STOP_SIGNAL, Order

# Beside the runner, what torch and the service would load only once a job is under way.
PRELOADED = (
    "tercel_worker.runner",
    "torch._dynamo",
    "psycopg",
    "torch.onnx._internal.torchscript_exporter.utils",
    "tercel_core.state.storage.s3_store",
)
LONGEST_ORDER = 2**16
REAP_SECONDS = 0.05


def preload() -> None:
    load_torch_and_timm()
    importlib.import_module(PRELOADED[0])
    for name in PRELOADED[1:]:
        with suppress(ImportError):
            importlib.import_module(name)
    for task, package in task_packages().items():
        for name in (f"{package}.task", *architecture_modules(task).values()):
            with suppress(Exception):  # The job that needs a broken one will say what is wrong.
                importlib.import_module(name)
    gc.freeze()  # Or each child's first collection would copy every page.


def serve(orders: socket.socket) -> None:
    lines: dict[int, socket.socket] = {}
    while True:
        waiting = [orders, *lines.values()]
        ready, _, _ = select.select(waiting, [], [], REAP_SECONDS if lines else HEARTBEAT_SECONDS)
        for pid, line in list(lines.items()):
            if line in ready:  # Nothing is ever sent on it, so it has been closed.
                os.kill(pid, signal.SIGKILL)
            if (ended := os.waitpid(pid, os.WNOHANG))[0]:
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
                _tell(line, os.waitstatus_to_exitcode(ended[1]))
                lines.pop(pid).close()
        if orders in ready:
            order, descriptors, _, _ = socket.recv_fds(orders, LONGEST_ORDER, 1)
            if not order:  # The worker is gone. Its jobs' processes end with this one.
                return
            line = socket.socket(fileno=descriptors[0])
            if not (pid := os.fork()):
                _become_runner(order, [line, *waiting])
            lines[pid] = line
            _tell(line, pid)


def _become_runner(order: bytes, inherited: list[socket.socket]) -> NoReturn:
    code = 1
    try:
        subprocesses.die_with_parent()
        os.setsid()
        for line in inherited:
            line.close()
        from tercel_worker.runner import run

        code = run(Order.model_validate_json(order))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def _tell(line: socket.socket, number: int) -> None:
    with suppress(OSError):
        line.send(str(number).encode())


if __name__ == "__main__":
    # A job's process takes these once it has its handlers. Until then they wait.
    signal.pthread_sigmask(signal.SIG_BLOCK, {HAND_BACK_SIGNAL, STOP_SIGNAL})
    preload()
    serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
