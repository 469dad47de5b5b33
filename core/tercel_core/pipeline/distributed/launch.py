"""Starts one process for each device, and passes rank 0's events on.

torchrun's ranks are started the same way. Its agent is left out: that would open a port even on one
host, and would neither notice a frozen rank nor end the ranks when it is killed.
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

from tercel_core.context import Rendezvous, RunContext
from tercel_core.errors import Crashed, Interrupted, InvalidInput
from tercel_core.pipeline.distributed.rendezvous import hosting
from tercel_core.pipeline.records import Fitted, Plan
from tercel_core.pipeline.resume import data_revision
from tercel_core.watchdog import Watchdog

POLL_SECONDS = 0.1
# torch replaces these signals' handlers with ones that raise.
UNSHARED = ("listener", "stop", "interrupt", "unrecorded", "library", "holds", "growth", "nodes")
HANDLED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


def fit_on_ranks(plan: Plan, device: torch.device, context: RunContext) -> Fitted:
    with ExitStack() as stack:
        rendezvous = None
        if (plan.spec.train.nodes or 1) > 1:
            rendezvous = stack.enter_context(hosting(data_revision(plan.manifest), context))
        return _run_ranks(plan, device, context, rendezvous)


def help_to_fit(plan: Plan, device: torch.device, context: RunContext, at: Rendezvous) -> None:
    """On a further node. Its ranks have no result, so they stay until node 0 dismisses them."""
    _run_ranks(plan, device, context, at)


def _run_ranks(
    plan: Plan, device: torch.device, context: RunContext, rendezvous: Rendezvous | None
) -> Fitted:
    nodes = context.nodes if rendezvous else None
    first_rank = plan.spec.train.devices * (nodes.number if nodes else 0)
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
        _started(size, first_rank, Path(folder), nodes.interface if nodes else "lo") as processes,
        ExitStack() as stack,
    ):
        if nodes and not first_rank:
            # Before the ranks end, which the others would take for a crash.
            stack.callback(nodes.dismiss)
        watchdogs = {first_rank + rank: Watchdog(pid) for rank, pid in processes.pids().items()}
        order = (plan, device.type, _for_ranks(context), rendezvous)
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
            if first_rank and context.interrupt.is_set():
                raise Interrupted
            _pass_on_requests(connections, context, passed_on)
            for rank, watchdog in watchdogs.items():
                if watchdog.has_ended or watchdog.is_frozen_for(context.silence_seconds):
                    raise Crashed(f"Rank {rank} {'died' if watchdog.has_ended else 'froze'}.")


@contextmanager
def _started(size: int, first_rank: int, folder: Path, interface: str) -> Iterator[PContext]:
    environment = {
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // size)),
        "GLOO_SOCKET_IFNAME": interface,
        "NCCL_SOCKET_IFNAME": interface,
    }
    command = ("-P", "-u", "-m", "tercel_core.pipeline.distributed.rank", str(folder))
    handlers = {number: signal.getsignal(number) for number in HANDLED}
    processes = start_processes(
        "rank",
        sys.executable,
        args={rank: (*command, str(first_rank + rank)) for rank in range(size)},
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
    return {k: v for k, v in vars(context).items() if k not in UNSHARED and k[0] != "_"}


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
