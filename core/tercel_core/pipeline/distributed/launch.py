"""Starts one process for each device, and passes rank 0's events on.

torchrun's ranks are started the same way. Its agent is left out: that would open a port for the
rendezvous, and would neither notice a frozen rank nor end the ranks when it is killed.
"""

import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import torch
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, PContext, start_processes

from tercel_core.context import RunContext
from tercel_core.errors import Crashed, InvalidInput
from tercel_core.pipeline.records import Fitted, Plan
from tercel_core.watchdog import Watchdog

POLL_SECONDS = 0.1
# torch replaces these signals' handlers with ones that raise.
HANDLED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


def fit_on_ranks(plan: Plan, device: torch.device, context: RunContext) -> Fitted:
    size = plan.spec.train.devices
    if device.type == "cuda" and size > torch.cuda.device_count():
        raise InvalidInput(
            "too_few_devices",
            f"train.devices is {size}, and there are {torch.cuda.device_count()} GPUs. Lower it.",
        )
    # The folder is private to this user, so only our own ranks can reach the socket.
    with (
        tempfile.TemporaryDirectory(prefix="tercel-") as folder,
        socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as server,
        _started(size, Path(folder)) as processes,
        ExitStack() as stack,
    ):
        watchdogs = {rank: Watchdog(pid) for rank, pid in processes.pids().items()}
        order = (plan, device.type, _for_ranks(context))
        connections: list[Connection] = []
        passed_on: set[tuple[Connection, str]] = set()
        while True:
            ready = wait([server, *connections], POLL_SECONDS)
            if server in ready:
                connections.append(stack.enter_context(Connection(server.accept()[0].detach())))
                with suppress(OSError):
                    connections[-1].send(order)
            for connection in connections:
                if connection in ready and (fitted := _receive(connection, context)):
                    return fitted
            _pass_on_requests(connections, context, passed_on)
            for rank, watchdog in watchdogs.items():
                if watchdog.has_ended or watchdog.is_frozen_for(context.silence_seconds):
                    raise Crashed(f"Rank {rank} {'died' if watchdog.has_ended else 'froze'}.")


@contextmanager
def _started(size: int, folder: Path) -> Iterator[PContext]:
    environment = {
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // size)),
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }
    command = ("-P", "-u", "-m", "tercel_core.pipeline.distributed.rank", str(folder), str(size))
    handlers = {number: signal.getsignal(number) for number in HANDLED}
    processes = start_processes(
        "rank",
        sys.executable,
        args={rank: (*command, str(rank)) for rank in range(size)},
        envs={rank: dict(environment) for rank in range(size)},
        logs_specs=DefaultLogsSpecs(log_dir=str(folder / "logs")),
    )
    try:
        for number, handler in handlers.items():
            if signal.getsignal(number) != handler:
                signal.signal(number, handler)
        yield processes
    finally:
        processes.close(signal.SIGKILL)


def _for_ranks(context: RunContext) -> dict[str, Any]:
    """The context's plain fields. All processes of a host share the monotonic clock."""
    unshared = ("listener", "stop", "interrupt", "unrecorded", "library", "holds")
    return {k: v for k, v in vars(context).items() if k not in unshared and k[0] != "_"}


def _receive(connection: Connection, context: RunContext) -> Fitted | None:
    try:
        message = connection.recv()
    except (EOFError, OSError):
        raise Crashed("A rank died.") from None
    if isinstance(message, Exception):
        raise message
    if isinstance(message, Fitted):
        return message
    if message is None:  # Rank 0 is about to save a checkpoint.
        with suppress(OSError):
            connection.send(context.unrecorded())
    else:
        context.emit(message)
    return None


def _pass_on_requests(
    connections: list[Connection], context: RunContext, passed_on: set[tuple[Connection, str]]
) -> None:
    made = [name for name in ("stop", "interrupt") if getattr(context, name).is_set()]
    for connection, name in set(product(connections, made)) - passed_on:
        passed_on.add((connection, name))
        with suppress(OSError):
            connection.send(name)
