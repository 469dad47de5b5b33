"""Keeps the API and the workers running, and ends them together."""

import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from tercel.display import say
from tercel_core.errors import Conflict, RunFailed, listing
from tercel_core.hardware import cpu_count
from tercel_core.state.settings import Settings
from tercel_core.subprocesses import kill_child, start_child, when_orphaned
from tercel_core.watchdog import Watchdog

# Longer than a worker waits for its job to save a checkpoint.
SHUTDOWN_SECONDS = 30
STEADY_SECONDS = 10
MOST_QUICK_EXITS = 5


@dataclass
class Supervised:
    module: str
    arguments: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    quick_exits: int = 0

    def start(self) -> None:
        self.process = start_child(self.module, *self.arguments, env=self.environment)
        self.started, self.watchdog = time.monotonic(), Watchdog(self.process.pid)

    def keep_running(self, silence_seconds: float) -> None:
        if self.watchdog.is_frozen_for(silence_seconds):  # Frozen, it may hold a database lock.
            kill_child(self.process)
        code = self.process.poll()
        if code is None:
            return
        kill_child(self.process)
        # Repeated quick exits mean a wrong setting. Deaths by a signal do not count.
        failed_at_once = code >= 0 and time.monotonic() - self.started < STEADY_SECONDS
        self.quick_exits = self.quick_exits + 1 if failed_at_once else 0
        if self.quick_exits == MOST_QUICK_EXITS:
            raise RunFailed("cannot_start", f"{self.module} keeps exiting. Its error is above.")
        say(f"{self.module} ended with code {code}; starting it again.")
        self.start()


def require_free_port(host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise Conflict(
            "port_unavailable",
            f"Cannot listen on {host}:{port} ({error}). Change --port or --host.",
        ) from None


def run_stack(settings: Settings, host: str, port: int, workers: int | None) -> None:
    ending = threading.Event()
    when_orphaned(ending.set)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: ending.set())
    parts = [Supervised("tercel_api", (host, str(port))), *_workers(workers)]
    for part in parts:
        part.start()
    say(f"Tercel starts at http://{host}:{port}. Ctrl-C ends it.")
    say(f"Home: {settings.home}. Data roots: {listing(settings.data_roots)}.")
    try:
        while not ending.wait(0.5):
            for part in parts:
                part.keep_running(settings.lease_seconds)
    finally:
        _end(parts)


def _workers(count: int | None) -> list[Supervised]:
    if count is None:
        return [Supervised("tercel_worker")]
    environment = {"TERCEL_JOBS_PER_WORKER": "1"}
    if count > 1:  # Jobs that each take every core are far slower than jobs that share them out.
        environment["OMP_NUM_THREADS"] = str(max(1, cpu_count() // count))
    return [Supervised("tercel_worker", environment=environment) for _ in range(count)]


def _end(parts: list[Supervised]) -> None:
    for part in parts:
        part.process.terminate()
    deadline = time.monotonic() + SHUTDOWN_SECONDS
    for part in parts:
        with suppress(subprocess.TimeoutExpired):
            part.process.wait(max(0, deadline - time.monotonic()))
        kill_child(part.process)
